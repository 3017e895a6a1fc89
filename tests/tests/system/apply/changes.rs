//! What a second file does to what the first has made.

use tidings_tests::Network;

use super::*;

#[test]
fn a_subscription_is_changed_in_place_and_never_made_again() {
    let broker = shop();
    broker.tidings(&["advertise", "Refund", "id int"]).run().success();
    let file = |more: &str| format!("[subscriptions.'a/b c']\ntype = 'Order'\n{more}");
    assert_eq!(steps(apply(&broker, file("max_attempts = 3"))), "create a/b c");
    (1..=2).for_each(|id| publish(&broker, id, 500));
    broker.tidings(&["subscribe", "Order", "--durable", "a/b c", "--count", "1"]).run().success();

    let changed = apply(&broker, file("filter = 'total > 1'")).run().success().stdout;
    assert!(
        changed.contains(r#"filter is added: "total > 1"; max_attempts: 3 -> 10; it keeps its place"#),
        "{changed}"
    );
    let moved = apply(&broker, file("filter = 'total > 1'\nfrom = 'start'")).run().success().says("1 unchanged").stdout;
    assert!(moved.contains("`from` applies only when it is made"), "{moved}");
    let retyped = apply(&broker, file("").replace("Order", "Refund")).arg("--prune").run();
    retyped.exits_with(2).says(r#"line 2: subscription "a/b c": it is to type "Order", which cannot change"#);

    let rest = broker.tidings(&["subscribe", "Order", "--durable", "a/b c", "--until", "now"]).run().success();
    assert_eq!(Vec::from_iter(rest.json_lines().iter().map(|event| &event["data"]["id"])), [2]);
}

#[test]
fn views_come_before_what_reads_them_and_a_change_says_what_it_costs() {
    let broker = shop();
    let file = |column: &str, more: &str| {
        format!(
            "[subscriptions.q]\ntype = 'A'\nfilter = '{column} > 1'\n\
             [views.A]\nquery = 'SELECT {column} FROM B'\n\
             [views.B]\nquery = 'SELECT total AS {column} FROM Order'\n{more}"
        )
    };
    assert_eq!(steps(apply(&broker, file("n", ""))), "create B, create A, create q");
    assert_eq!(steps(apply(&broker, file("n", "lateness = 2"))), "unchanged B, unchanged A, unchanged q");
    let kept = apply(&broker, file("n", "on_gap = 'skip'")).run().success().stdout;
    assert!(kept.contains(r#"on_gap: "fail" -> "skip"; it keeps its state"#), "{kept}");

    // Each is held against what the view before it will be.
    let broken = file("n", "").replace("AS n", "AS m");
    apply(&broker, broken).run().exits_with(2).says("line 5: view \"A\"");
    let renamed = apply(&broker, file("m", "")).run().success().says("3 changed").stdout;
    assert_eq!(renamed.matches("it starts afresh").count(), 2, "{renamed}");
    assert_eq!(get(&broker, "types/A")["attributes"][0]["name"], "m");
}

#[test]
fn a_new_secret_is_noticed_and_none_is_printed() {
    let (broker, endpoint, folder) = (shop(), Endpoint::start(), TempDir::new().unwrap());
    let token = folder.path().join("token");
    fs::write(&token, "\u{feff}Bearer hush-token\r\n").unwrap();
    let file = format!(
        "[subscriptions.q]\ntype = 'Order'\n[subscriptions.q.sink.webhook]\nurl = {{ env = 'URL' }}\n\
         secret = {{ env = 'KEY' }}\nheaders.Authorization = {{ file = {token:?} }}"
    );
    let run = |file: &str, path: &str, key: &str, status: i32| {
        let run = apply(&broker, file).env("URL", format!("{}/{path}", endpoint.url())).env("KEY", key);
        let outcome = run.args(&["--log", "trace"]).run().exits_with(status);
        let printed = outcome.stdout + &outcome.stderr;
        assert!(!printed.contains("hush"), "{printed}");
        printed
    };
    run(&file, "hush-1", "hush-2", 0);
    assert!(run(&file, "hush-1", "hush-2", 0).contains("1 unchanged"));
    assert!(run(&file, "hush-1", "hush-3", 0).contains("sink.webhook.secret changes; it keeps"));
    assert!(run(&file, "hush-4", "hush-3", 0).contains("sink.webhook.url changes; it keeps"));
    publish(&broker, 1, 1);
    let request = &endpoint.wait_for(1)[0];
    assert!(request.line.contains("hush-4") && request.header("authorization") == "Bearer hush-token");

    assert!(run(&file, "", "whsec_hush!", 2).contains("must be base64"));
    assert!(run(&file, "", " ", 2).contains("line 5: subscriptions.q.sink.webhook.secret: the variable KEY is empty"));
    for wrong in ["hush", "\"hush", "['hush']", "{ env = 'hush' }", "{ value = 'hush' }", "{ file = 'no such file' }"] {
        assert!(run(&file.replace("{ env = 'KEY' }", wrong), "", "", 2).contains("line 5: "), "{wrong}");
    }
}

#[test]
fn any_broker_changes_what_another_owns_and_nothing_while_that_is_down() {
    let mut network = Network::start(2, &[]);
    network[0].tidings(&["advertise", "Order", ATTRIBUTES]).run().success();
    let file = |attempts: u32| format!("[subscriptions.q]\ntype = 'Order'\nmax_attempts = {attempts}\n");
    assert_eq!(steps(apply(&network[1], file(1))), "create q");
    assert_eq!(steps(apply(&network[0], file(1))), "unchanged q");
    assert_eq!(steps(apply(&network[0], file(2))), "change q");
    assert_eq!(get(&network[0], "subscriptions/q")["owner"], "b1");
    network[1].stop();
    let more = file(2) + "[subscriptions.a]\ntype = 'Order'";
    apply(&network[0], more).run().exits_with(1).says("belongs to broker b1");
    assert_eq!(names(&network[0]), json!(["q"]));
}

#[test]
fn roles_are_made_checked_changed_and_pruned() {
    let broker = shop();
    let file = |rows: &str| {
        format!(
            "[roles.shop]\npublish = [{{ type = 'Order', source = 'web' }}]\n\
             [[roles.customer.subscribe]]\ntype = 'Mine'\nwhere = \"{rows} = claim('sub')\"\n\
             [views.Mine]\nquery = 'SELECT id, customer FROM Order'\n"
        )
    };
    apply(&broker, file("custmer"))
        .run()
        .exits_with(2)
        .says("line 3: role \"customer\"")
        .says("did you mean customer?");
    apply(&broker, file("id").replace("where", "were"))
        .run()
        .exits_with(2)
        .says("line 5: ")
        .says("did you mean where?");
    assert_eq!(steps(apply(&broker, file("id"))), "create Mine, create customer, create shop");
    assert_eq!(steps(apply(&broker, file("customer"))), "unchanged Mine, change customer, unchanged shop");
    let grants = json!([{"type": "Mine", "where": "customer = claim('sub')"}]);
    assert_eq!(get(&broker, "roles/customer")["subscribe"], grants);

    assert_eq!(steps(apply(&broker, "[subscriptions]").arg("--prune")), "");
    assert_eq!(steps(apply(&broker, "roles.shop.monitor = true").arg("--prune")), "change shop, remove customer");
    let left = json!([{"name": "shop", "advertise": [], "publish": [], "subscribe": [], "monitor": true}]);
    assert_eq!(get(&broker, "roles")["roles"], left);
}

#[test]
fn readers_outside_the_file_that_will_no_longer_fit_a_view_are_named() {
    let broker = shop();
    let view = |column: &str| format!("views.A.query = 'SELECT id, total AS {column} FROM Order'");
    let readers = "views.B.query = 'SELECT n FROM A'
        views.Fits.query = 'SELECT id FROM A'
        subscriptions.q = { type = 'A', filter = 'n > 1' }
        subscriptions.fits = { type = 'A', filter = 'id > 1' }";
    apply(&broker, format!("{}\n{readers}", view("n"))).run().success();
    let plan = apply(&broker, view("m")).arg("--dry-run").run().success().stdout;
    for reader in [r#"view "B""#, r#"subscription "q""#] {
        assert!(plan.contains(&format!("warning: {reader} is not in the file, and will no longer fit it")), "{plan}");
    }
    assert_eq!(plan.matches("warning").count(), 2, "{plan}");
}
