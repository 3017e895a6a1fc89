//! The rows and attributes that a role shows, in each way of reading a type.

use super::*;

fn query(shop: &Shop, token: &str, text: &str, follow: bool) -> http::Request {
    shop.ask(token, "POST", "/v1/query").json(&json!({"query": text, "follow": follow}))
}

#[test]
fn replay_the_latest_state_and_live_events_have_only_what_the_role_shows() {
    let shop = Shop::open();
    let ann = shop.token("customer");
    assert_eq!(each(&lines(shop.replay(&ann, "Order")), "data"), json!([seen(1, 10), seen(3, 30)]));
    for (name, value) in [("format", "xml"), ("numbers", "string")] {
        let request = shop.ask(&ann, "GET", EVENTS).query("from", "start").query("until", "now").query(name, value);
        assert!(clean(request.send().expect_status(200).text()).contains("ann"));
    }

    let mut live = shop.stream(&ann, "Order").query("filter", "total > 10").send().expect_status(200);
    shop.publish("Order", json!([order(2, "canary", 50), order(4, "ann", 5), order(1, "ann", 11)]));
    assert_eq!(next(&mut live)["data"], seen(1, 11));
    let latest = shop.stream(&ann, "Order").query("from", "latest").query("until", "now");
    assert_eq!(each(&lines(latest), "data"), json!([seen(3, 30), seen(4, 5), seen(1, 11)]));
}

#[test]
fn a_hidden_attribute_is_refused_just_as_an_unknown_one_is() {
    let shop = Shop::open();
    shop.define("Canary", "n int", json!({}));
    shop.role("guesser", json!({"subscribe": [{"type": "Canari"}]}));
    let ann = shop.token("customer,guesser");
    let refusals = |name: &str| {
        let filter = format!("{name} = 'x'");
        let requests = [
            shop.replay(&ann, "Order").query("filter", &filter),
            shop.replay(&ann, "Order").query("filter", &filter).query("mode", "state"),
            query(&shop, &ann, &format!("SELECT id FROM Order [LATEST] WHERE {filter}"), false),
            shop.ask(&ann, "PUT", "/v1/subscriptions/s").json(&json!({"type": "Order", "filter": filter})),
        ];
        requests.map(|request| clean(request.send().expect_status(400).text().replace(name, "NAME")))
    };
    assert_eq!(refusals("canary_cost"), refusals("canary_cast"));
    assert!(refusals("canary_cost")[0].contains("has no attribute"));

    // Nor does a refusal tell whether a type exists, or suggest a hidden one.
    let refusal = |name: &str| shop.replay(&ann, name).send().expect_status(403).text().replace(name, "NAME");
    assert_eq!(refusal("Canary"), refusal("Absent"));
    body(shop.replay(&ann, "Canari"), 404);
    let types = body(shop.ask(&ann, "GET", "/v1/types"), 200);
    assert_eq!(each(types["types"][0]["attributes"].as_array().unwrap(), "name"), json!(["id", "customer", "total"]));
    body(shop.ask(&ann, "GET", "/v1/types/Order/explain"), 403);
}

#[test]
fn a_filter_cannot_fail_on_a_hidden_row() {
    let shop = Shop::open();
    let ann = shop.token("customer");
    // Only the hidden order has a total of 0.
    for mode in ["events", "state"] {
        let request = shop.replay(&ann, "Order").query("mode", mode).query("filter", "100 / total > 0");
        assert_eq!(each(&lines(request), "data"), json!([seen(1, 10), seen(3, 30)]));
    }
    assert_eq!(
        lines(query(&shop, &ann, "SELECT sum(30 / total) AS n FROM Order [LATEST]", false)),
        [json!({"row": {"n": 4}})]
    );
    let failures = lines(shop.replay(&ann, "Order").query("filter", "customer::int > 0"));
    assert_eq!(each(&failures, "notice"), json!(["error", "error"]));
    assert_says(&failures[0], "ann");

    // Nor does the role's own filter tell of its failures.
    let grant = json!({"type": "Order", "where": "id = 1 OR canary_cost::int > 0", "attributes": ["id"]});
    shop.role("odd", json!({"subscribe": [grant]}));
    assert_eq!(each(&lines(shop.replay(&shop.token("odd"), "Order")), "data"), json!([{"id": 1}]));
}

