//! The pages, used with the mouse and the keyboard in headless Chromium.

use tempfile::NamedTempFile;
use tidings_tests::{Browser, tidings};

use super::*;

/// Waits until an element that the selector finds has the text in it.
#[track_caller]
fn see(browser: &mut Browser, selector: &str, text: &str) {
    let (selector, text) = (json!(selector), json!(text));
    browser
        .wait_until(&format!("[...document.querySelectorAll({selector})].some((e) => e.textContent.includes({text}))"));
}

#[track_caller]
fn open(browser: &mut Browser, broker: &Broker, page: &str, text: &str) {
    browser.navigate(&broker.at(&format!("/#/{page}")));
    see(browser, "main", text);
    assert_sound(browser);
}

/// No text has become an element, every field has a label, nothing came from outside, and the page fits its window.
#[track_caller]
fn assert_sound(browser: &mut Browser) {
    let faults = browser.evaluate(
        "[...document.querySelectorAll('main img'),
          ...[...document.querySelectorAll('input:not([type=hidden]), select, textarea')]
            .filter((field) => field.labels.length === 0 && !field.ariaLabel)].map((element) => element.outerHTML)
         .concat(performance.getEntriesByType('resource').map(({name}) => name)
           .filter((name) => !name.startsWith(location.origin + '/')))
         .concat(document.documentElement.scrollWidth > document.documentElement.clientWidth ? ['too wide'] : [])",
    );
    assert_eq!(faults, json!([]), "{}", browser.evaluate("location.hash"));
}

fn log_in(browser: &mut Browser, broker: &Broker, database: &Database) {
    browser.navigate(&broker.at("/#/rules"));
    for (name, value) in login(database).as_object().unwrap() {
        browser.type_into(&format!("[name={name}]"), &value.as_str().map_or(value.to_string(), String::from));
    }
    browser.press("Enter");
    see(browser, "#new-rule", "New rule");
}

