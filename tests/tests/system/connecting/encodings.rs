//! Databases whose encoding is not UTF-8.

use futures_util::StreamExt;
use serde_json::{Value, json};
use tidings_client::{Client, Error, Notice, Start};
use tidings_tests::{Adapter, Broker, Database, connect, in_time, rows};

#[tokio::test]
async fn names_and_data_arrive_as_utf8_and_what_cannot_is_an_error_in_its_place() {
    let (home, broker) = (Database::new().await, Broker::start());
    // Every byte of LATIN1 has a character.
    for (encoding, word, bad) in [
        ("LATIN1", "größe", None),
        ("WIN1252", "œuvre", Some("81")),
        ("EUC_JP", "在庫", Some("f5a1")),
        ("SQL_ASCII", "café", Some("e9")),
    ] {
        let name = format!("{}_{encoding}", home.name());
        let create =
            format!(r#"CREATE DATABASE "{name}" OWNER {} ENCODING '{encoding}' TEMPLATE template0"#, home.owner());
        home.server().sql("postgres", &create).unwrap();
        let url = home.server().url(home.owner(), &name);
        let mut adapter = Adapter::start_with(&url, &broker.url(), &[]);
        adapter.process().wait_for_stderr("draining source");

        let writer = connect(&url).await.unwrap();
        rows(
            &writer,
            &format!("CREATE TABLE {word} (id int PRIMARY KEY, {word}s text); SELECT tidings.watch('{word}')"),
        )
        .await;
        if let Some(bad) = bad {
            let bad = format!("convert_from('\\x{bad}', '{encoding}')");
            let attributes = format!("'a' || {bad} || ' int'");
            rows(
                &writer,
                &format!("INSERT INTO tidings.notification_types (name, attributes) VALUES ('odd', {attributes})"),
            )
            .await;
            rows(&writer, &format!("INSERT INTO {word} VALUES (1, {bad})")).await;
        }
        rows(&writer, &format!("INSERT INTO {word} VALUES (2, '{word}')")).await;

        let client = Client::connect(&broker.url()).await.unwrap();
        let mut events = client.subscribe(word).from(Start::Oldest).wait(true).open::<Value>().await.unwrap();
        if bad.is_some() {
            match in_time("the error arrives", events.next()).await {
                Some(Err(Error::Stream(Notice::Error { detail, position: Some(position), .. }))) => {
                    assert!(position.sequence == 1 && detail.contains("UTF-8"), "{position:?}: {detail}");
                }
                other => panic!("{encoding} gave {other:?}"),
            }
        }
        let event = in_time("the event arrives", events.next()).await.unwrap().unwrap();
        assert_eq!((&event.data["id"], &event.data[format!("{word}s")]), (&json!(2), &json!(word)), "{encoding}");
    }
}