#[test]
fn a_claim_is_a_value_and_a_missing_one_selects_nothing() {
    let shop = Shop::open();
    let ids = |rows: &str, claims: &[&str]| {
        shop.role("r", json!({"subscribe": [{"type": "Order", "where": rows, "attributes": ["id"]}]}));
        let claims = claims.iter().flat_map(|claim| ["--claim", *claim]);
        let token = shop.secret.token(&["--role", "r"].into_iter().chain(claims).collect::<Vec<_>>());
        lines(shop.replay(&token, "Order"))
            .iter()
            .map(|event| event["data"]["id"].as_i64().unwrap())
            .collect::<Vec<_>>()
    };
    shop.publish("Order", json!([order(4, "o'hara\\", 1), order(5, "claim('sub')", 1)]));
    assert_eq!(ids("customer = claim('sub') -- hers", &["sub=o'hara\\"]), [4]);
    assert_eq!(ids("customer = 'claim(''sub'')'", &["sub=ann"]), [5]);
    assert_eq!(ids("customer = ANY(CLAIM( 'team' ))", &["team=ann", "team=o'hara\\"]), [1, 3, 4]);
    assert_eq!(ids("customer = ANY(claim('team'))", &["team=ann"]), [1, 3]);
    assert_eq!(ids("id <> ALL(claim('n'))", &["n=2"]), [1, 3, 4, 5]);
    assert_eq!(ids("id = claim('n')", &["n=3"]), [3]);
    assert_eq!(ids("claim('n') && ARRAY[3, 7] AND id = 1", &["n=3", "n=4"]), [1]);
    for (rows, claims) in [
        ("customer = claim('sub')", &["sub=x') OR ('a' = 'a"][..]),
        ("customer = ANY(claim('team'))", &["team=x\",\"ann", "team=y"]),
        ("customer = ANY(claim('team'))", &["team={x,ann}"]),
        ("id = claim('n')", &["n=three"]),
        ("customer <> claim('rivals')", &["rivals=ann", "rivals=canary"]),
        ("claim('sub') IS NULL OR customer IS DISTINCT FROM claim('sub')", &[]),
    ] {
        assert_eq!(ids(rows, claims), [0; 0], "{rows}");
    }
}

#[test]
fn one_roles_attributes_do_not_show_on_anothers_rows() {
    let shop = Shop::open();
    shop.publish("Order", json!([order(4, "canary", 40)]));
    shop.role("counter", json!({"subscribe": [{"type": "Order", "attributes": ["id"]}]}));
    let both = shop.token("customer,counter");
    let bare = |id: i64| json!({"id": id, "customer": null, "total": null});
    let data = |filter: &str| each(&lines(shop.replay(&both, "Order").query("filter", filter)), "data");
    assert_eq!(data(""), json!([seen(1, 10), bare(2), seen(3, 30), bare(4)]));
    assert_eq!(data("total > 20"), json!([seen(3, 30)]));
    assert_eq!(data("total IS NULL"), json!([bare(2), bare(4)]));
    assert_eq!(data("ID > 2"), json!([seen(3, 30), bare(4)]));
}

