//! A database that goes on in another server, or in the same one after a restart.

use tidings_client::Messages;
use tidings_tests::{Adapter, Broker, Database, rows};

use super::{Row, kill, story, subscribe, until, until_acknowledged, watch};

/// A database on a server of its own, whose event 1 has been delivered by an adapter that is gone.
async fn after_one_event(broker: &Broker) -> (Database, Messages<Row>) {
    let database = watch(Database::private().await).await;
    use_up_ids_below(&database, 3000).await;
    let mut adapter = Adapter::start(&database, broker);
    let mut messages = subscribe(broker, "t").await.with_notices();
    database.execute("INSERT INTO t VALUES (1)").await;
    assert_eq!(story(&mut messages, 1).await, ["1:1"]);
    until_acknowledged(&database, 1).await;
    kill(&mut adapter, &database).await;
    (database, messages)
}

async fn use_up_ids_below(database: &Database, xid: u64) {
    let wanted = format!("pg_current_xact_id()::text::bigint + 1 < {xid}");
    database.execute(&format!("DO $$ BEGIN WHILE {wanted} LOOP COMMIT; END LOOP; END $$")).await;
}

async fn dumped_into_a_new_cluster(database: &Database) -> Database {
    // An automatic ANALYZE would take a transaction id.
    let restored = Database::private_with(Database::server_builder().setting("autovacuum", "off")).await;
    restored.psql(&database.client("pg_dump").run().success().stdout).run().success();
    restored
}

/// With event 2 pending from before the move, one more is written before the adapter starts and one after.
async fn assert_goes_on(moved: &Database, broker: &Broker, messages: &mut Messages<Row>) {
    moved.execute("INSERT INTO t VALUES (3)").await;
    assert_eq!(moved.rows("SELECT backlog_events FROM tidings.status").await, ["2"]);
    let _adapter = Adapter::start_with(&moved.url(), &broker.url(), &["--grace", "0s"]);
    assert_eq!(story(messages, 2).await, ["2:2", "3:3"]);
    moved.execute("UPDATE tidings.rules SET priority = 1; INSERT INTO t VALUES (4)").await;
    assert_eq!(story(messages, 1).await, ["4:4"]);
    until(moved, "SELECT count(*) FROM tidings._ring", "0").await;
}

#[tokio::test]
async fn a_dump_restored_into_a_younger_cluster_delivers_its_pending_and_new_events() {
    let broker = Broker::start();
    let (database, mut messages) = after_one_event(&broker).await;
    database.execute("INSERT INTO t VALUES (2)").await;

    assert_goes_on(&dumped_into_a_new_cluster(&database).await, &broker, &mut messages).await;
}

#[tokio::test]
async fn restored_events_come_once_and_in_order_when_their_transaction_ids_are_given_out_again() {
    let broker = Broker::start();
    let (database, mut messages) = after_one_event(&broker).await;
    let insert = |id| format!("INSERT INTO t VALUES ({id}) RETURNING pg_current_xact_id()");
    let mut pending = Vec::new();
    for id in 2..=4 {
        pending.push(database.rows(&insert(id)).await.remove(0));
    }
    let restored = dumped_into_a_new_cluster(&database).await;

    use_up_ids_below(&restored, pending[0].parse().unwrap()).await;
    assert_eq!(restored.rows(&insert(5)).await, pending[..1]);
    // This one has a pending event's id too, and writes only after the adapter has started.
    let late = restored.connect().await;
    use_up_ids_below(&restored, pending[2].parse().unwrap()).await;
    assert_eq!(rows(&late, "BEGIN; SELECT pg_current_xact_id()").await, pending[2..]);
    let _adapter = Adapter::start(&restored, &broker);
    assert_eq!(story(&mut messages, 4).await, ["2:2", "3:3", "4:4", "5:5"]);
    rows(&late, "INSERT INTO t VALUES (6); COMMIT").await;
    assert_eq!(story(&mut messages, 1).await, ["6:6"]);
}

#[tokio::test]
async fn pending_and_new_events_arrive_after_pg_upgrade() {
    let broker = Broker::start();
    let (mut database, mut messages) = after_one_event(&broker).await;
    database.execute("INSERT INTO t VALUES (2)").await;

    let programs = std::env::var_os("TIDINGS_TEST_UPGRADE_BIN").filter(|folder| !folder.is_empty());
    let upgraded = database.server_mut().upgraded(programs.map(Into::into)).unwrap_or_else(|error| panic!("{error}"));

    assert_goes_on(&database.on(upgraded), &broker, &mut messages).await;
}

#[tokio::test]
async fn a_lagging_standby_that_is_promoted_forks_and_goes_on() {
    let broker = Broker::start();
    let (mut primary, mut messages) = after_one_event(&broker).await;
    let standby = primary.on(primary.server().standby().unwrap());
    let mut waiting = Adapter::start_with(&standby.url(), &broker.url(), &["--no-install"]);
    waiting.process().wait_for_stderr("trying again");
    primary.execute("INSERT INTO t VALUES (2)").await;
    until(&standby, "SELECT backlog_events FROM tidings.status", "1").await;

    let cut_off = "ALTER SYSTEM SET primary_conninfo = ''; SELECT pg_reload_conf()";
    standby.server().sql("postgres", cut_off).unwrap();
    until(&standby, "SELECT count(*) FROM pg_stat_wal_receiver", "0").await;
    let mut adapter = Adapter::start(&primary, &broker);
    primary.execute("INSERT INTO t VALUES (3)").await;
    assert_eq!(story(&mut messages, 2).await, ["2:2", "3:3"]);
    primary.server_mut().stop();
    adapter.process().wait_for_stderr("trying again");

    standby.server().sql("postgres", "SELECT pg_promote()").unwrap();
    standby.execute("INSERT INTO t VALUES (30)").await;
    standby.execute("INSERT INTO t VALUES (40)").await;
    assert_eq!(story(&mut messages, 4).await, ["fork after 1", "2:2", "3:30", "4:40"]);
}

#[tokio::test]
async fn after_a_disk_copy_is_restored_no_new_event_is_taken_for_a_duplicate() {
    let broker = Broker::start();
    let (mut database, mut messages) = after_one_event(&broker).await;
    let copy = database.server_mut().disk_copy().unwrap();
    let copy = database.on(copy);
    database.server_mut().start().unwrap();
    let mut adapter = Adapter::start(&database, &broker);
    database.execute("INSERT INTO t VALUES (2)").await;
    assert_eq!(story(&mut messages, 1).await, ["2:2"]);
    adapter.kill();

    copy.execute("INSERT INTO t VALUES (20), (30)").await;
    let _adapter = Adapter::start(&copy, &broker);
    assert_eq!(story(&mut messages, 3).await, ["fork after 1", "2:20", "3:30"]);
}

#[tokio::test]
async fn delivery_comes_back_unaided_when_postgresql_restarts() {
    let broker = Broker::start();
    let (mut database, mut messages) = after_one_event(&broker).await;
    let _adapter = Adapter::start(&database, &broker);
    for id in 2..=3 {
        until(&database, "SELECT adapter_connected FROM tidings.status", "t").await;
        database.server_mut().restart().unwrap();
        database.execute(&format!("INSERT INTO t VALUES ({id})")).await;
        assert_eq!(story(&mut messages, 1).await, [format!("{id}:{id}")]);
    }
    // The wait inside the server is what gives the latency.
    until(&database, "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'", "1").await;
}
