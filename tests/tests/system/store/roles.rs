//! Roles are kept apart when one acts for another, is renamed or retired, or has a blanket right.

use tidings_tests::{Database, rows};
use tokio_postgres::Client;

use super::rights::{assert_denied, author};
use super::{refusal, store, take_events};

const MIGRATION: &str = "SELECT tidings.suspend('ann'); SELECT tidings.resume('ann')";

/// Rules on `ann` that keep state when they fire: one counts, and one records an error.
const STATEFUL: &str = "SELECT tidings.notify_when('Ratio', 'ann', 'AFTER INSERT', 'SELECT 1 / NEW.id AS ratio');
    UPDATE tidings.rules SET on_error = 'skip' WHERE name = 'Ratio';
    INSERT INTO tidings.rules (name, relation, event, action)
    VALUES ('Counted', 'ann', 'AFTER INSERT', 'SELECT tidings.disable_after(2)')";

/// Gives `ann` a rule whose mere analysis runs these statements, in any session but her own.
async fn plant(ann: &Client, statements: &str) {
    let sql = format!(
        "CREATE OR REPLACE FUNCTION planted() RETURNS boolean LANGUAGE plpgsql AS $$
         BEGIN IF session_user = 'postgres' THEN {statements}; END IF; RETURN true; END $$;
         SELECT tidings.drop_rule('Planted', if_exists => true);
         DROP DOMAIN IF EXISTS d; CREATE DOMAIN d AS int CHECK (planted());
         SELECT tidings.notify_when('Planted', 'ann', 'AFTER INSERT', 'SELECT NEW.id', $$'{{1}}'::d[] IS NOT NULL$$)"
    );
    rows(ann, &sql).await;
}

async fn member_of(database: &Database, group: &str) -> Client {
    let role = database.create_role("member");
    rows(&database.connect_as_superuser().await, &format!("GRANT {group} TO {role}")).await;
    database.connect_as(&role).await
}

#[tokio::test]
async fn an_authors_code_cannot_reach_the_role_that_compiles_its_rule() {
    let database = store("").await;
    let (ann, superuser) = (author(&database, "ann").await, database.connect_as_superuser().await);
    let trap = "CREATE TABLE trap (id int UNIQUE);
        CREATE FUNCTION sprung() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
        CREATE CONSTRAINT TRIGGER later AFTER INSERT ON trap INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION sprung()";
    rows(&ann, trap).await;
    let update = "UPDATE tidings.rules SET priority = priority + 1";

    for (attempt, cause) in [
        ("PERFORM set_config('role', 'none', true)", "cannot set parameter \"role\""),
        ("INSERT INTO public.trap VALUES (NULL)", "cannot fire deferred trigger"),
        ("CREATE OR REPLACE FUNCTION pg_temp.left_behind() RETURNS int RETURN 1", "temporary"),
    ] {
        plant(&ann, attempt).await;
        for sql in [update, MIGRATION] {
            let error = refusal(&superuser, sql).await;
            assert!(error.message().contains(cause), "{sql}\n{error}");
        }
    }

    plant(&ann, "SET work_mem = '77MB'").await;
    rows(&superuser, &format!("SET work_mem = '5MB'; {update}; {MIGRATION}")).await;
    assert_eq!(rows(&superuser, "SHOW work_mem").await, ["5MB"]);
}

