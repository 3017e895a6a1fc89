//! Names and values arrive as PostgreSQL has them, whatever the writer has set.

use serde_json::json;

use super::{definition, events_of, store, take_events};

const ODD_SETTINGS: &str = "SET TimeZone = 'Pacific/Chatham'; SET DateStyle = 'German, DMY'; SET bytea_output = escape;
    SET IntervalStyle = iso_8601; SET extra_float_digits = -10; SET quote_all_identifiers = on; SET search_path = ''";

#[tokio::test]
async fn awkward_names_are_kept() {
    let database = store(
        r#"CREATE SCHEMA "My Shop";
           CREATE TABLE "My Shop"."Order" ("dueAt" int, "order" int, "a b" int, new int, old int, this int, tg_op int,
               event int, query int, c1 int, "é""" int);
           SELECT tidings.watch('"My Shop"."Order"')"#,
    )
    .await;

    let events =
        events_of(&database, r#"INSERT INTO "My Shop"."Order" VALUES (1, 2, 3, 4, 5, 6, 7, 8, 9, 0, 1)"#).await;

    let columns =
        r#""dueAt":1,"order":2,"a b":3,"new":4,"old":5,"this":6,"tg_op":7,"event":8,"query":9,"c1":0,"é\"":1"#;
    assert_eq!(events, [format!(r#"Order {{{columns},"_op":"insert"}}"#)]);
}

#[tokio::test]
async fn every_value_is_what_to_json_prints_with_default_settings() {
    let database = store(
        "CREATE TYPE mood AS ENUM ('ok'); CREATE TYPE visit AS (at timestamptz, stay interval);
         CREATE DOMAIN instant AS timestamptz NOT NULL",
    )
    .await;
    let cases = [
        ("bigint", "(9007199254740993)"),
        ("numeric", "(123456789012345678901234567890), ('NaN'), ('Infinity'), (NULL)"),
        ("float8", "(0.1234567890123456), ('-Infinity')"),
        ("timestamp", "('infinity'), ('0044-03-15 BC'), ('12000-01-01'), ('2005-01-14 11:48:23')"),
        ("timestamptz", "('2005-01-14 11:48:23+00')"),
        ("timestamptz[]", "('{2005-01-14 11:48:23+00}')"),
        ("instant", "('2005-01-14 11:48:23+00')"),
        ("date", "('2005-01-14')"),
        ("daterange", "('[2005-01-14,2005-02-01)')"),
        ("tstzrange", "('[2005-01-14 00:00+00,)')"),
        ("interval", "('1 day 02:00')"),
        ("bytea", r"('\x00ff41')"),
        ("point", "('(0.1234567890123456,2)')"),
        ("jsonb[]", r#"(ARRAY['{"k":"a,{b}"}', NULL]::jsonb[])"#),
        ("json", r#"('{"b": 1,  "a": [2]}')"#),
        ("mood", "('ok')"),
        ("visit", r#"('("2005-01-14 11:48:23+00",1 day)')"#),
    ];
    for (number, (data_type, values)) in cases.into_iter().enumerate() {
        let table = format!("t{number}");
        database.execute(&format!("CREATE TABLE {table} (v {data_type}); SELECT tidings.watch('{table}')")).await;

        let events = events_of(&database, &format!("{ODD_SETTINGS}; INSERT INTO public.{table} VALUES {values}")).await;

        let oracle = format!("SELECT '{table} ' || to_json(e) FROM (SELECT v, 'insert' AS _op FROM {table}) AS e");
        assert_eq!(events, database.rows(&format!("SET TimeZone = 'UTC'; {oracle}")).await, "{data_type}");
    }
}

#[tokio::test]
async fn conditions_sources_and_casts_ignore_the_writers_settings() {
    let database = store("CREATE TABLE t (at timestamptz, day date, x float8)").await;
    let cases = [
        ("v text", "SELECT day", "true", r#""2005-01-14""#),
        ("v text", "SELECT x", "true", r#""0.1234567890123456""#),
        ("v date", "SELECT at", "true", r#""2005-01-14""#),
        ("v timestamptz", "SELECT day", "true", r#""2005-01-14T00:00:00+00:00""#),
        ("v text", "SELECT 'at ' || at", "true", r#""at 2005-01-14 23:00:00+00""#),
        ("v jsonb", "SELECT to_jsonb(at)", "true", r#""2005-01-14T23:00:00+00:00""#),
        ("v int", "SELECT 1", "at::date = day", "1"),
        ("v int", "SELECT 1", "day::text = '2005-01-14'", "1"),
        ("v int", "SELECT 1", "at = '2005-01-14 23:00'", "1"),
    ];
    for (attributes, source, condition, value) in cases {
        let sql = format!(
            "TRUNCATE tidings.rules, tidings.notification_types; {ODD_SETTINGS};
             INSERT INTO tidings.notification_types VALUES ('T', '{attributes}');
             SELECT tidings.notify_when('T', 'public.t', 'AFTER INSERT', $${source}$$, $${condition}$$);
             INSERT INTO public.t VALUES ('2005-01-14 23:00+00', '2005-01-14', 0.1234567890123456)"
        );
        assert_eq!(events_of(&database, &sql).await, [format!(r#"T {{"v":{value}}}"#)], "{source} if {condition}");
    }
}

#[tokio::test]
async fn a_rule_pins_only_the_settings_that_it_needs_and_tests_a_simple_condition_in_when() {
    let database = store(
        "CREATE TABLE t (id int, at timestamptz);
         SELECT tidings.notify_when('Plain', 't', 'AFTER INSERT', 'SELECT id', 'CASE WHEN id > 5 THEN at < now() END');
         SELECT tidings.notify_when('Timed', 't', 'AFTER INSERT', 'SELECT id, at')",
    )
    .await;

    let sql = "SELECT proconfig, pg_get_triggerdef(t.oid) LIKE '%new.id > 5%'
        FROM pg_trigger AS t JOIN pg_proc AS p ON p.oid = tgfoid WHERE tgrelid = 't'::regclass ORDER BY tgname";
    assert_eq!(database.rows(sql).await, ["NULL|t", "{TimeZone=UTC}|f"]);
}

#[tokio::test]
async fn a_writers_own_operators_and_functions_take_no_part_in_a_rule() {
    let database = store(
        "CREATE TABLE t (id int PRIMARY KEY); SELECT tidings.watch('t');
         SELECT tidings.notify_when('T', 't', 'BEFORE UPDATE OR DELETE', 'SELECT id');
         CREATE SCHEMA own;
         CREATE FUNCTION own.fail(bigint, int) RETURNS boolean LANGUAGE plpgsql AS 'BEGIN RAISE ''called''; END';
         CREATE FUNCTION own.fail(text, text) RETURNS boolean LANGUAGE plpgsql AS 'BEGIN RAISE ''called''; END';
         CREATE FUNCTION own.to_json(anyelement) RETURNS json LANGUAGE plpgsql AS 'BEGIN RAISE ''called''; END';
         CREATE FUNCTION own.lower(text) RETURNS text LANGUAGE plpgsql AS 'BEGIN RAISE ''called''; END';
         CREATE OPERATOR own.= (FUNCTION = own.fail, LEFTARG = bigint, RIGHTARG = int);
         CREATE OPERATOR own.= (FUNCTION = own.fail, LEFTARG = text, RIGHTARG = text);
         CREATE DOMAIN own.int8 AS int CHECK (false); CREATE DOMAIN own.text AS int CHECK (false)",
    )
    .await;

    let writes = "SET search_path = own, pg_catalog, public;
        INSERT INTO t VALUES (1); UPDATE t SET id = 2; DELETE FROM t; TRUNCATE t";

    assert_eq!(events_of(&database, writes).await.len(), 7);
}

#[tokio::test]
async fn columns_without_a_true_equality_count_as_changed_when_they_change() {
    let database = store(
        "CREATE TABLE t (j json, p point, b box, n int); INSERT INTO t VALUES ('1', '(1,1)', '(0,0),(1,2)', 0);
         SELECT tidings.notify_when('T', 't', 'AFTER UPDATE (j, p, b)', 'SELECT n')",
    )
    .await;

    let updates = "UPDATE t SET n = 1, j = '1'; UPDATE t SET n = 2, j = '2'; UPDATE t SET n = 3, p = NULL;
        UPDATE t SET n = 4; UPDATE t SET n = 5, b = '(0,0),(2,1)'";
    assert_eq!(events_of(&database, updates).await, [r#"T {"n":2}"#, r#"T {"n":3}"#, r#"T {"n":5}"#]);
}

#[tokio::test]
async fn a_large_value_arrives_whole_when_another_column_changes() {
    let database = store(
        "CREATE TABLE t (n int, body text);
         INSERT INTO t SELECT 0, string_agg(md5(g::text), '') FROM generate_series(1, 32768) AS g;
         SELECT tidings.watch('t'); UPDATE t SET n = 1",
    )
    .await;

    let body = database.rows("SELECT body FROM t").await.concat();
    assert_eq!(body.len(), 1 << 20);
    assert!(take_events(&database).await == [format!(r#"t {{"n":1,"body":"{body}","_op":"update"}}"#)]);
}

#[tokio::test]
async fn types_that_are_not_built_in_name_their_base() {
    let database = store(
        "CREATE TYPE mood AS ENUM ('ok'); CREATE TYPE pair AS (a int, b int);
         CREATE DOMAIN code AS varchar(3); CREATE DOMAIN short_code AS code;
         CREATE DOMAIN amount AS int CHECK (VALUE > 0);
         CREATE TABLE t (m mood, p pair, c short_code, a amount, ms mood[],
            twice int GENERATED ALWAYS AS (a * 2) STORED);
         SELECT tidings.watch('t')",
    )
    .await;
    database.execute("ALTER TYPE mood ADD VALUE 'new'").await;

    let events = events_of(&database, "INSERT INTO t VALUES ('new', (1, 2), 'x', 4, '{ok}')").await;

    assert_eq!(events, [r#"t {"m":"new","p":{"a":1,"b":2},"c":"x","a":4,"ms":["ok"],"twice":8,"_op":"insert"}"#]);
    let expected = json!([
        {"name": "m", "type": "public.mood", "base": "enum"},
        {"name": "p", "type": "public.pair", "base": "composite"},
        {"name": "c", "type": "public.short_code", "base": "character varying(3)"},
        {"name": "a", "type": "public.amount", "base": "integer"},
        {"name": "ms", "type": "public.mood[]", "base": "other"},
        {"name": "twice", "type": "integer"},
        {"name": "_op", "type": "text"},
    ]);
    let definition = definition(&database, "t").await;
    assert_eq!(definition["attributes"], expected);
    serde_json::from_value::<tidings_model::EventType>(definition).unwrap();
}

#[tokio::test]
async fn a_generated_column_is_never_sent_as_null() {
    let database = store("").await;
    let is_virtual = database.rows("SELECT current_setting('server_version_num')::int >= 180000").await == ["t"];
    let kind = if is_virtual { "VIRTUAL" } else { "STORED" };

    let sql = format!(
        "CREATE TABLE t (n int, twice int GENERATED ALWAYS AS (n * 2) {kind}); SELECT tidings.watch('t');
         INSERT INTO t VALUES (4)"
    );
    assert_eq!(events_of(&database, &sql).await, [r#"t {"n":4,"twice":8,"_op":"insert"}"#]);

    let rule = "SELECT tidings.notify_when('T', 't', 'AFTER DELETE', 'SELECT OLD.twice'); DELETE FROM t";
    if is_virtual {
        assert!(database.error(rule).await.message().contains("twice is virtual"));
    } else {
        assert_eq!(events_of(&database, rule).await[1], r#"T {"twice":8}"#);
    }
}
