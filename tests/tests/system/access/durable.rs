//! Durable subscriptions of tokens that are no administrator's.

use super::*;

fn pull(broker: &Broker, token: &str, name: &str) -> http::Request {
    ask(broker, token, "POST", &format!("/v1/subscriptions/{name}/pull")).json(&json!({"max": 1, "wait": "20s"}))
}

#[test]
fn a_subscription_keeps_its_makers_sight_through_dead_letters_and_a_restart() {
    let mut shop = Shop::open();
    let (ann, definition) = (shop.token("customer"), json!({"type": "Order", "from": "start", "max_attempts": 1}));
    assert_eq!(body(shop.ask(&ann, "PUT", "/v1/subscriptions/mine").json(&definition), 201)["pending"], 2);
    let message = body(pull(&shop.broker, &ann, "mine"), 200)["messages"][0].clone();
    assert_eq!(message["event"]["data"], seen(1, 10));
    body(shop.ask(&ann, "POST", "/v1/subscriptions/mine/nack").json(&json!({"acks": [message["ack"]]})), 200);

    shop.broker.restart();
    let letters = body(shop.ask(&ann, "GET", "/v1/subscriptions/mine/dead-letters"), 200);
    assert_eq!(letters["dead_letters"][0]["event"]["data"], seen(1, 10));
    // Even an administrator gets from it only what its maker saw.
    assert_eq!(body(pull(&shop.broker, &shop.admin, "mine"), 200)["messages"][0]["event"]["data"], seen(3, 30));

    let bob = shop.secret.token(&["--role", "customer", "--claim", "sub=bob"]);
    body(pull(&shop.broker, &bob, "mine"), 403);
    body(shop.ask(&bob, "PUT", "/v1/subscriptions/mine").json(&definition), 403);
    let names = |token: &str| {
        each(body(shop.ask(token, "GET", "/v1/subscriptions"), 200)["subscriptions"].as_array().unwrap(), "name")
    };
    assert_eq!((names(&ann), names(&bob)), (json!(["mine"]), json!([])));

    // Its dead letters have more than she may see now.
    shop.role("customer", json!({"subscribe": [{"type": "Order", "attributes": ["id"]}]}));
    assert_says(&body(shop.ask(&ann, "GET", "/v1/subscriptions/mine/dead-letters"), 403), "delete it");
    shop.ask(&ann, "DELETE", "/v1/subscriptions/mine").send().expect_status(204);
}

#[test]
fn tenants_that_share_a_role_and_have_no_subject_do_not_share_subscriptions() {
    let shop = Shop::open();
    let grant = json!({"type": "Order", "where": "customer = claim('tenant')", "attributes": ["id"]});
    shop.role("tenant", json!({"subscribe": [grant]}));
    let token = |claim: &str, time: &str| shop.secret.token(&["--role", "tenant", "--claim", claim, "--expires", time]);
    let path = "/v1/subscriptions/mine";
    body(shop.ask(&token("tenant=ann", "1h"), "PUT", path).json(&json!({"type": "Order"})), 201);
    assert_says(&body(shop.ask(&token("tenant=bob", "1h"), "DELETE", path), 403), "not its own");
    shop.ask(&token("tenant=ann", "2h"), "DELETE", path).send().expect_status(204);
}

#[test]
fn an_administrators_subscription_serves_a_role_that_names_it_and_sees_all_of_it() {
    let shop = Shop::open();
    shop.administer("PUT", "/v1/subscriptions/billing", json!({"type": "Order", "from": "start"}));
    shop.role("auditor", json!({"subscribe": [{"type": "Order"}]}));
    shop.role("biller", json!({"subscriptions": ["billing"]}));
    for roles in ["auditor", "biller", "biller,customer"] {
        body(pull(&shop.broker, &shop.token(roles), "billing"), 403);
    }
    let worker = shop.token("biller,auditor");
    let pulled = pull(&shop.broker, &worker, "billing").send().expect_status(200).json();
    assert_eq!(pulled["messages"][0]["event"]["data"], order(1, "ann", 10));
    body(shop.ask(&worker, "DELETE", "/v1/subscriptions/billing"), 403);
    body(shop.ask(&worker, "POST", "/v1/subscriptions/billing/seek").json(&json!({"to": "now"})), 403);

    let hook = json!({"type": "Order", "sink": {"webhook": {"url": shop.broker.at("/healthz")}}});
    assert_says(&body(shop.ask(&worker, "PUT", "/v1/subscriptions/hook").json(&hook), 403), "sink");
}
