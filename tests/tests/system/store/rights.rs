//! Writers need no rights in Tidings, authors gain none, and nobody else can read or send events.

use tidings_tests::{Database, rows};
use tokio_postgres::Client;

use super::{refusal, store, take_events};

/// The installer's tables, with a watch and a rule that reads another table.
const INSTALLERS: &str = "CREATE TABLE t (id int); CREATE TABLE secrets (word text); INSERT INTO secrets VALUES ('x');
    SELECT tidings.watch('t');
    SELECT tidings.notify_when('Word', 't', 'AFTER INSERT', 'SELECT word FROM secrets', 'EXISTS (TABLE secrets)')";

const EVENTS: [&str; 2] = [r#"t {"id":1,"_op":"insert"}"#, r#"Word {"word":"x"}"#];

/// An author's connection. The author owns and watches a table named `label`.
pub(super) async fn author(database: &Database, label: &str) -> Client {
    let role = database.create_role(label);
    database.execute(&format!("GRANT CREATE ON SCHEMA public TO {role}; SELECT tidings.grant_author('{role}')")).await;
    let client = database.connect_as(&role).await;
    rows(&client, &format!("CREATE TABLE {label} (id int); SELECT tidings.watch('{label}')")).await;
    client
}

pub(super) async fn assert_denied(client: &Client, statements: &[&str]) {
    for sql in statements {
        let error = refusal(client, sql).await;
        assert_eq!(error.code().code(), "42501", "{sql}\n{error}");
    }
}

#[tokio::test]
async fn a_writer_needs_only_insert_and_cannot_reach_the_outbox() {
    let database = store(INSTALLERS).await;
    let role = database.create_role("writer");
    database.execute(&format!("GRANT INSERT ON t TO {role}")).await;
    let writer = database.connect_as(&role).await;

    rows(&writer, "SET search_path = ''; INSERT INTO public.t VALUES (1)").await;

    let attach = "CREATE TEMP TABLE mine (id int);
        CREATE TRIGGER copied AFTER INSERT ON mine FOR EACH ROW EXECUTE FUNCTION tidings_rules.r1_t()";
    let call = "SELECT tidings_rules.r1_t_capture(NULL, ROW(2), 'INSERT')";
    assert_denied(&writer, &["TABLE tidings._outbox_0", "DELETE FROM tidings.rules", attach, call]).await;
    assert_eq!(take_events(&database).await, EVENTS);
}

#[tokio::test]
async fn a_role_that_may_read_everything_sends_events_only_by_writing() {
    let database = store(INSTALLERS).await;
    let role = database.create_role("analyst");
    let grants = format!("GRANT pg_read_all_data TO {role}; GRANT INSERT ON t TO {role}");
    rows(&database.connect_as_superuser().await, &grants).await;

    let sql = "SELECT tidings_rules.r1_t_capture(NULL, ROW(2), 'INSERT'); INSERT INTO t VALUES (1)";
    rows(&database.connect_as(&role).await, sql).await;

    assert_eq!(take_events(&database).await, [EVENTS[1], EVENTS[0]]);
}

#[tokio::test]
async fn an_author_writes_rules_on_its_own_tables_with_its_own_rights() {
    let database = store(INSTALLERS).await;
    let ann = author(&database, "ann").await;
    database.install().await;

    rows(&ann, "SELECT tidings.notify_when('Who', 'ann', 'AFTER INSERT', 'SELECT current_user AS who')").await;
    rows(&database.connect_as_superuser().await, "SET row_security = off; INSERT INTO ann VALUES (1)").await;

    let who = format!(r#"Who {{"who":"{}_ann"}}"#, database.name());
    assert_eq!(take_events(&database).await, [r#"ann {"id":1,"_op":"insert"}"#, &who]);
    assert_denied(
        &ann,
        &[
            "SELECT tidings.watch('secrets')",
            "SELECT tidings.notify_when('Leak', 'ann', 'AFTER INSERT', 'SELECT word FROM secrets')",
            "UPDATE tidings.rules SET condition = 'EXISTS (SELECT FROM secrets WHERE id > 0)' WHERE name = 'Who'",
            "TABLE tidings._outbox_0",
            "SELECT tidings.grant_author(current_user::regrole)",
            "SELECT tidings.set_source('mine')",
        ],
    )
    .await;
}

#[tokio::test]
async fn an_author_cannot_change_or_send_what_is_anothers() {
    let database = store(INSTALLERS).await;
    let (ann, _bob) = (author(&database, "ann").await, author(&database, "bob").await);
    let versions = database.rows("SELECT version FROM tidings._advertisements WHERE type IN ('t', 'bob')").await;
    let forge = |version| format!("INSERT INTO tidings._outbox_0 (version, data) VALUES ({version}, '{{}}')");

    assert_denied(
        &ann,
        &[
            "UPDATE tidings.rules SET enabled = false WHERE name = 'bob'",
            "DELETE FROM tidings.rules WHERE name = 't'",
            "DELETE FROM tidings.rule_notifications WHERE rule = 'bob'",
            "UPDATE tidings.notification_types SET key = '{id}' WHERE name = 'bob'",
            "UPDATE tidings.rules SET owner = 'postgres' WHERE name = 'ann'",
            "INSERT INTO tidings.rule_notifications VALUES ('bob', 'ann', 'SELECT 1, ''x''')",
            "INSERT INTO tidings.rule_notifications VALUES ('ann', 'bob', 'SELECT 1, ''x''')",
            "TRUNCATE tidings.rules",
            "SELECT tidings_rules_2.r4_bob_capture(NULL, ROW(1), 'INSERT')",
            &forge(&versions[0]),
            &forge(&versions[1]),
        ],
    )
    .await;
}

#[tokio::test]
async fn a_rule_that_a_superuser_changes_keeps_its_authors_rights() {
    let database = store("").await;
    let _ann = author(&database, "ann").await;

    let sql = "UPDATE tidings.rules SET priority = 1; SELECT current_user;
        SELECT DISTINCT proowner::regrole FROM pg_proc WHERE pronamespace = 'tidings_rules_1'::regnamespace";

    let ann = format!("{}_ann", database.name());
    assert_eq!(rows(&database.connect_as_superuser().await, sql).await, ["postgres", &ann]);
}

#[tokio::test]
async fn the_owner_of_a_table_can_add_a_partition_under_a_superusers_rule() {
    let database = store("CREATE TABLE t (id int) PARTITION BY LIST (id)").await;
    rows(&database.connect_as_superuser().await, "SELECT tidings.watch('t')").await;

    database.execute("CREATE TABLE rest PARTITION OF t DEFAULT; INSERT INTO t VALUES (1)").await;

    assert_eq!(take_events(&database).await, EVENTS[..1]);
}

#[tokio::test]
async fn a_stranger_can_neither_see_nor_suspend_rules_even_with_usage_of_the_schema() {
    let database = store(INSTALLERS).await;
    let role = database.create_role("stranger");
    let stranger = database.connect_as(&role).await;
    let attempts = [
        "TABLE tidings.rule_status",
        "TABLE tidings.published_columns",
        "TABLE tidings._suspended_rules",
        "TABLE tidings._outbox_0",
        "INSERT INTO tidings._outbox_0 (version, data) VALUES (1, '{}')",
        "SELECT tidings._read_versions()",
        "SELECT tidings.suspend('t')",
        "SELECT tidings.resume('t')",
    ];

    assert_denied(&stranger, &attempts).await;
    database.execute(&format!("GRANT USAGE ON SCHEMA tidings TO {role}")).await;
    assert_denied(&stranger, &attempts).await;
}

#[tokio::test]
async fn an_author_sees_every_rule_and_suspends_only_its_own() {
    let database = store(INSTALLERS).await;
    let (ann, _bob) = (author(&database, "ann").await, author(&database, "bob").await);
    let migration = "SELECT tidings.suspend('ann'); ALTER TABLE ann ALTER id TYPE bigint; SELECT tidings.resume('ann')";

    rows(&ann, migration).await;
    rows(&database.connect_as_superuser().await, migration).await;

    let sql = "SELECT count(*) FROM tidings.rule_status WHERE state = 'ok';
        SELECT count(*) FROM tidings.published_columns;
        SELECT DISTINCT proowner::regrole FROM pg_proc WHERE pronamespace = 'tidings_rules_1'::regnamespace";
    assert_eq!(rows(&ann, sql).await, ["4", "4", &format!("{}_ann", database.name())]);
    let forge = format!("INSERT INTO tidings._suspended_rules (rule_id, owner) VALUES (1, '{}')", database.owner());
    assert_denied(&ann, &["SELECT tidings.suspend('bob')", "SELECT tidings.suspend('secrets')", &forge]).await;
}