fn save(browser: &mut Browser) {
    browser.click("[name=save]");
    see(browser, "#new-rule", "New rule");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_user_creates_a_rule_sees_its_event_and_sends_a_dead_letter_again() {
    let database = shop().await;
    let (broker, mut browser) = (Broker::start_with(&["--database", &database.url()]), Browser::start());
    log_in(&mut browser, &broker, &database);
    browser.click("#new-rule");
    browser.type_into("[name=condition]", &format!("NEW.totl > 100 /* {MARKUP} */"));
    browser.type_into("[name=type]", "BigOrder");
    browser.type_into("[name=source]", &format!(r#"SELECT NEW.id, NEW.note AS "{MARKUP}""#));
    browser.click("summary");
    browser.type_into("[name=name]", MARKUP);
    browser.click("[name=check]");
    see(&mut browser, "#outcome [role=alert]", "Did you mean total?");
    see(&mut browser, "#outcome [role=alert] pre", MARKUP);
    assert_sound(&mut browser);

    browser.type_into("[name=condition]", "NEW.total > 100");
    browser.click("[name=check]");
    see(&mut browser, "#outcome td", MARKUP);
    assert_eq!(browser.texts("#outcome td"), ["id", "integer", MARKUP, "text"]);
    see(&mut browser, "#outcome .code", "condition => 'NEW.total > 100'");
    assert_eq!(database.rows("SELECT name FROM tidings.rules").await, [""; 0]);
    save(&mut browser);
    assert_eq!(database.rows("SELECT name FROM tidings.rules").await, [MARKUP]);
    assert_sound(&mut browser);

    browser.click("td a[href='#/tail/BigOrder']");
    see(&mut browser, ".results [role=status]", "live");
    call(&broker, "PUT", "/v1/subscriptions/mail", json!({"type": "BigOrder", "max_attempts": 1}));
    database.execute(&format!("INSERT INTO orders VALUES (1, 5, 'small'), (2, 500, '{MARKUP}')")).await;
    see(&mut browser, ".results td", MARKUP);
    assert_eq!(browser.texts(".results td code"), ["2", MARKUP]);
    assert_sound(&mut browser);
    open(&mut browser, &broker, "overview", "rule · orders");

    let pull = || call(&broker, "POST", "/v1/subscriptions/mail/pull", json!({"wait": "60s"}))["messages"][0].take();
    let failed = pull();
    call(&broker, "POST", "/v1/subscriptions/mail/nack", json!({"acks": [failed["ack"]], "reason": MARKUP}));
    browser.click(".flow a[href='#/subscriptions/mail']");
    see(&mut browser, "td .wraps", MARKUP);
    assert_sound(&mut browser);
    browser.click("[name=redrive]");
    see(&mut browser, "main", "No dead letters");
    assert_eq!(pull()["event"], failed["event"]);

    let stored = browser.evaluate("JSON.stringify([sessionStorage, localStorage, location.href, document.cookie])");
    assert!(!stored.to_string().contains(database.server().password()));
    assert_eq!(browser.errors(), [""; 0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn editing_changes_only_what_the_user_changed() {
    const STORE: &str = "SELECT (SELECT jsonb_agg(to_jsonb(r) ORDER BY name) FROM tidings.rules r),
        (SELECT jsonb_agg(to_jsonb(n) ORDER BY _id) FROM tidings.rule_notifications n),
        (SELECT jsonb_agg(to_jsonb(t) ORDER BY name) FROM tidings.notification_types t)";
    let (database, broker, mut browser) = (shop().await, Broker::start(), Browser::start());
    let rules = "SELECT tidings.watch('orders', columns => '{total}', old => true);
        SELECT tidings.notify_when(name => 'one', type => 'One', relation => 'orders', enabled => false,
          event => 'AT COMMIT UPDATE (total, note) OR DELETE', source => 'SELECT OLD.id', key => '{id}', priority => 7,
          on_error => 'skip', retracts => true, publishes => 'id > 0', snapshot => 'SELECT id FROM orders',
          action => 'SELECT 1', action_timing => 'after', on_replica => true, active_during => '[2020-01-01,)');
        INSERT INTO tidings.notification_types (name, attributes) VALUES ('A', 'n int'), ('B', 'n int');
        INSERT INTO tidings.rules (name, relation, event, condition) VALUES ('two', 'orders', 'AFTER INSERT', 'total > 1');
        INSERT INTO tidings.rule_notifications VALUES ('two', 'A', 'SELECT 1234'), ('two', 'B', 'SELECT 2')";
    database.execute(rules).await;
    let before = database.rows(STORE).await.concat();
    log_in(&mut browser, &broker, &database);
    for name in ["orders", "one", "A", "two"] {
        browser.click(&format!("[aria-label='Edit {name}']"));
        if name == "two" {
            browser.type_into("[name=source]", "SELECT 5678");
        }
        save(&mut browser);
    }
    assert_eq!(database.rows(STORE).await.concat(), before.replace("SELECT 1234", "SELECT 5678"));

    database.execute("ALTER TABLE orders RENAME total TO amount").await;
    browser.click("[aria-label='Edit two']");
    browser.type_into("[name=condition]", "total > 2");
    browser.click("[name=check]");
    browser.click("#outcome .link");
    save(&mut browser);
    assert_eq!(
        database.rows("SELECT condition LIKE '%amount > %1%' FROM tidings.rules WHERE name = 'two'").await,
        ["t"]
    );

    browser.click("#new-rule");
    browser.click("[name=check]");
    see(&mut browser, "#outcome", "Write the source");
    browser.type_into("[name=source]", "SELECT 1");
    browser.click("[name=check]");
    see(&mut browser, "#outcome", "Name the type");
    browser.type_into("[name=type]", "two");
    browser.click("[name=save]");
    see(&mut browser, "#outcome", "would replace the rule two");
    browser.click(".lead a");
    browser.click("#new-type");
    browser.type_into("[name=name]", "C");
    browser.type_into("[name=attributes]", "n bigint");
    save(&mut browser);
    browser.click("[aria-label='Disable two']");
    see(&mut browser, "[aria-label='Enable two']", "Enable");
    for name in ["one", "C", "A"] {
        browser.click(&format!("[aria-label='Remove {name}']"));
        browser.click("dialog .danger");
        browser.wait_until(&format!(
            "!document.querySelector('[data-key={name}]') || document.querySelector('dialog .note')"
        ));
    }
    see(&mut browser, "dialog", "The database refused");
    assert_eq!(database.rows("SELECT name, enabled FROM tidings.rules ORDER BY 1").await, ["orders|t", "two|f"]);
    assert_eq!(database.rows("SELECT name FROM tidings.notification_types ORDER BY 1").await, ["A", "B", "orders"]);
    assert_eq!(browser.errors(), [""; 0]);
}

#[test]
fn every_page_opens_empty_and_full_and_in_a_narrow_window() {
    let (broker, mut browser) = (Broker::start(), Browser::start());
    for (page, text) in [
        ("", "Nothing flows yet"),
        ("rules", "Log in"),
        ("tail", "no types yet"),
        ("subscriptions", "No subscriptions"),
        ("views", "No views"),
        ("documents", "No documents"),
        ("network", "This broker is alone"),
        ("%zz", "no such page"),
    ] {
        open(&mut browser, &broker, page, text);
    }
    furnish(&broker);
    let narrow = json!({"width": 380, "height": 700, "deviceScaleFactor": 1, "mobile": false});
    browser.call("Emulation.setDeviceMetricsOverride", narrow);
    for (page, text) in [
        ("overview", "subscription · 0 pending"),
        ("tail/Order?from=start", MARKUP),
        ("subscriptions", "Workers"),
        ("subscriptions/mail", "No dead letters"),
        ("views", "FROM Order"),
        ("views/Notes", MARKUP),
        ("documents", "1 true"),
        ("documents/Case", "1 event"),
        ("network/Order", "home of web"),
    ] {
        open(&mut browser, &broker, page, text);
    }
    assert_eq!(browser.errors(), [""; 0]);
}

#[test]
fn the_tail_points_at_a_mistake_and_misses_nothing_over_a_restart() {
    let (mut broker, mut browser) = (Broker::start(), Browser::start());
    furnish(&broker);
    open(&mut browser, &broker, "tail/Order", "Waiting for events");
    browser.type_into("[name=filter]", &format!("note = '{}' OR nota = '{MARKUP}'", "😀".repeat(60)));
    see(&mut browser, ".hint", "did you mean note?");
    assert_eq!(browser.texts("mark"), ["nota"]);
    assert_sound(&mut browser);

    browser.type_into("[name=filter]", "id > 2");
    browser.press("Enter");
    browser.wait_until("location.hash.includes('filter=id')");
    see(&mut browser, ".results [role=status]", "live");
    browser.while_asleep(|| {
        broker.restart();
        call(&broker, "POST", "/v1/types/Order/events?source=web", json!([{"id": 2}, {"id": 3}, {"id": 4}]));
    });
    see(&mut browser, ".results", "2 events");
    assert_eq!(browser.texts(".results td code"), ["4", "3"]);

    // Six tabs that kept their streams would leave the browser no connection for a seventh.
    browser.call("Target.createTarget", json!({"url": "about:blank"}));
    browser.wait_until("document.hidden");
    see(&mut browser, ".results [role=status]", "reconnecting");
    call(&broker, "POST", "/v1/types/Order/events?source=web", json!({"id": 5}));
    browser.call("Page.bringToFront", json!({}));
    see(&mut browser, ".results", "3 events");
    assert_eq!(browser.texts(".results td code"), ["5", "4", "3"]);

    browser.evaluate("document.querySelector('td button').focus()");
    browser.press("Enter");
    see(&mut browser, "dialog", r#""source": "web""#);
    browser.press("Escape");
    browser.wait_until("document.activeElement.matches('td button')");
}

#[test]
fn long_numbers_keep_their_digits_and_an_emptied_page_of_letters_gives_way() {
    const LONG: u64 = (1 << 53) + 1;
    let (broker, mut browser) = (Broker::start(), Browser::start());
    let mail = |step: &str, body| call(&broker, "POST", &format!("/v1/subscriptions/mail/{step}"), body);
    call(&broker, "PUT", "/v1/types/Note", json!({"attributes": [{"name": "body", "type": "jsonb"}]}));
    call(&broker, "PUT", "/v1/subscriptions/mail", json!({"type": "Note", "max_attempts": 1}));
    call(&broker, "POST", "/v1/types/Note/events", json!(vec![json!({"body": {"n": LONG}}); 26]));
    for _ in 0..26 {
        mail("nack", json!({"acks": [mail("pull", json!({"max": 1, "wait": "60s"}))["messages"][0]["ack"]]}));
    }

    open(&mut browser, &broker, "tail/Note?from=start", &LONG.to_string());
    open(&mut browser, &broker, "subscriptions/mail", "Send again");
    see(&mut browser, "td .mono", &LONG.to_string());
    browser.click(".foot button");
    browser.wait_until("document.querySelectorAll('[name=redrive]').length === 1");
    browser.click("[name=redrive]");
    browser.wait_until("document.querySelectorAll('[name=redrive]').length === 25");
    assert_eq!(browser.errors(), [""; 0]);
}

#[test]
fn a_secured_broker_asks_for_a_token_and_shows_what_it_allows() {
    let (mut broker, mut browser, secret) = (Broker::start(), Browser::start(), NamedTempFile::new().unwrap());
    furnish(&broker);
    call(&broker, "POST", "/v1/types/Order/events?source=web", json!({"id": 2, "note": "hidden"}));
    std::fs::write(&secret, format!("{:032x}{:032x}", fastrand::u128(..), fastrand::u128(..))).unwrap();
    let secret = secret.path().to_str().unwrap();
    broker.restart_with(&["--secret-file", secret]);
    let token = |args: &[&str]| tidings(&["token", "--secret-file", secret]).args(args).run().success().stdout;
    let admin = token(&["--admin"]);
    let role = json!({"subscribe": [{"type": "Order", "where": "id = 2", "attributes": ["id"]}]});
    let put = http::put(broker.at("/v1/roles/reader")).header("authorization", &format!("Bearer {}", admin.trim()));
    put.json(&role).send().expect_status(201);
    let sign_in = |browser: &mut Browser, token: &str| {
        browser.type_into("[name=token]", token.trim());
        browser.press("Enter");
    };

    open(&mut browser, &broker, "tail/Order?from=start", "Sign in");
    sign_in(&mut browser, &token(&["--admin", "--expires", "0s"]));
    see(&mut browser, "[role=alert]", "expired");
    sign_in(&mut browser, &token(&["--role", "reader", "--claim", &format!("sub={MARKUP}")]));
    see(&mut browser, ".results [role=status]", "live");
    assert_eq!(browser.texts(".results td code"), ["2"]);
    assert_eq!(browser.texts("#account strong"), [MARKUP]);
    assert_eq!(browser.texts("nav a"), ["Live tail", "Subscriptions", "Network"]);
    browser.type_into("[name=filter]", "note = 'hidden'");
    see(&mut browser, "mark", "note");
    open(&mut browser, &broker, "subscriptions", "No subscriptions");
    open(&mut browser, &broker, "network", "Ask an administrator");
    open(&mut browser, &broker, "overview", "for administrators");

    browser.click("#sign-out");
    assert_eq!(browser.evaluate("sessionStorage.length + localStorage.length"), 0);
    sign_in(&mut browser, &admin);
    see(&mut browser, ".flow", "mail");

    // With another secret, the token that the page has is no longer genuine.
    std::fs::write(secret, format!("{:032x}{:032x}", fastrand::u128(..), fastrand::u128(..))).unwrap();
    broker.restart();
    see(&mut browser, "h1", "Sign in");
    assert!(browser.errors().iter().all(|error| error.contains("Failed to load resource")));
}
