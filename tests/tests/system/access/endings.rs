//! Streams end when their token expires, and when its roles lose anything.

use std::thread;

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

#[test]
fn a_worker_ends_with_its_role() {
    let shop = Shop::open();
    let worker = shop.broker.tidings(&["subscribe", "Order", "--durable", "mine", "--from", "start"]);
    let mut worker = worker.env("TIDINGS_TOKEN", shop.token("customer")).spawn();
    assert_eq!([worker.next_json()["data"].clone(), worker.next_json()["data"].clone()], [seen(1, 10), seen(3, 30)]);
    shop.role("customer", json!({}));
    worker.finish().exits_with(1);
}
