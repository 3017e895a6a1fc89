//! An adapter whose servers and password change while it runs.

use std::{fs, net::TcpListener};

use tempfile::NamedTempFile;
use tidings_tests::{Adapter, Broker, Database, tidings};

use super::{WATCH, assert_delivered};

#[tokio::test]
async fn an_adapter_waits_among_standbys_for_a_promotion_and_reads_its_password_again() {
    let mut databases = [Database::private().await, Database::private().await];
    databases[1].install().await;
    databases[1].execute(WATCH).await;
    for database in &mut databases {
        fs::write(database.server().data_folder().join("standby.signal"), "").unwrap();
        database.server_mut().restart().unwrap();
    }
    let [first, second] = databases.each_ref().map(Database::server);
    let passfile = NamedTempFile::new().unwrap();
    let first_line = format!("*:{}:*:*:{}\n", first.port(), first.password());
    fs::write(&passfile, format!("{first_line}*:*:*:*:{}", second.password())).unwrap();
    let hosts = format!("127.0.0.1:{},127.0.0.1:{}", first.port(), second.port());
    let url = format!("postgres://shop_owner@{hosts}/shop?passfile={}", passfile.path().display());

    let broker = Broker::start();
    let mut adapter = Adapter::start_with(&url, &broker.url(), &[]);
    adapter.process().wait_for_stderr("standby");
    second.sql("postgres", "SELECT pg_promote()").unwrap();
    assert_delivered(&broker);

    fs::write(&passfile, format!("{first_line}*:*:*:*:new")).unwrap();
    let sessions = "pg_stat_activity WHERE usename = 'shop_owner'";
    let change =
        format!("ALTER ROLE shop_owner PASSWORD 'new'; SELECT pg_terminate_backend(pid, 60000) FROM {sessions}");
    second.sql("shop", &format!("{change}; INSERT INTO t VALUES (8)")).unwrap();
    let mut events = broker.subscribe(&["t", "--from", "start"]);
    assert_eq!([7, 8], [(); 2].map(|()| events.next_json()["data"]["id"].as_i64().unwrap()));
}

#[tokio::test]
async fn a_silent_host_is_passed_over_after_the_timeout() {
    let database = Database::new().await;
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = database.url().replace('@', &format!("@{},", silent.local_addr().unwrap()));
    tidings(&["install", "--database", &format!("{url}?connect_timeout=3")]).run().success();
}
