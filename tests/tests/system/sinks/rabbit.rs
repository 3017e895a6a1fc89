//! What RabbitMQ gets, and that nothing counts as delivered unless a queue has it.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::StreamExt;
use lapin::ExchangeKind;
use lapin::message::Delivery;
use lapin::options::{BasicConsumeOptions, QueueDeclareOptions};
use lapin::types::FieldTable;
use serde_json::{Value, json};
use tidings_client::Client;
use tidings_client::durable::{Amqp, Definition, Sink, Webhook};
use tidings_tests::{Rabbit, in_time};

use super::Subject;
use super::endpoint::Endpoint;

/// Takes all that a queue has.
async fn take(rabbit: &Rabbit, queue: &str) -> Vec<Delivery> {
    let (channel, none) = (rabbit.channel().await, FieldTable::default);
    let passive = QueueDeclareOptions { passive: true, ..Default::default() };
    let count = channel.queue_declare(queue.into(), passive, none()).await.unwrap().message_count();
    let options = BasicConsumeOptions { no_ack: true, ..Default::default() };
    let consumer = channel.basic_consume(queue.into(), "".into(), options, none()).await.unwrap();
    in_time("the queue is read", consumer.take(count as usize).map(Result::unwrap).collect()).await
}

async fn bind(rabbit: &Rabbit, exchange: &str, queue: &str, pattern: &str) {
    let (channel, none) = (rabbit.channel().await, FieldTable::default);
    channel.exchange_declare(exchange.into(), ExchangeKind::Topic, Default::default(), none()).await.unwrap();
    channel.queue_bind(queue.into(), exchange.into(), pattern.into(), Default::default(), none()).await.unwrap();
}

fn event(message: &Delivery) -> Value {
    serde_json::from_slice(&message.data).unwrap()
}