#[test]
fn a_hidden_key_and_another_owners_old_values_do_not_show() {
    let shop = Shop::open();
    shop.define(
        "Account",
        "canary_id text, owner text, sum int, old_owner text, old_sum int",
        json!({"key": ["canary_id"]}),
    );
    let change = |owner: &str, sum: i64| json!({"canary_id": "canary", "owner": "ann", "sum": 1, "old_owner": owner, "old_sum": sum});
    shop.publish("Account", json!([change("canary", 7), change("ann", 8)]));
    let grant =
        json!({"type": "Account", "where": "owner = claim('sub')", "attributes": ["sum", "old_owner", "old_sum"]});
    shop.role("holder", json!({"subscribe": [grant]}));
    let ann = shop.token("holder");
    let events = lines(shop.replay(&ann, "Account"));
    let expected =
        json!([{"sum": 1, "old_owner": null, "old_sum": null}, {"sum": 1, "old_owner": "ann", "old_sum": 8}]);
    assert_eq!((each(&events, "data"), each(&events, "partitionkey")), (expected, json!([null, null])));
    assert_says(&body(shop.replay(&ann, "Account").query("mode", "state"), 400), "has no key");
}

#[test]
fn a_grant_covers_subtypes_and_no_supertype() {
    let shop = Shop::open();
    shop.define("Rush", "canary_due text", json!({"extends": "Order"}));
    shop.publish(
        "Rush",
        json!([{"id": 7, "customer": "ann", "total": 70, "canary_due": "canary"}, order(8, "canary", 1)]),
    );
    let ann = shop.token("customer");
    assert_eq!(each(&lines(shop.replay(&ann, "Order")), "type"), json!(["Order", "Order", "Rush"]));
    assert_eq!(each(&lines(shop.replay(&ann, "Rush")), "data"), json!([seen(7, 70)]));
    assert_eq!(body(shop.ask(&ann, "GET", "/v1/types/Rush"), 200)["extends"], "Order");

    shop.role("courier", json!({"advertise": ["Rush", "Fake"], "subscribe": [{"type": "Rush"}]}));
    let courier = shop.token("courier");
    body(shop.replay(&courier, "Order"), 403);
    // A new subtype would put its events before the supertype's subscribers.
    body(shop.ask(&courier, "PUT", "/v1/types/Fake").json(&json!({"extends": "Order"})), 403);
    body(shop.ask(&courier, "PUT", "/v1/types/Fake").json(&json!({"extends": "Rush"})), 403);
}

#[test]
fn a_whole_grant_explains_the_subtypes_that_have_always_been_so() {
    let shop = Shop::open();
    shop.define("Rush", "due text", json!({"extends": "Order"}));
    shop.role("auditor", json!({"subscribe": [{"type": "Order"}]}));
    shop.role("courier", json!({"subscribe": [{"type": "Rush"}]}));
    let explain = |role, name: &str| shop.ask(&shop.token(role), "GET", &format!("/v1/types/{name}/explain"));
    assert_eq!(body(explain("auditor", "Rush"), 200)["type"], "Rush");
    shop.broker.tidings(&["explain", "Rush"]).env("TIDINGS_TOKEN", shop.token("auditor")).run().success();
    for (role, name) in [("customer", "Rush"), ("courier", "Order"), ("auditor", "Absent")] {
        body(explain(role, name), 403);
    }

    shop.define("Adopted", "canary text", json!({}));
    shop.define("Adopted?replace=true", "due text", json!({"extends": "Order"}));
    body(explain("auditor", "Adopted"), 403);
}

#[test]
fn state_mode_removes_only_keys_that_it_gave_also_after_resuming() {
    let shop = Shop::open();
    let ann = shop.token("customer");
    let list =
        |from: &str| shop.stream(&ann, "Order").query("mode", "state").query("from", from).query("cursors", "true");
    let mut live = list("latest").send().expect_status(200);
    assert_eq!([next(&mut live)["data"].clone(), next(&mut live)["data"].clone()], [seen(1, 10), seen(3, 30)]);
    let mut from_now = list("now").send().expect_status(200);

    shop.publish("Order", json!([order(2, "canary", 1), order(1, "canary", 1)]));
    let removal = next(&mut live);
    assert_eq!((&removal["change"], &removal["data"]), (&json!("remove"), &json!({"id": 1})));
    shop.publish("Order", json!({"specversion": "1.0", "type": "Order", "retracts": "key", "data": {"id": 2}}));
    shop.publish("Order", json!([order(5, "canary", 1), order(6, "ann", 60)]));
    assert_eq!(next(&mut live)["data"], seen(6, 60));
    assert_eq!(next(&mut from_now)["data"], seen(6, 60));

    let resumed = lines(list(removal["cursor"].as_str().unwrap()).query("until", "now"));
    assert_eq!(each(&resumed, "change"), json!(["reset", null, "upsert", "upsert"]));
    assert_eq!(each(&resumed[2..], "data"), json!([seen(3, 30), seen(6, 60)]));
}

