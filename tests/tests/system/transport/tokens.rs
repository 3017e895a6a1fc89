//! What clients do with tokens that are refused, or that expire under them.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use futures_util::TryStreamExt;
use serde_json::json;
use tidings_client::{Client, EventType, Options, RefusalCode};
use tidings_tests::in_time;

use super::*;

#[test]
fn a_refused_token_is_a_final_error_and_is_never_shown() {
    let files = Files::new();
    let broker = files.broker("--secret-file ~/secret");
    broker.tidings(&["subscribe", "T", "--wait"]).run().exits_with(1).says("give a token with --token-file");
    for (token, status, why) in [("hunter2", 1, "refuses"), ("Bearer hunter2", 2, "must be one word")] {
        let refused = broker.tidings(&["types"]).env("TIDINGS_TOKEN", token).run().exits_with(status).says(why);
        assert!(!refused.stderr.contains("hunter2"));
    }
    let help = tidings(&["types", "--help"]).env("TIDINGS_TOKEN", "hunter2").run().success().stdout;
    assert!(help.contains("TIDINGS_TOKEN") && !help.contains("hunter2"));

    let types = || broker.tidings(&["types", "--token-file", &files.path("token")]).run();
    fs::write(files.path("token"), "\r\n").unwrap();
    types().exits_with(2).says("is empty");
    fs::write(files.path("token"), format!("\u{feff}{}\r\n", files.token("token", "1h"))).unwrap();
    types().success();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stream_outlasts_its_token_only_if_there_is_a_fresh_one() {
    let files = Files::new();
    let broker = files.broker("--secret-file ~/secret");
    let lasting = files.token("lasting", "1h");
    let admin = Client::connect_with([broker.url()], Options::new().token(lasting.clone())).await.unwrap();
    admin.advertise(EventType::parse("T", "n int", &[]).unwrap()).send().await.unwrap();

    let brief = files.token("renewed", "6s");
    let asked = Arc::new(AtomicUsize::new(0));
    let (counter, tokens) = (asked.clone(), [brief.clone(), lasting]);
    let fresh = move || {
        let token = tokens[counter.fetch_add(1, Ordering::Relaxed).min(1)].clone();
        async { Ok::<_, std::io::Error>(token) }
    };
    let subscribe = async |options| {
        Client::connect_with([broker.url()], options).await.unwrap().subscribe("T").open::<Value>().await.unwrap()
    };
    let mut supplied = subscribe(Options::new().token_from(fresh)).await;
    let mut fixed = subscribe(Options::new().token(brief)).await;
    let mut command = broker.subscribe(&["T", "--token-file", &files.path("renewed")]);
    files.shell("cp lasting renewed");

    admin.publisher("T").publish(&json!({"n": 1})).await.unwrap();
    assert_eq!(in_time("an event arrives", fixed.try_next()).await.unwrap().unwrap().data["n"], 1);
    let ended = in_time("the token expires", fixed.try_next()).await.unwrap_err();
    assert!(ended.code() == Some(RefusalCode::Unauthorized) && ended.to_string().contains("expired"), "{ended}");
    command.wait_for_stderr("has resumed");

    admin.publisher("T").publish(&json!({"n": 2})).await.unwrap();
    for n in [1, 2] {
        assert_eq!(in_time("an event arrives", supplied.try_next()).await.unwrap().unwrap().data["n"], n);
        assert_eq!(command.next_json()["data"]["n"], n);
    }
    assert_eq!(asked.load(Ordering::Relaxed), 2);
}
