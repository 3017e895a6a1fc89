//! Keeping roles: their checks, the command line, and the network.

use tidings_tests::eventually_blocking;

use super::*;

const MANUAL: &str = include_str!("../../../../docs/security.md");

#[test]
fn a_wrong_role_is_refused_with_its_cause() {
    let shop = Shop::open();
    let grant = |grant: Value| json!({"subscribe": [grant]});
    for (role, cause) in [
        (json!({"subscribes": []}), "did you mean subscribe?"),
        (grant(json!({"type": "Order", "filter": "id = 1"})), "unknown field `filter`"),
        (grant(json!({"type": "Order", "where": "id = 1) OR (true"})), "not valid SQL"),
        (grant(json!({"type": "Order", "where": "custmer = claim('sub')"})), "did you mean customer?"),
        (grant(json!({"type": "Order", "where": "customer = claim(sub)"})), "as in claim('sub')"),
        (grant(json!("Order")), "expected an object such as"),
        (grant(json!({"type": "Order", "where": null})), "cannot be null"),
        (grant(json!({"type": "Order", "attributes": ["totl"]})), "did you mean total?"),
    ] {
        assert_says(&body(shop.ask(&shop.admin, "PUT", "/v1/roles/r").json(&role), 400), cause);
    }
    body(shop.ask(&shop.admin, "GET", "/v1/roles/r"), 404);
}

#[test]
fn publishing_is_held_to_the_types_and_sources_of_the_role() {
    let shop = Shop::open();
    shop.role("web", json!({"advertise": ["Order"], "publish": [{"type": "Order", "source": "web"}]}));
    shop.role("unnamed", json!({"publish": [{"type": "Order"}]}));
    for (role, query, status) in [
        ("web", "?source=web", 200),
        ("web", "?source=till", 403),
        ("web", "", 403),
        ("unnamed", "", 200),
        ("unnamed", "?source=web", 403),
        ("customer", "", 403),
    ] {
        body(shop.ask(&shop.token(role), "POST", &format!("{EVENTS}{query}")).json(&json!({"id": 9})), status);
    }
    body(shop.ask(&shop.token("web"), "DELETE", "/v1/types/Order?source=till"), 403);
}

#[test]
fn a_token_may_carry_its_own_rights() {
    let shop = Shop::open();
    let grant = ["--subscribe", "Order", "--where", "customer = claim('sub')", "--attributes", "id, customer,total"];
    let reader = shop.secret.token(&[&grant[..], &["--claim", "sub=ann"]].concat());
    assert_eq!(each(&lines(shop.replay(&reader, "Order")), "data"), json!([seen(1, 10), seen(3, 30)]));

    let writer = shop.secret.token(&["--publish", "Order", "--source", "web"]);
    body(shop.replay(&writer, "Order"), 403);
    for (token, source, status) in [(&writer, "web", 200), (&writer, "till", 403), (&reader, "web", 403)] {
        body(shop.ask(token, "POST", EVENTS).query("source", source).json(&json!({"id": 9})), status);
    }

    for (args, cause) in [
        (&["--subscribe", "Order", "--where", "id = 1) OR (true"][..], "not valid SQL"),
        (&["--where", "id = 1"], "--subscribe"),
        (&["--admin", "--subscribe", "Order"], "cannot narrow"),
        (&["--claim", "rights={}"], "rights"),
    ] {
        let refused = tidings(&["token", "--secret-file", shop.secret.path()]).args(args).run();
        assert!(refused.stdout.is_empty() && refused.stderr.contains(cause), "{}", refused.stderr);
    }
}

