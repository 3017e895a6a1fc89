//! TLS between a broker and its clients, with the kinds of certificate that people make with OpenSSL.

use tidings_tests::{Browser, Database};

use super::*;

fn types(files: &Files, broker: &Broker, ca: &str) -> Outcome {
    files.tidings(&format!("types --broker {} --ca ~/{ca}", https(broker))).run()
}

#[test]
fn curl_and_the_commands_publish_and_subscribe() {
    let files = Files::new();
    let mut broker = files.broker(&serving("broker"));
    broker.process().wait_for_stderr("listening on https://");
    let url = https(&broker);
    let command =
        |line: &str| files.tidings(line).env("TIDINGS_BROKER", &url).env("TIDINGS_CA", files.path("root.crt"));
    let curl = |line: &str| Run::program("curl").args(&files.words(&format!("-sSf --cacert ~/root.crt {line}")));

    command("advertise T").arg("n int, note text").run().success();
    let mut subscriber = command("subscribe T").spawn();
    subscriber.wait_for_stderr("subscribed");
    let long = "x".repeat(1 << 20);
    command("publish T").stdin(format!(r#"{{"n": 1, "note": "{long}"}}"#)).run().success();
    curl(&format!(r#"--tls-max 1.2 -H origin:{url} --json {{"n":2}} {url}/v1/types/T/events"#)).run().success();
    assert!(subscriber.next_json()["data"]["note"] == long);
    assert_eq!(subscriber.next_json()["data"]["n"], 2);
    let replay = curl(&format!("{url}/v1/types/T/events?from=start&until=now")).run().success();
    assert!(replay.stdout.contains(&long) && replay.stdout.contains(r#""n":2"#));

    // The system's authorities are those that OpenSSL's variable names.
    let trusting = |file| files.tidings(&format!("types --broker {url}")).env("SSL_CERT_FILE", files.path(file)).run();
    trusting("root.crt").success();
    trusting("own.crt").exits_with(1).says("an authority that this system trusts; name one with --ca");
}

#[test]
fn the_console_signs_in_and_follows_a_type() {
    let (files, mut browser) = (Files::new(), Browser::start());
    let broker = files.broker(&format!("{} --secret-file ~/secret", serving("broker")));
    let (url, token) = (https(&broker), files.token("token", "1h"));
    let command = |line: &str| files.tidings(&format!("{line} --broker {url} --ca ~/root.crt --token-file ~/token"));
    command("advertise T").arg("n int").run().success();

    browser.call("Security.setIgnoreCertificateErrors", serde_json::json!({"ignore": true}));
    browser.navigate(&format!("{url}/#/tail/T"));
    browser.type_into("[name=token]", &token);
    browser.press("Enter");
    browser.wait_until("document.querySelector('.results [role=status]')?.textContent === 'live'");
    command("publish T").stdin(r#"{"n": 7}"#).run().success();
    browser.wait_until("document.querySelector('.results td code')?.textContent === '7'");
    // Unlike the rest, this request has an `Origin`.
    browser.type_into("[name=filter]", "n > 1");
    browser.wait_until("document.querySelector('.hint').textContent.includes('fits T')");
}

#[test]
fn a_client_says_why_it_does_not_believe_a_broker() {
    let files = Files::new();
    let (secure, plain) = (files.broker(&serving("elsewhere")), Broker::start());
    types(&files, &secure, "root.crt").exits_with(1).says("is for another host").says("elsewhere.test");
    types(&files, &secure, "stranger.crt").exits_with(1).says("not signed by an authority in");
    types(&files, &secure, "root.key").exits_with(2).says("root.key holds no PEM certificate");
    types(&files, &plain, "root.crt").exits_with(1).says("does not speak TLS; try http://");
    secure.tidings(&["types"]).run().exits_with(2).says("begin its URL with https://");
    assert!(http::get(secure.at("/healthz")).send().expect_status(400).text().contains("https://"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_client_refuses_an_expired_certificate_even_if_it_is_the_trusted_one() {
    let (files, broker) = (Files::new(), Broker::start());
    files.shell(
        "printf 'subjectAltName=IP:127.0.0.1\\nbasicConstraints=CA:true' >extensions; cp own.key old.key
         openssl req -new -key old.key -subj /CN=old | openssl x509 -req -days -1 -key old.key -extfile extensions -out old.crt",
    );
    for (name, ca) in [("expired", "root"), ("old", "old")] {
        let url = peers::tls_relay(&files, name, broker.url()).await;
        let refused = files.tidings(&format!("types --broker {url} --ca ~/{ca}.crt")).run();
        refused.exits_with(1).says("its certificate has expired");
    }
}

#[test]
fn a_broker_says_what_is_wrong_with_its_files() {
    let files = Files::new();
    files.shell(
        "openssl pkey -in broker.key -aes128 -passout pass:word -out locked.key
         head -n 4 broker.crt >cut.crt; cat middle.crt chained.crt >reversed.crt",
    );
    for (certificate, key, why) in [
        ("broker.crt", "own.key", "own.key does not belong to the first certificate in"),
        ("reversed.crt", "chained.key", "does not belong to the first certificate"),
        ("expired.crt", "expired.key", "expired.crt expired at 20"),
        ("broker.key", "broker.crt", "broker.key holds no PEM certificate"),
        ("broker.crt", "broker.crt", "broker.crt holds no PEM private key"),
        ("broker.crt", "locked.key", "has a passphrase"),
        ("cut.crt", "broker.key", "damaged or cut short"),
        ("absent.crt", "broker.key", "cannot read"),
    ] {
        let refused = files.refused_broker(&format!("--tls-cert ~/{certificate} --tls-key ~/{key}")).says(why);
        assert!(!refused.stderr.contains(files.read("broker.key").lines().nth(1).unwrap()));
    }
    files.refused_broker("--tls-cert ~/broker.crt").says("--tls-key");
    files.refused_broker("--ca ~/secret").says("holds no PEM certificate");
}

#[test]
fn files_are_read_as_people_save_them() {
    let files = Files::new();
    files.shell(
        "openssl ec -in chained.key -out sec1.key; openssl genrsa -traditional -out rsa.key 2048
         openssl req -x509 -key rsa.key -subj /CN=rsa -addext subjectAltName=IP:127.0.0.1 -out rsa.crt",
    );
    let windows = |name| format!("\u{feff}{}", files.read(name).trim_end().replace('\n', "\r\n"));
    fs::write(files.path("all.pem"), ["chained.crt", "middle.crt", "sec1.key"].map(windows).concat()).unwrap();
    let bundle = format!("\u{feff}# Ours\n{}{}", files.read("own.crt").trim_end(), files.read("root.crt"));
    fs::write(files.path("wide.pem"), bundle.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()).unwrap();

    types(&files, &files.broker("--tls-cert ~/all.pem --tls-key ~/all.pem"), "wide.pem").success();
    let self_signed = files.broker(&serving("rsa"));
    types(&files, &self_signed, "rsa.crt").success();
    types(&files, &self_signed, "wide.pem").exits_with(1).says("not signed by an authority in");
}

#[test]
fn a_renewed_certificate_is_taken_up_once_its_key_is_there() {
    let files = Files::new();
    let mut broker = files.broker(&serving("broker"));
    files.shell("cp own.crt next; mv next broker.crt");
    broker.process().wait_for_stderr("does not belong to the first certificate");
    types(&files, &broker, "root.crt").success();

    files.shell("cp own.key broker.key");
    broker.process().wait_for_stderr("serving the renewed certificate");
    types(&files, &broker, "own.crt").success();
    types(&files, &broker, "root.crt").exits_with(1);
}

#[tokio::test(flavor = "multi_thread")]
async fn adapters_drain_to_a_broker_with_tls_and_a_secret() {
    let (files, inner, outer) = (Files::new(), Database::installed().await, Database::installed().await);
    // The broker is given no authority, so its own adapter could not believe its certificate.
    let broker = files.broker(&format!("{} --secret-file ~/secret --database {}", serving("broker"), inner.url()));
    files.token("token", "1h");
    let at = format!("--broker {} --ca ~/root.crt", https(&broker));
    let adapter = |flags: &str| files.tidings(&format!("adapter --database {} {at} {flags}", outer.url()));
    adapter("").run().exits_with(1).says("token");
    let _adapter = adapter("--token-file ~/token").spawn();

    for (database, table) in [(&inner, "a"), (&outer, "b")] {
        let sql = format!("CREATE TABLE {table} (n int PRIMARY KEY); SELECT tidings.watch('{table}')");
        database.execute(&format!("{sql}; INSERT INTO {table} VALUES (7)")).await;
        let line = format!("subscribe {table} --wait --from start --count 1 {at} --token-file ~/token");
        assert_eq!(files.tidings(&line).run().success().json()["data"]["n"], 7);
    }
}
