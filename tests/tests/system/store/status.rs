//! The views say how each rule is, how to mend it, and which columns leave the database.

use tidings_tests::{Database, rows};

use super::{events_of, store};

const TABLES: &str = "CREATE TABLE t (id int, n int, secret text) PARTITION BY LIST (id);
    CREATE TABLE part PARTITION OF t DEFAULT;
    CREATE TABLE names (id int, name text, secret text); INSERT INTO names VALUES (1, 'one')";

const RULE: &str = "SELECT tidings.notify_when('Named', 't', 'AFTER INSERT OR UPDATE (n)',
    'SELECT c.name FROM names c WHERE c.id = NEW.id', 'NEW.n > 0')";

const STATE: &str = "SELECT state, problem, fix FROM tidings.rule_status";

/// Checks that the one rule is broken for this reason, and returns the fix.
async fn fix_for(database: &Database, reason: &str) -> String {
    let status = database.rows(STATE).await.concat();
    let [state, problem, fix] = status.split('|').collect::<Vec<_>>()[..] else { panic!("{status}") };
    assert!(state == "broken" && problem.contains(reason), "{status}\nshould say: {reason}");
    fix.into()
}

async fn assert_works(database: &Database) {
    assert_eq!(database.rows(STATE).await, ["ok|NULL|NULL"]);
    assert_eq!(events_of(database, "INSERT INTO t VALUES (1, 1)").await, [r#"Named {"name":"one"}"#]);
}

#[tokio::test]
async fn rule_status_shows_the_text_after_renames() {
    let database = store(&format!(
        "{TABLES}; {RULE}; ALTER TABLE t RENAME n TO m; ALTER TABLE t RENAME TO u;
         ALTER TABLE names RENAME name TO label; UPDATE tidings.rules SET enabled = false"
    ))
    .await;

    let sql = "SELECT rule, relation, enabled, state, event, condition, sources ->> 'Named' FROM tidings.rule_status";
    let source = "SELECT c.label AS name FROM public.names c WHERE (c.id = NEW.id)";
    assert_eq!(
        database.rows(sql).await,
        [format!("Named|u|f|disabled|AFTER INSERT OR UPDATE (m)|(NEW.m > 0)|{source}")]
    );
}

#[tokio::test]
async fn the_fix_mends_a_trigger_that_is_missing_or_fires_wrongly() {
    let database = store(&format!("{TABLES}; {RULE}")).await;
    let sql = "SELECT quote_ident(min(tgname)) FROM pg_trigger WHERE tgrelid = 't'::regclass";
    let trigger = database.rows(sql).await.concat();

    for (damage, reason) in [
        (format!("DROP TRIGGER {trigger} ON t"), "missing"),
        ("ALTER TABLE t DISABLE TRIGGER USER".into(), "public.t is disabled"),
        ("ALTER TABLE part DISABLE TRIGGER USER".into(), "public.part is disabled"),
        (format!("ALTER TABLE part ENABLE REPLICA TRIGGER {trigger}"), "only for replicated"),
        (format!("ALTER TABLE t ENABLE ALWAYS TRIGGER {trigger}"), "also fires for replicated"),
    ] {
        database.execute(&damage).await;
        database.execute(&fix_for(&database, reason).await).await;
        assert_works(&database).await;
    }
}

#[tokio::test]
async fn the_fix_mends_what_cascade_took() {
    let database = store(&format!("{TABLES}; {RULE}; ALTER TABLE names DROP name CASCADE")).await;
    let fix = fix_for(&database, "its source").await;
    database
        .execute(&format!("ALTER TABLE names ADD name text DEFAULT 'one'; {}", fix.split_once(": ").unwrap().1))
        .await;
    assert_works(&database).await;

    database.execute("DROP TABLE t CASCADE").await;
    database.execute(&fix_for(&database, "table t was dropped").await).await;
    assert_eq!(database.rows(STATE).await, [""; 0]);
}

#[tokio::test]
async fn the_fix_for_a_watch_that_lost_a_column_publishes_no_other() {
    let sql = "SELECT tidings.watch('t', columns => '{id,n}'); ALTER TABLE t DROP n CASCADE";
    let database = store(&format!("{TABLES}; {RULE}; {sql}")).await;

    database.execute(&database.rows("SELECT fix FROM tidings.rule_status WHERE rule = 't'").await.concat()).await;

    let states = database.rows("SELECT rule, state FROM tidings.rule_status ORDER BY state").await;
    assert_eq!(states, ["Named|broken", "t|ok"]);
    assert_eq!(events_of(&database, "INSERT INTO t VALUES (1, 'x')").await, [r#"t {"id":1,"_op":"insert"}"#]);
}

#[tokio::test]
async fn the_fix_gives_an_owner_back_the_rights_that_its_rule_needs() {
    let database = store(TABLES).await;
    let ann = database.create_role("ann");
    let superuser = database.connect_as_superuser().await;
    let setup = format!(
        "ALTER TABLE t OWNER TO {ann}; ALTER TABLE part OWNER TO {ann}; GRANT SELECT ON names TO {ann};
         GRANT INSERT ON t TO PUBLIC; SELECT tidings.grant_author('{ann}')"
    );
    rows(&superuser, &setup).await;
    rows(&database.connect_as(&ann).await, RULE).await;

    for (damage, reason) in [
        (format!("REVOKE SELECT ON names FROM {ann}"), "SELECT (id, name) ON public.names"),
        (format!("REVOKE ALL ON tidings._outbox_1 FROM {ann}"), "INSERT (data, effect, version) ON tidings._outbox_1"),
        (format!("REVOKE ALL ON SCHEMA tidings FROM {ann}"), "USAGE ON SCHEMA tidings"),
        ("ALTER TABLE t OWNER TO postgres".into(), "no longer owns"),
    ] {
        rows(&superuser, &damage).await;
        rows(&superuser, &fix_for(&database, reason).await).await;
        assert_works(&database).await;
    }
}

#[tokio::test]
async fn published_columns_lists_what_each_source_and_condition_reads() {
    let database = store(&format!(
        "{TABLES}; CREATE VIEW secrets AS SELECT secret AS word FROM names;
         CREATE FUNCTION first_name() RETURNS text RETURN (SELECT min(name) FROM names);
         SELECT tidings.watch('t', columns => '{{n}}'); {RULE};
         SELECT tidings.notify_when('Own', 't', 'AFTER DELETE', 'SELECT to_jsonb(OLD) AS r');
         SELECT tidings.notify_when('Whole', 't', 'AFTER INSERT', 'SELECT c::text AS r FROM names c', 'secret > ''''');
         SELECT tidings.notify_when('Behind', 't', 'AFTER INSERT', 'SELECT word, first_name() FROM secrets');
         ALTER TABLE t ADD later int; ALTER TABLE t RENAME n TO m"
    ))
    .await;

    let sql = "SELECT rule, type, string_agg(relation || '.' || column_name, ' ' ORDER BY relation, column_name)
        FROM tidings.published_columns GROUP BY rule, type ORDER BY lower(rule)";
    let expected = [
        "Behind|Behind|names.name names.secret",
        "Named|Named|names.id names.name t.id t.m",
        "Own|Own|t.id t.later t.m t.secret",
        "t|t|t.m",
        "Whole|Whole|names.id names.name names.secret t.secret",
    ];
    assert_eq!(database.rows(sql).await, expected);
}

#[tokio::test]
async fn a_rule_for_replicas_needs_triggers_that_always_fire() {
    let database = store(&format!("{TABLES}; {RULE}; UPDATE tidings.rules SET on_replica = true")).await;

    database.execute("ALTER TABLE part ENABLE TRIGGER USER").await;
    database.execute(&fix_for(&database, "does not fire for replicated").await).await;

    assert_works(&database).await;
}

#[tokio::test]
async fn an_action_needs_its_rights_and_its_table() {
    let action = "UPDATE tidings.rules SET action = 'INSERT INTO audit VALUES (NEW.id)'";
    let database = store(&format!("{TABLES}; {RULE}; CREATE TABLE audit (id int); {action}")).await;

    database.execute("REVOKE INSERT ON audit FROM current_user").await;
    database.execute(&fix_for(&database, "INSERT (id) ON public.audit").await).await;
    assert_works(&database).await;

    database.execute("DROP TABLE audit CASCADE").await;
    fix_for(&database, "its action").await;
}

/// Compiling would take most of a second for each rule. Each plan that PostgreSQL would compile says so.
#[tokio::test]
async fn reading_the_views_compiles_nothing() {
    let database = store(&format!("{TABLES}; {RULE}")).await;
    let script = "LOAD 'auto_explain'; SET jit = on; SET auto_explain.log_min_duration = 0;
        SET auto_explain.log_nested_statements = on; SET auto_explain.log_level = notice;
        TABLE tidings.rule_status; TABLE tidings.published_columns";
    let plans = database.psql(script).args(&["--username", "postgres"]).run().success().stderr;
    assert!(plans.contains("has_sequence_privilege") && !plans.contains("JIT:"), "{plans}");
}