fn numbers(messages: &[Delivery]) -> BTreeSet<i64> {
    messages.iter().map(|message| event(message)["data"]["n"].as_i64().unwrap()).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_message_is_persistent_has_the_id_of_its_event_and_is_routed_by_attributes() {
    let (rabbit, name, (_broker, subject)) = (Rabbit::shared(), Rabbit::unique_name("sink"), Subject::start());
    rabbit.declare(&name, "quorum").await;
    bind(rabbit, &name, &name, "#").await;
    subject.put(json!({"amqp": {"url": rabbit.url(), "exchange": name, "routing_key": "{{t}}.{status}.{n}"}}));
    let statuses = [json!("paid"), Value::Null, json!("x".repeat(255)), json!("v1.2 \"ä\"")];
    subject.publish_rows(statuses.iter().enumerate().map(|(n, one)| json!({"k": 1, "n": n, "status": one})).collect());
    subject.drained(1);
    assert_eq!(subject.dead_letters()[0]["reason"], "its routing key has more than 255 bytes");
    let messages = take(rabbit, &name).await;
    let keys: Vec<_> = messages.iter().map(|message| message.routing_key.as_str()).collect();
    assert_eq!(keys, ["{t}.paid.0", "{t}.null.1", "{t}.v1_2 \"ä\".3"]);
    let head = &messages[0].properties;
    assert_eq!(head.message_id().as_ref().unwrap().as_str(), event(&messages[0])["id"]);
    assert_eq!((head.delivery_mode(), head.kind()), (&Some(2), &Some("T".into())));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_queue_gets_xml_once_it_exists() {
    let (rabbit, name, (_broker, subject)) = (Rabbit::shared(), Rabbit::unique_name("sink"), Subject::start());
    subject.put(json!({"amqp": {"url": rabbit.url(), "routing_key": name, "format": "xml"}}));
    subject.publish(0..5);
    subject.paused("NO_ROUTE");
    rabbit.declare(&name, "classic").await;
    subject.drained(0);
    let bodies: BTreeSet<_> = take(rabbit, &name).await.into_iter().map(|message| message.data).collect();
    let document = |n| format!(r#"<hermes><notify type="T"><k>{n}</k><n>{n}</n></notify></hermes>"#).into_bytes();
    assert_eq!(bodies, (0..5).map(document).collect());
}

#[tokio::test(flavor = "multi_thread")]
async fn exactly_the_unroutable_messages_of_a_batch_are_sent_again() {
    let (rabbit, name, (_broker, subject)) = (Rabbit::shared(), Rabbit::unique_name("sink"), Subject::start());
    rabbit.declare(&name, "classic").await;
    bind(rabbit, &name, &name, "known").await;
    subject.put(json!({"amqp": {"url": rabbit.url(), "exchange": name, "routing_key": "{status}"}}));
    let status = |n| if n % 10 == 7 { "unknown" } else { "known" };
    subject.publish_rows((0..900).map(|n| json!({"k": n, "n": n, "status": status(n)})).collect());
    subject.drained(90);
    let messages = take(rabbit, &name).await;
    assert_eq!((messages.len(), numbers(&messages)), (810, (0..900).filter(|n| n % 10 != 7).collect()));

    bind(rabbit, &name, &name, "unknown").await;
    subject.post("/redrive", json!({"all": true}));
    subject.drained(0);
    assert_eq!(numbers(&take(rabbit, &name).await), (7..900).step_by(10).collect());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_wrong_password_and_a_missing_exchange_pause_the_subscription() {
    let (rabbit, name, (mut broker, subject)) = (Rabbit::shared(), Rabbit::unique_name("sink"), Subject::start());
    subject.put(json!({"amqp": {"url": rabbit.url().replace(rabbit.password(), "hunter2"), "exchange": name}}));
    subject.publish(0..100);
    let refused = subject.paused("ACCESS_REFUSED");
    subject.put(json!({"amqp": {"url": rabbit.url(), "exchange": name}}));
    let missing = subject.paused("no exchange");
    let shown = format!("{refused} {missing} {}", broker.process().stderr());
    assert!(!shown.contains("hunter2") && !shown.contains(rabbit.password()), "{shown}");

    rabbit.declare(&name, "classic").await;
    bind(rabbit, &name, &name, "T").await;
    subject.drained(0);
    assert_eq!(numbers(&take(rabbit, &name).await), (0..100).collect());
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_is_lost_when_rabbitmq_falls_silent_or_dies_in_the_middle_of_a_batch() {
    let (mut rabbit, (_broker, subject)) = (Rabbit::start(), Subject::start());
    rabbit.declare("q", "quorum").await;
    let sink = |query| json!({"amqp": {"url": format!("{}/{query}", rabbit.url()), "routing_key": "q"}});
    let (impatient, patient) = (sink("?heartbeat=1&connection_timeout=2000"), sink(""));
    subject.put(impatient);
    subject.publish([0]);
    subject.drained(0);
    rabbit.freeze();
    subject.publish(1..500);
    assert_eq!(subject.paused("RabbitMQ")["pending"], 499);
    rabbit.thaw();
    subject.drained(0);

    subject.put(patient);
    subject.publish([500]);
    subject.drained(0);
    rabbit.wait_until_queue_would_survive("q");
    rabbit.freeze();
    subject.publish(501..2000);
    subject.until("a batch is under way", |info| info["in_flight"] != 0);
    rabbit.kill();
    assert_eq!(subject.paused("RabbitMQ")["pending"], 1499);
    rabbit.restart();
    subject.drained(0);

    let messages = take(&rabbit, "q").await;
    assert_eq!(numbers(&messages), (0..2000).collect());
    let by_id: BTreeMap<_, _> = messages.iter().map(|one| (one.properties.message_id(), &one.data)).collect();
    assert_eq!(by_id.len(), 2000);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "it starts a RabbitMQ of its own"]
async fn a_message_that_is_too_large_for_rabbitmq_holds_up_no_other() {
    let (rabbit, (_broker, subject)) = (Rabbit::start_with("max_message_size = 4096"), Subject::start());
    rabbit.declare("q", "classic").await;
    subject.put(json!({"amqp": {"url": rabbit.url(), "routing_key": "q"}}));
    let status = |n| "x".repeat(if n == 7 { 5000 } else { 1 });
    subject.publish_rows((0..300).map(|n| json!({"k": n, "n": n, "status": status(n)})).collect());
    subject.drained(1);
    assert_eq!(numbers(&take(&rabbit, "q").await), (0..300).filter(|n| *n != 7).collect());
}

#[test]
#[ignore = "it starts a RabbitMQ of its own"]
fn a_blocked_connection_pauses_the_subscription() {
    let (rabbit, (_broker, subject)) = (Rabbit::start_with("disk_free_limit.absolute = 1000000GB"), Subject::start());
    subject.put(json!({"amqp": {"url": rabbit.url(), "routing_key": "q"}}));
    subject.publish(0..100);
    let info = subject.paused("blocks publishers");
    assert_eq!((&info["pending"], &info["dead"]), (&json!(100), &json!(0)));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_rust_client_moves_a_subscription_from_a_webhook_to_a_queue() {
    let ((broker, subject), endpoint, rabbit) = (Subject::start(), Endpoint::start(), Rabbit::shared());
    let queue = Rabbit::unique_name("moved");
    rabbit.declare(&queue, "classic").await;
    let mut amqp = Amqp::new(rabbit.url());
    amqp.routing_key = Some(queue.clone());
    let durable = Client::connect(&broker.url()).await.unwrap().durable("s");
    for (n, sink) in [(1, Sink::Webhook(Webhook::new(endpoint.url()))), (2, Sink::Amqp(amqp))] {
        let mut definition = Definition::new("T");
        definition.sink = Some(sink);
        durable.put(definition).await.unwrap();
        subject.publish([n]);
        subject.drained(0);
    }
    assert_eq!(endpoint.numbers(), [1]);
    assert_eq!(numbers(&take(rabbit, &queue).await), BTreeSet::from([2]));
}