#[test]
fn roles_hold_at_every_broker_and_through_restarts() {
    let mut shop = Shop::open();
    let ann = shop.token("customer");
    let mut other = Broker::start_with(&["--secret-file", shop.secret.path(), "--join", &shop.broker.url()]);
    let orders = |broker: &Broker| ask(broker, &ann, "GET", EVENTS).header("accept", "application/x-ndjson");
    eventually_blocking("the role and the type have arrived", || orders(&other).send().status == 200);
    let mut remote = orders(&other).query("from", "start").send().expect_status(200);
    assert_eq!([next(&mut remote)["data"].clone(), next(&mut remote)["data"].clone()], [seen(1, 10), seen(3, 30)]);

    // The subscription's owner decides for a token that came to another broker.
    body(shop.ask(&ann, "PUT", "/v1/subscriptions/mine").json(&json!({"type": "Order", "from": "start"})), 201);
    let pull = |token: &str| ask(&other, token, "POST", "/v1/subscriptions/mine/pull").json(&json!({"wait": "20s"}));
    assert_eq!(body(pull(&ann), 200)["messages"][0]["event"]["data"], seen(1, 10));
    body(pull(&shop.secret.token(&["--role", "customer", "--claim", "sub=bob"])), 403);

    shop.role("customer", json!({"subscribe": [{"type": "Order", "attributes": ["id"]}]}));
    assert_says(&next(&mut remote), "narrowed");

    // A broker that was down when a role went does not serve it on its return.
    other.kill();
    shop.role("kept", json!({"monitor": true}));
    shop.administer("DELETE", "/v1/roles/customer", json!({}));
    other.restart();
    eventually_blocking("the role has gone", || orders(&other).send().status == 403);
    other.kill();
    shop.broker.restart();
    let roles = body(shop.ask(&shop.admin, "GET", "/v1/roles"), 200);
    assert_eq!(each(roles["roles"].as_array().unwrap(), "name"), json!(["kept"]));
}

#[test]
fn the_manuals_role_works_from_the_command_line() {
    let shop = Shop::empty(&[]);
    let run =
        |token: &str, line: &str| shop.broker.tidings(&line.split(' ').collect::<Vec<_>>()).env("TIDINGS_TOKEN", token);
    let role = MANUAL.split("```json\n").nth(1).unwrap().split("```").next().unwrap();
    shop.define("Order", "id int, customer_id text, total int, canary text", json!({"key": ["id"]}));
    run(&shop.admin, "roles put shop/customer -")
        .stdin(format!("\u{feff}{}", role.replace('\n', "\r\n")))
        .run()
        .success();
    run(&shop.admin, "roles put broken -").stdin("{").run().exits_with(2).says("line 1");
    let misspelt = json!({"subscribe": [{"type": "order"}], "subscriptions": ["billing"]});
    run(&shop.admin, "roles put clerk -").stdin(misspelt.to_string()).run().success().says("did you mean Order?");
    let listed = run(&shop.admin, "roles").run().success().stdout;
    assert!(listed.contains("shop/customer") && listed.contains("billing"), "{listed}");
    let shown = run(&shop.admin, "roles show shop/customer").run().success();
    assert_eq!(shown.json()["subscribe"], serde_json::from_str::<Value>(role).unwrap()["subscribe"]);
    run(&shop.admin, "roles put copy -").stdin(shown.stdout).run().success();

    let ann = shop.token("shop/customer");
    run(&ann, "publish Order --source web").stdin("id,customer_id,total\n1,ann,10\n2,canary,20\n").run().success();
    let events = run(&ann, "subscribe Order --from start --until now").run().success();
    assert_eq!(each(&events.json_lines(), "data"), json!([{"id": 1, "total": 10}]));
    run(&ann, "roles").run().exits_with(1).says("administrator");

    let mut subscriber = run(&ann, "subscribe Order").spawn();
    subscriber.wait_for_stderr("subscribed");
    run(&shop.admin, "roles delete shop/customer").run().success();
    subscriber.finish().exits_with(1).says("narrowed or removed");
    run(&shop.admin, "roles show shop/customer").run().exits_with(2).says("no role");
}

#[test]
fn no_variable_widens_a_token() {
    let shop = Shop::empty(&[]);
    let making = tidings(&["token", "--secret-file", shop.secret.path()]).env("TIDINGS_ADMIN", "1");
    let token = making.env("TIDINGS_ROLE", "auditor").env("TIDINGS_CLAIM", "sub=ann").run().success().stdout;
    let whoami = body(shop.ask(token.trim(), "GET", "/v1/whoami"), 200);
    assert_eq!(json!([whoami["admin"], whoami["roles"], whoami["subject"]]), json!([false, [], null]));
}

#[test]
fn an_open_broker_says_so() {
    let broker = Broker::start();
    let whoami = body(ask(&broker, "ignored", "GET", "/v1/whoami"), 200);
    assert_eq!(whoami, json!({"secured": false, "admin": true, "subject": null, "roles": [], "expires": null}));
}