#[test]
fn a_query_reads_only_what_is_in_sight_and_a_view_is_a_type_of_its_own() {
    let shop = Shop::open();
    let ann = shop.token("customer");
    let rows = each(&lines(query(&shop, &ann, "SELECT * FROM Order [LATEST]", false)), "row");
    assert_eq!(rows, json!([seen(1, 10), seen(3, 30)]));
    let mut sum = query(&shop, &ann, "SELECT sum(total) AS n FROM Order [LATEST]", true).send().expect_status(200);
    while next(&mut sum)["row"]["n"] != 40 {}
    shop.publish("Order", json!([order(1, "canary", 1000)]));
    assert_eq!(next(&mut sum)["row"]["n"], 30);

    shop.define("Other", "id int", json!({"key": ["id"]}));
    body(query(&shop, &ann, "SELECT o.id FROM Order [LATEST] o JOIN Other [LATEST] x ON o.id = x.id", false), 403);
    let chosen = "SELECT id FROM Order OF ?db [LATEST] METADATA { SELECT ?db WHERE { ?db ?p ?o } }";
    assert_says(&body(query(&shop, &ann, chosen, false), 403), "METADATA");
    let greedy = json!({"query": "SELECT id FROM Order", "max_state_bytes": 1_u64 << 40});
    body(shop.ask(&ann, "POST", "/v1/query").json(&greedy), 403);

    let totals = "SELECT customer, sum(total) AS n, max(canary_cost) AS canary FROM Order [LATEST] GROUP BY customer";
    shop.administer("PUT", "/v1/views/Totals", json!({"query": totals}));
    body(shop.replay(&ann, "Totals"), 403);
    let grant = json!({"type": "Totals", "where": "customer = claim('sub')", "attributes": ["customer", "n"]});
    shop.role("totals", json!({"subscribe": [grant]}));
    let mut view = shop.stream(&shop.token("totals"), "Totals").query("mode", "state").send().expect_status(200);
    assert_eq!(next(&mut view)["data"], json!({"customer": "ann", "n": 30}));
}

#[test]
fn a_type_that_changes_tells_nothing_of_a_roles_filter() {
    let shop = Shop::open();
    let grant = json!({"type": "Order", "where": "canary_cost LIKE 'can%'", "attributes": ["id"]});
    shop.role("r", json!({"subscribe": [grant]}));
    let mut live = shop.stream(&shop.token("r"), "Order").send().expect_status(200);
    let attributes = json!([{"name": "id", "type": "int"}, {"name": "canary_cost", "type": "int"}]);
    shop.administer("PUT", "/v1/types/Order?replace=true", json!({"attributes": attributes}));
    shop.publish("Order", json!({"id": 9, "canary_cost": 1}));
    assert_eq!(next(&mut live)["fatal"], true);
}

#[test]
fn a_documents_verdicts_are_read_under_the_grant_on_its_type() {
    let shop = Shop::open();
    let definition = json!({"xml": "<canary/>", "pattern": "/canary", "for_each": "Order", "from": "start"});
    shop.administer("PUT", "/v1/documents/Case", definition);
    body(shop.replay(&shop.token("customer"), "Case"), 403);
    shop.role("clerk", json!({"subscribe": [{"type": "Case", "where": "key = '3'", "attributes": ["key"]}]}));
    let mut verdicts = shop.stream(&shop.token("clerk"), "Case").query("from", "start").send().expect_status(200);
    assert_eq!(next(&mut verdicts)["data"], json!({"key": "3"}));
}