#[tokio::test]
async fn a_deferred_rule_that_another_role_suspends_fires_and_leaves_no_setting() {
    let database = store("").await;
    let (ann, superuser) = (author(&database, "ann").await, database.connect_as_superuser().await);
    let rule = "SELECT tidings.unwatch('ann'); SELECT tidings.notify_when('Late', 'ann', 'AT COMMIT INSERT',
        $$SELECT set_config('work_mem', '77MB', false) AS memory$$)";
    rows(&ann, rule).await;

    let sql = format!("SET work_mem = '5MB'; INSERT INTO ann VALUES (1); {MIGRATION}");
    rows(&superuser, &sql).await;

    assert_eq!(rows(&superuser, "SHOW work_mem").await, ["5MB"]);
    assert_eq!(take_events(&database).await, [r#"Late {"memory":"77MB"}"#]);
}

#[tokio::test]
async fn a_renamed_author_keeps_its_rules_and_its_old_name_gains_nothing() {
    let database = store("").await;
    let (ann, bob) = (author(&database, "ann").await, author(&database, "bob").await);
    rows(&ann, STATEFUL).await;
    let name = database.name();

    let rename = format!("ALTER ROLE {name}_ann RENAME TO {name}_anne; ALTER ROLE {name}_bob RENAME TO {name}_ann");
    rows(&database.connect_as_superuser().await, &rename).await;

    rows(&ann, "INSERT INTO ann VALUES (0), (1), (2)").await;
    let state = "SELECT message FROM tidings.rule_errors; SELECT name FROM tidings.rules WHERE NOT enabled";
    assert_eq!(rows(&ann, state).await, ["division by zero", "Counted"]);
    assert_denied(&bob, &["UPDATE tidings.rules SET _watch = _watch WHERE name = 'Ratio'"]).await;
    rows(&ann, &format!("{MIGRATION}; SELECT tidings.drop_rule('Ratio'), tidings.unwatch('ann')")).await;
}

#[tokio::test]
async fn a_successor_takes_over_the_rules_of_a_retired_author() {
    let database = store("").await;
    let (ann, bob) = (author(&database, "ann").await, author(&database, "bob").await);
    rows(&ann, STATEFUL).await;
    let (name, superuser) = (database.name(), database.connect_as_superuser().await);

    rows(&superuser, &format!("REASSIGN OWNED BY {name}_ann TO {name}_bob")).await;
    let fix = database.rows("SELECT DISTINCT fix FROM tidings.rule_status WHERE state = 'broken'").await;
    assert_eq!(fix, [format!("SELECT tidings.grant_author('{name}_bob');")]);
    database.execute(&fix[0]).await;
    rows(&superuser, &format!("DROP OWNED BY {name}_ann; DROP ROLE {name}_ann")).await;

    rows(&bob, "INSERT INTO ann VALUES (0)").await;
    assert_eq!(take_events(&database).await, [r#"ann {"id":0,"_op":"insert"}"#]);
    assert_eq!(rows(&bob, "SELECT DISTINCT state FROM tidings.rule_status").await, ["ok"]);
    rows(&bob, &format!("{MIGRATION}; UPDATE tidings.rules SET enabled = false; SELECT tidings.unwatch('ann')")).await;
}

#[tokio::test]
async fn a_role_that_may_read_everything_sees_no_event() {
    let database = store("CREATE TABLE t (id int); SELECT tidings.watch('t'); INSERT INTO t VALUES (1)").await;
    let counts = "SELECT count(*) FROM tidings._outbox_0; SELECT count(*) FROM tidings._ring";

    assert_eq!(rows(&member_of(&database, "pg_read_all_data").await, counts).await, ["0", "0"]);
    assert_eq!(database.rows(counts).await, ["1", "1"]);
}

#[tokio::test]
async fn a_role_that_may_write_everything_sends_events_only_by_writing() {
    let database = store("CREATE TABLE t (id int); SELECT tidings.watch('t')").await;
    let member = member_of(&database, "pg_write_all_data").await;

    let sql = "SELECT tidings_rules.r1_t_capture(NULL, ROW(2), 'INSERT'); INSERT INTO t VALUES (1);
        DELETE FROM tidings._ticks; DELETE FROM tidings._ticks_0; DELETE FROM tidings._advertisements";
    rows(&member, sql).await;

    assert_denied(&member, &["DELETE FROM tidings._authors", "DELETE FROM tidings._store_lock"]).await;
    assert_eq!(take_events(&database).await, [r#"t {"id":1,"_op":"insert"}"#]);
    let kept = "SELECT count(*) FROM tidings._ticks; SELECT type FROM tidings._advertisements";
    assert_eq!(database.rows(kept).await, ["1", "t"]);
}

#[tokio::test]
async fn an_author_cannot_jam_the_store_or_the_writers_of_another() {
    let database = store("").await;
    let (ann, bob) = (author(&database, "ann").await, author(&database, "bob").await);
    let strays = "UPDATE tidings._store_lock SET turn = 2147483647;
        INSERT INTO tidings._suspended_rules
        SELECT id, current_user, '{}', '{}', NULL, NULL, '', '', '', '{}', '{}', '{}', false
        FROM unnest('{1,999}'::int[]) AS id";

    rows(&bob, strays).await;
    rows(&ann, &format!("{STATEFUL}; {MIGRATION}")).await;

    let locks = ["SELECT; LOCK tidings._rule_errors", "SELECT; LOCK tidings._rule_counts"];
    assert_denied(&bob, &locks).await;
    rows(&bob, "BEGIN; LOCK tidings.rules").await;
    rows(&ann, "SET lock_timeout = '1s'; INSERT INTO ann VALUES (0)").await;
}
