//! `tidings doctor` finds each fault, and its advice mends it.

use serde_json::Value;
use tidings_tests::{Adapter, Broker, Database, rows, tidings};

use super::{
    installation::{adapter_role, downgrade},
    until, watched,
};

/// The findings, once the exit status has been seen to agree with them.
fn findings(url: &str) -> Vec<Value> {
    let outcome = tidings(&["doctor", "--json", "--database", url]).run();
    assert!(!outcome.stdout.is_empty(), "{}", outcome.stderr);
    let findings = outcome.json()["findings"].as_array().unwrap().clone();
    outcome.exits_with(i32::from(!findings.is_empty()));
    findings
}

fn checks(url: &str) -> Vec<String> {
    findings(url).iter().map(|finding| finding["check"].as_str().unwrap().to_owned()).collect()
}

/// Expects `check` to find something, follows all advice, and expects health.
async fn mend(database: &Database, url: &str, check: &str) {
    let found = findings(url);
    assert!(found.iter().any(|finding| finding["check"] == check), "no finding of {check} in {found:?}");
    for fix in found.iter().map(|finding| finding["fix"].as_str().unwrap()) {
        if fix.contains("`tidings install`") {
            tidings(&["install", "--database", &database.url()]).run().success();
        } else {
            database.execute(fix).await;
        }
    }
    assert_eq!(findings(url), [Value::Null; 0], "after {found:?}");
}

/// A healthy database, and what keeps it so.
async fn drained() -> (Database, (Adapter, Broker)) {
    let (database, broker) = (watched().await, Broker::start());
    let mut adapter = Adapter::start(&database, &broker);
    adapter.process().wait_for_stderr("draining source");
    (database, (adapter, broker))
}

#[tokio::test]
async fn doctor_mends_triggers_and_rules() {
    let (database, _running) = drained().await;
    let drop_trigger = "DO $$ BEGIN
        EXECUTE (SELECT format('DROP TRIGGER %I ON t', min(tgname::text)) FROM pg_trigger WHERE tgrelid = 't'::regclass);
        END $$";
    for (damage, check) in [
        ("ALTER TABLE t DISABLE TRIGGER USER", "rule"),
        (drop_trigger, "rule"),
        ("ALTER TABLE tidings.rules DISABLE TRIGGER apply_rule", "trigger"),
        ("DROP TRIGGER check_rule ON tidings.rules", "trigger"),
        ("DROP TABLE t CASCADE", "rule"),
    ] {
        database.execute(damage).await;
        mend(&database, &database.url(), check).await;
    }
}

#[tokio::test]
async fn doctor_reports_skipped_errors_until_they_are_cleared() {
    let (database, _running) = drained().await;
    let rule = "SELECT tidings.notify_when('Ratio', 't', 'AFTER INSERT', 'SELECT 10 / NEW.id AS ratio');
        UPDATE tidings.rules SET on_error = 'skip' WHERE name = 'Ratio'";
    database.execute(rule).await;
    for _ in 0..2 {
        database.execute("DELETE FROM t; INSERT INTO t VALUES (0)").await;
        let problem = findings(&database.url())[0]["problem"].to_string();
        assert!(problem.contains("Ratio") && problem.contains("division by zero"), "{problem}");
        mend(&database, &database.url(), "errors").await;
    }
}

#[tokio::test]
async fn doctor_mends_missing_rights() {
    let (database, _running) = drained().await;
    let stranger = database.url_as(&database.create_role("stranger"));
    mend(&database, &stranger, "rights").await;
    tidings(&["doctor", "--database", &stranger]).run().success().says("not checked");

    let adapter = adapter_role(&database).await;
    database.execute(&format!("REVOKE ALL ON FUNCTION tidings._clean FROM {adapter}")).await;
    mend(&database, &database.url_as(&adapter), "rights").await;

    let author = database.create_role("author");
    database.execute(&format!("SELECT tidings.grant_author('{author}')")).await;
    assert!(checks(&database.url()).is_empty());
    database.execute(&format!("REVOKE ALL ON tidings._outbox_1 FROM {author}")).await;
    mend(&database, &database.url(), "rights").await;
}

#[tokio::test]
async fn doctor_finds_a_missing_and_an_outdated_schema() {
    let empty = Database::new().await;
    let outcome = tidings(&["doctor", "--database", &empty.url()]).run().exits_with(1);
    assert_eq!(outcome.stdout, "[schema] this release of Tidings is not installed\n  fix: run `tidings install`\n");
    tidings(&["install", "--database", &empty.url()]).run().success();
    assert_eq!(checks(&empty.url()), ["adapter"]);

    let (database, _running) = drained().await;
    downgrade(&database).await;
    mend(&database, &database.url(), "schema").await;
}

#[tokio::test]
async fn doctor_finds_no_adapter_and_a_backlog_until_events_flow() {
    let (database, mut broker) = (watched().await, Broker::start());
    broker.kill();
    database.execute("INSERT INTO t VALUES (1)").await;
    assert_eq!(checks(&database.url()), ["adapter", "backlog"]);

    let mut adapter = Adapter::start(&database, &broker);
    adapter.process().wait_for_stderr("trying again");
    rows(&database.connect().await, "UPDATE tidings._outbox_0 SET at = at - interval '2 minutes'").await;
    assert_eq!(checks(&database.url()), ["backlog"]);

    broker.restart();
    until(&database, "SELECT backlog_events FROM tidings.status", "0").await;
    assert!(checks(&database.url()).is_empty());
}

#[tokio::test]
async fn a_publication_of_all_tables_stops_a_first_installation_until_it_is_confirmed() {
    let (database, broker) = (Database::new().await, Broker::start());
    let (url, superuser) = (database.url(), database.connect_as_superuser().await);
    rows(&superuser, "CREATE PUBLICATION everything FOR ALL TABLES").await;
    let install = || tidings(&["install", "--database", &url]);

    install().run().exits_with(1).says("everything").says("tidings.allow_publication");
    Adapter::start(&database, &broker).process().finish().exits_with(1).says("FOR ALL TABLES");
    database.psql(&tidings_sql::install_script()).run().exits_with(3).says("FOR ALL TABLES");
    assert_eq!(checks(&url), ["publication", "schema"]);

    install().env("PGOPTIONS", "-c tidings.allow_publication=on").run().success();
    install().run().success();
    assert_eq!(checks(&url), ["publication", "adapter"]);
    rows(&superuser, &format!("ALTER DATABASE {} SET tidings.allow_publication = on", database.name())).await;
    assert_eq!(checks(&url), ["adapter"]);
}

#[tokio::test]
async fn a_stranger_that_holds_the_lock_is_named_and_is_not_taken_for_an_adapter() {
    let (database, broker) = (watched().await, Broker::start());
    let (role, connected) = (database.create_role("stranger"), "SELECT adapter_connected FROM tidings.status");
    let stranger = database.connect_as(&role).await;
    let lock = "SELECT pg_backend_pid() FROM pg_advisory_lock(x'746964696e677301'::bigint)";
    let pid = rows(&stranger, lock).await.concat();
    let url = database.url_as(&adapter_role(&database).await);
    let _adapter = Adapter::start_with(&url, &broker.url(), &[]);

    assert_eq!(database.rows(connected).await, ["f"]);
    assert_eq!(checks(&url), ["lock", "adapter"]);
    let found = findings(&url).remove(0);
    assert!(found["problem"].to_string().contains(&format!("session {pid} of role {role} ")), "{found}");

    rows(&database.connect_as_superuser().await, found["fix"].as_str().unwrap()).await;
    until(&database, connected, "t").await;
    assert!(checks(&url).is_empty());
}
