//! Which events arrive, and in which order.

use futures_util::StreamExt;
use tidings_client::{Error, Notice, Timestamp};
use tidings_tests::{Adapter, Broker, in_time, rows};

use super::{Row, ids, next, subscribe, take, watched};

#[tokio::test]
async fn late_commits_arrive_when_they_commit_and_hold_up_nothing() {
    let (database, broker) = (watched().await, Broker::start());
    let _adapter = Adapter::start(&database, &broker);
    let mut events = subscribe(&broker, "t").await;
    let (open, prepared) = (database.connect().await, database.connect().await);
    rows(&open, "BEGIN; SAVEPOINT a; INSERT INTO t VALUES (1); RELEASE a").await;
    rows(&open, "SAVEPOINT b; INSERT INTO t VALUES (-1); ROLLBACK TO b").await;
    rows(&prepared, &format!("BEGIN; INSERT INTO t VALUES (2); PREPARE TRANSACTION '{}'", database.name())).await;

    for id in [3, 4] {
        database.execute(&format!("INSERT INTO t VALUES ({id})")).await;
        assert_eq!(ids(&mut events, 1).await, [id]);
    }
    rows(&prepared, &format!("COMMIT PREPARED '{}'", database.name())).await;
    assert_eq!(ids(&mut events, 1).await, [2]);
    rows(&open, "INSERT INTO t VALUES (5); COMMIT").await;
    database.execute("INSERT INTO t VALUES (6)").await;
    let last: Vec<_> =
        take(&mut events, 3).await.iter().map(|event| (event.position.sequence, event.data.id)).collect();
    assert_eq!(last, [(4, 1), (5, 5), (6, 6)]);
}

#[tokio::test]
async fn a_batch_keeps_transactions_together_and_a_rows_changes_in_order() {
    let (database, broker) = (watched().await, Broker::start());
    let older = database.connect().await;
    rows(&older, "BEGIN; INSERT INTO t VALUES (1, 'older')").await;
    database.execute("INSERT INTO t VALUES (2, 'younger')").await;
    rows(&older, "UPDATE t SET note = 'older' WHERE id = 2; COMMIT").await;

    let _adapter = Adapter::start(&database, &broker);
    let events = take(&mut subscribe(&broker, "t").await, 3).await;
    let seen: Vec<_> = events.iter().map(|event| (event.data.id, event.data.note.as_deref().unwrap())).collect();
    assert_eq!(seen, [(2, "younger"), (1, "older"), (2, "older")]);
}

/// A new batch comes with its tick if it is small, and else by the tick's list of transactions. An old one has neither.
#[tokio::test]
async fn a_batch_has_the_same_order_however_it_is_read() {
    for (rounds, note_bytes) in [(1, 1), (1, 20_000), (100, 1)] {
        let database = watched().await;
        let mut writers = Vec::new();
        for writer in 0..6 {
            writers.push(database.connect().await);
            rows(&writers[writer], &format!("BEGIN; INSERT INTO t VALUES ({writer})")).await;
        }
        let mut expected = Vec::new();
        for writer in [4, 1, 2, 3, 0, 5] {
            let ids = 1000 * (writer + 1)..1000 * (writer + 1) + rounds;
            let (first, last) = (ids.start, ids.end - 1);
            let insert = format!("INSERT INTO t SELECT generate_series({first}, {last}), repeat('x', {note_bytes})");
            rows(&writers[writer as usize], &format!("{insert}; COMMIT")).await;
            expected.extend([writer].into_iter().chain(ids));
        }
        for broker in [Broker::start(), Broker::start()] {
            let _adapter = Adapter::start(&database, &broker);
            assert_eq!(ids(&mut subscribe(&broker, "t").await, expected.len()).await, expected, "{rounds}");
        }
    }
}

#[tokio::test]
async fn an_event_names_its_source_transaction_and_time() {
    let (database, broker) = (watched().await, Broker::start());
    let before = Timestamp::now();
    let xid = database.rows("INSERT INTO t VALUES (1) RETURNING pg_current_xact_id()").await;
    let after = Timestamp::now();

    let _adapter = Adapter::start(&database, &broker);
    let event = next::<Row>(&mut subscribe(&broker, "t").await).await;
    assert_eq!(event.source, database.name());
    assert_eq!([event.txid.unwrap().to_string()], *xid);
    assert!((before..=after).contains(&event.time), "{} is not between {before} and {after}", event.time);
}

#[tokio::test]
async fn an_event_that_cannot_be_carried_keeps_its_position_as_an_error() {
    let (database, broker) = (watched().await, Broker::start());
    database.execute("INSERT INTO t VALUES (1, repeat('x', 8000000)), (2, repeat('x', 9000000))").await;
    let forge = "INSERT INTO tidings._outbox_0 (version, data) SELECT version, '{} {}' FROM tidings._advertisements";
    database.execute(&format!("{forge}; INSERT INTO t VALUES (4)")).await;

    let _adapter = Adapter::start(&database, &broker);
    let mut events = subscribe::<Row>(&broker, "t").await;
    assert_eq!(next(&mut events).await.data.note.unwrap().len(), 8_000_000);
    for (sequence, cause) in [(2, "the limit is 8388608"), (3, "not a JSON object")] {
        match in_time("the error arrives", events.next()).await {
            Some(Err(Error::Stream(Notice::Error { detail, position: Some(position), .. }))) => {
                assert!(position.sequence == sequence && detail.contains(cause), "{position:?}: {detail}");
            }
            other => panic!("event {sequence} gave {:?}", other.map(|item| item.map(|event| event.data.id))),
        }
    }
    let last = next(&mut events).await;
    assert_eq!((last.position.sequence, last.data.id), (4, 4));
}

#[tokio::test]
async fn the_databases_own_defaults_do_not_matter() {
    let (database, broker) = (watched().await, Broker::start());
    let writer = database.connect().await;
    let seen = "CREATE TABLE seen (settings text);
        CREATE FUNCTION see() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            INSERT INTO public.seen
            VALUES (current_setting('transaction_isolation') || ', ' || current_setting('synchronous_commit'));
            RETURN NULL;
        END $$;
        CREATE TRIGGER see AFTER INSERT ON tidings._ticks FOR EACH ROW EXECUTE FUNCTION see()";
    rows(&writer, seen).await;
    for setting in ["default_transaction_isolation = 'repeatable read'", "synchronous_commit = off", "search_path = ''"]
    {
        rows(&writer, &format!("ALTER DATABASE {} SET {setting}", database.name())).await;
    }

    let _adapter = Adapter::start(&database, &broker);
    let mut events = subscribe(&broker, "t").await;
    for id in 1..=5 {
        database.execute(&format!("INSERT INTO public.t VALUES ({id})")).await;
        assert_eq!(ids(&mut events, 1).await, [id]);
    }
    assert_eq!(rows(&writer, "SELECT settings FROM seen").await, ["read committed, on"; 5]);
}
