//! Streams end when their token expires, and when its roles lose anything.

use std::{thread, time::Duration};

use futures_util::future::try_join_all;
use tidings_client::{Client, Options};

use super::*;

/// Opens every kind of stream with `token`, does `end`, and expects each to end with `why`.
fn every_stream_ends(shop: &Shop, token: &str, why: &str, end: impl FnOnce()) {
    let mut lines = shop.stream(token, "Order").send().expect_status(200);
    let mut events = shop.ask("", "GET", EVENTS).query("access_token", token).send().expect_status(200);
    let query = shop.ask(token, "POST", "/v1/query").json(&json!({"query": "SELECT id FROM Order"}));
    let mut query = query.send().expect_status(200);
    let mut native = Native::connect(&shop.broker, token).unwrap();
    native.send(&json!({"subscribe": {"type_name": "Order"}}), b"");
    assert!(native.next().0.get("subscribed").is_some());
    let pull = shop.ask(token, "POST", "/v1/subscriptions/idle/pull").json(&json!({"wait": "5m"}));

    thread::scope(|scope| {
        let pulling = scope.spawn(|| pull.send().status);
        end();
        assert!(matches!(pulling.join().unwrap(), 401 | 403));
    });
    for stream in [&mut lines, &mut events, &mut query] {
        let text = stream.text();
        let last = text.trim_end().lines().last().unwrap();
        assert!(last.contains(why) && last.contains(r#""fatal":true"#), "{text}");
    }
    let refusal = std::iter::repeat_with(|| native.next().0).find(|message| message.get("refused").is_some());
    assert_says(&refusal.unwrap(), why);
}

fn shop() -> Shop {
    let shop = Shop::open();
    let idle = json!({"type": "Order", "filter": "id < 0"});
    body(shop.ask(&shop.token("customer"), "PUT", "/v1/subscriptions/idle").json(&idle), 201);
    shop
}

#[test]
fn streams_end_when_their_token_expires() {
    let mut shop = shop();
    let token = shop.secret.token(&["--role", "customer", "--claim", "sub=ann", "--expires", "6s"]);
    let mut query = shop.broker.tidings(&["query", "SELECT id FROM Order"]).env("TIDINGS_TOKEN", &token).spawn();
    every_stream_ends(&shop, &token, "the token expired", || {});
    query.finish().exits_with(1).says("the token expired");
    let logged = shop.broker.process().wait_for_stderr("the token expired");
    assert!(logged.contains("INFO"), "{logged}");
}

#[test]
fn streams_outlast_a_wider_role_and_end_with_a_narrower_one() {
    let shop = shop();
    let token = shop.token("customer,later");
    let mut live = shop.stream(&token, "Order").send().expect_status(200);
    let mut native = Native::connect(&shop.broker, &token).unwrap();
    shop.role("later", json!({"subscribe": [{"type": "Order"}]}));
    shop.publish("Order", json!([order(4, "ann", 40)]));
    assert_eq!(next(&mut live)["data"], seen(4, 40));
    // A connection gains what its roles gain, so it ends when they lose that again.
    native.send(&json!({"explain": {"type_name": "Order"}}), b"");
    assert!(native.next().0.get("explanation").is_some());
    shop.role("later", json!({}));
    assert_says(&native.next().0, "narrowed");

    every_stream_ends(&shop, &token, "narrowed or removed", || {
        shop.administer("DELETE", "/v1/roles/customer", json!({}))
    });
}

#[tokio::test(flavor = "multi_thread")]
async fn publishes_are_stored_once_while_their_role_loses_something_else() {
    let shop = Shop::open();
    let narrow = json!({"publish": [{"type": "Order", "source": "till"}]});
    let wide = json!({"publish": narrow["publish"], "subscribe": [{"type": "Order"}]});
    shop.role("till", wide.clone());
    let client = Client::connect_with([shop.broker.url()], Options::new().token(shop.token("till"))).await.unwrap();
    let (publisher, (stop, stopped)) = (client.publisher("Order").source("till"), tokio::sync::watch::channel(false));
    let publishing = tokio::spawn(async move {
        let mut sent = 0;
        while !*stopped.borrow() {
            let receipts = (0..2000).map(|id| publisher.publish_all([order(id, "ann", 1)]));
            let last = try_join_all(receipts).await.unwrap().iter().map(|receipt| receipt.first).max();
            sent += 2000;
            assert_eq!(last, Some(sent));
        }
    });
    for role in [&narrow, &wide].repeat(20) {
        tokio::time::sleep(Duration::from_millis(20)).await;
        tokio::task::block_in_place(|| shop.role("till", role.clone()));
    }
    stop.send_replace(true);
    publishing.await.unwrap();
}

#[test]
fn a_worker_ends_with_its_role() {
    let shop = Shop::open();
    let worker = shop.broker.tidings(&["subscribe", "Order", "--durable", "mine", "--from", "start"]);
    let mut worker = worker.env("TIDINGS_TOKEN", shop.token("customer")).spawn();
    assert_eq!([worker.next_json()["data"].clone(), worker.next_json()["data"].clone()], [seen(1, 10), seen(3, 30)]);
    shop.role("customer", json!({}));
    worker.finish().exits_with(1);
}
