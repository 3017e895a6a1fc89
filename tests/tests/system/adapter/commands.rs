//! The commands that take `--database`.

use tidings_tests::{Adapter, Broker, Database, tidings};

use super::{ids, subscribe, until, watched};

const INSTALLED: &str = "SELECT to_regnamespace('tidings') IS NOT NULL";

#[tokio::test]
async fn install_and_uninstall_can_each_be_repeated() {
    let database = Database::new().await;
    for (command, installed) in [("install", "t"), ("install", "t"), ("uninstall", "f"), ("uninstall", "f")] {
        tidings(&[command, "--database", &database.url()]).run().success();
        assert_eq!(database.rows(INSTALLED).await, [installed]);
    }
}

#[tokio::test]
async fn the_printed_script_installs_through_psql() {
    let database = Database::new().await;
    let script = tidings(&["install", "--print"]).env("TIDINGS_DATABASE", database.url()).run().success().stdout;
    assert_eq!(database.rows(INSTALLED).await, ["f"]);
    database.psql(&script).run().success();
    assert_eq!(database.rows(INSTALLED).await, ["t"]);
}

#[tokio::test]
async fn an_adapter_without_the_store_says_how_to_install_it() {
    let (database, broker) = (Database::new().await, Broker::start());
    let mut forbidden = Adapter::start_with(&database.url(), &broker.url(), &["--no-install"]);
    forbidden.process().finish().exits_with(1).says("tidings install");

    let mut adapter = Adapter::start(&database, &broker);
    adapter.process().wait_for_stderr("draining source");
    tidings(&["uninstall", "--database", &database.url()]).run().success();
    adapter.process().finish().exits_with(1).says("tidings install");
}

#[tokio::test]
async fn a_refusal_names_its_cause_and_never_the_password() {
    let (database, broker) = (Database::new().await, Broker::start());
    let wrong_password = database.url().replace(database.server().password(), "s3cret");
    let malformed = format!("{wrong_password}?connect_timeout=soon");
    for (url, status, cause) in
        [(&wrong_password, 1, "password authentication failed"), (&malformed, 2, "connect_timeout")]
    {
        let data = tempfile::tempdir().unwrap();
        for command in [
            tidings(&["install"]),
            tidings(&["uninstall"]),
            broker.tidings(&["adapter"]),
            tidings(&["broker", "--listen", "127.0.0.1:0", "--data"]).arg(data.path()),
        ] {
            let outcome = command.args(&["--database", url]).run().exits_with(status).says(cause);
            assert!(!outcome.stderr.contains("s3cret"), "{}", outcome.stderr);
        }
    }
}

#[tokio::test]
async fn a_broker_drains_several_databases_and_stops_cleanly() {
    let (first, second, empty) = (watched().await, watched().await, Database::new().await);
    let mut broker =
        Broker::start_with(&["--database", &first.url(), "--database", &second.url(), "--database", &empty.url()]);
    let mut events = subscribe(&broker, "t").await;
    for (id, database) in [(1, &first), (2, &second)] {
        database.execute(&format!("INSERT INTO t VALUES ({id})")).await;
        assert_eq!(ids(&mut events, 1).await, [id]);
    }
    until(&empty, INSTALLED, "t").await;

    assert!(broker.stop().success());
    assert_eq!(second.rows("SELECT acknowledged FROM tidings._source").await, ["1"]);
    assert!(!broker.process().stderr().contains("trying again"), "{}", broker.process().stderr());
}
