//! A database's events under roles, and the rights of its adapter.

use tidings_model::{EventId, EventType, Timestamp, record::Record};
use tidings_tests::{Adapter, Database};

use super::*;

#[tokio::test(flavor = "multi_thread")]
async fn a_watched_table_and_its_backfill_show_only_what_the_role_does() {
    let (shop, database) = (Shop::empty(&[]), Database::installed().await);
    database
        .execute(
            "CREATE TABLE orders (id int PRIMARY KEY, customer text, canary text DEFAULT 'canary');
             INSERT INTO orders VALUES (1, 'ann'), (2, 'canary'), (3, 'canary');
             SELECT tidings.set_source('db'), tidings.watch('orders', old => true), tidings.backfill('orders')",
        )
        .await;
    shop.role("adapter", json!({"advertise": ["*"], "publish": [{"type": "*", "source": "db"}]}));
    let grant = json!({"type": "orders", "where": "customer = claim('sub')", "attributes": ["id", "old_customer"]});
    shop.role("customer", json!({"subscribe": [grant]}));
    let list = shop.stream(&shop.token("customer"), "orders").query("mode", "state").query("wait", "true");
    let mut list = list.send().expect_status(200);
    let _adapter = Adapter::start_with(&database.url(), &shop.broker.url(), &["--token", &shop.token("adapter")]);

    let mut expect = |change: &str, data: Value| {
        let event = next(&mut list);
        assert_eq!((&event["change"], &event["data"]), (&json!(change), &data), "{event}");
    };
    expect("upsert", json!({"id": 1, "old_customer": null}));
    database.execute("DELETE FROM orders WHERE id = 3; UPDATE orders SET customer = 'ann' WHERE id = 2").await;
    expect("upsert", json!({"id": 2, "old_customer": null}));
    database.execute("UPDATE orders SET canary = 'another canary' WHERE id = 2; DELETE FROM orders WHERE id = 1").await;
    expect("upsert", json!({"id": 2, "old_customer": "ann"}));
    expect("remove", json!({"id": 1}));
    database.execute("TRUNCATE orders").await;
    expect("reset", json!({}));
}

#[test]
fn an_event_that_its_source_could_not_carry_is_told_without_its_cause() {
    let shop = Shop::open();
    shop.role("adapter", json!({"advertise": ["*"], "publish": [{"type": "*", "source": "db"}]}));
    let mut adapter = Native::connect(&shop.broker, &shop.token("adapter")).unwrap();
    adapter.send(&json!({"claim": "another"}), b"");
    assert_eq!(adapter.next().0["refused"]["code"], "forbidden");

    let order = EventType::parse("Order", "id int, customer text, total int, canary_cost text", &["id"]).unwrap();
    let (fault, mut records) = (Record::unplaced(order.version(), Timestamp::now(), EventId(1), b"canary"), Vec::new());
    Record { sequence: 1, fault: true, ..fault }.encode(&mut records);
    let start = json!({"position": {"incarnation": "7", "sequence": 0}, "mark": "0"});
    for (message, payload) in [
        (json!({"claim": "db"}), &[][..]),
        (json!({"begin": {"after": start, "sealed": Timestamp::now(), "numbered": 0, "epoch": 1}}), &[]),
        (json!({"append": {"previous": "0", "mark": "1"}}), &records),
    ] {
        adapter.send(&message, payload);
        assert!(adapter.next().0.get("refused").is_none(), "{message}");
    }
    assert!(shop.replay(&shop.admin, "Order").send().text().contains(r#""detail":"canary""#));
    let told = lines(shop.replay(&shop.token("customer"), "Order"));
    assert_says(told.iter().find(|line| line["notice"] == "error").unwrap(), "the cause is not told");
}
