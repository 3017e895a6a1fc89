//! Each message is stored once, whichever side dies.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use tidings_tests::seeded_rng;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

use super::*;
use crate::operating::Backup;

#[tokio::test(flavor = "multi_thread")]
async fn a_broker_killed_between_its_append_and_its_acknowledgement_stores_nothing_twice() {
    let rabbit = Rabbit::shared();
    let (queue, mut broker) = (Queue::new(rabbit, "classic").await, broker());
    let muted = Arc::new(AtomicBool::new(false));
    let mut definition = queue.definition();
    let port = relay(rabbit.port(), muted.clone()).await;
    definition["amqp"]["url"] = json!(rabbit.url().replace(&format!(":{}", rabbit.port()), &format!(":{port}")));
    define(&broker, &definition).expect_status(201);
    once(&broker, "it connects", |source| source["state"] == "active");

    muted.store(true, Ordering::SeqCst);
    queue.send("misfit", "", "{oops").await;
    once_received(&broker, 1);
    queue.send_orders(1..=50).await;
    once_received(&broker, 51);
    broker.kill();
    queue.left().await;
    muted.store(false, Ordering::SeqCst);
    broker.restart();

    let source = once_received(&broker, 51);
    assert_eq!(json!([source["duplicates"], source["dead"]]), json!([51, 1]));
    assert_eq!(numbers(&broker), Vec::from_iter(1..=50));
}

#[tokio::test(flavor = "multi_thread")]
async fn every_message_arrives_once_and_in_order_through_kills_under_load() {
    const ROUNDS: u64 = 6;
    const EACH: u64 = 2000;
    let mut rng = seeded_rng();
    let (queue, mut broker) = (Queue::new(Rabbit::shared(), "quorum").await, broker());
    let mut definition = queue.definition();
    definition["amqp"]["prefetch"] = json!(rng.u32(50..500));
    define(&broker, &definition).expect_status(201);
    broker.kill();
    for round in 0..ROUNDS {
        queue.send(&format!("misfit{round}"), "", "{oops").await;
        queue.send_orders(round * EACH..(round + 1) * EACH).await;
        // A consumer that RabbitMQ still takes for alive would be sent messages out of turn.
        queue.left().await;
        broker.restart();
        let target = round * EACH + rng.u64(1..EACH / 2);
        once(&broker, "events are stored", |source| source["last"].as_u64() >= Some(target));
        broker.kill();
    }
    queue.left().await;
    broker.restart();
    queue.send_orders([ROUNDS * EACH]).await;
    let source = once(&broker, "all is stored", |source| source["last"].as_u64() > Some(ROUNDS * EACH));
    assert_eq!(source["dead"], ROUNDS);
    let numbers = numbers(&broker);
    assert_eq!(numbers.iter().zip(0..).find(|(n, place)| **n != *place), None);
    assert_eq!(numbers.len() as u64, ROUNDS * EACH + 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_source_reconnects_after_rabbitmq_freezes_and_after_it_dies() {
    let mut rabbit = Rabbit::start();
    // A quorum queue whose only node is killed seconds after it was declared may never elect a leader again.
    let (mut queue, broker) = (Queue::new(&rabbit, "classic").await, broker());
    let mut definition = queue.definition();
    definition["amqp"]["url"] = json!(rabbit.url() + "/?heartbeat=1");
    define(&broker, &definition).expect_status(201);
    queue.send_orders(0..100).await;
    once_received(&broker, 100);
    rabbit.freeze();
    once(&broker, "the silence is noticed", |source| source["last_error"].is_string());
    rabbit.thaw();
    queue.send_orders(100..200).await;
    once(&broker, "it goes on", |source| source["last"] == 200);

    rabbit.restart();
    rabbit.declare(&queue.name, "classic").await;
    queue.channel = rabbit.channel().await;
    once(&broker, "it connects", |source| source["state"] == "active");
    queue.send_orders(200..300).await;
    once(&broker, "it goes on again", |source| source["last"].as_u64() >= Some(300));
    assert_eq!(numbers(&broker), Vec::from_iter(0..300));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_restored_source_has_its_login_its_ids_and_its_dead_letters() {
    let (queue, mut broker) = (Queue::new(Rabbit::shared(), "classic").await, broker());
    define(&broker, &queue.definition()).expect_status(201);
    queue.send("misfit", "", "{oops").await;
    queue.send_orders(1..=2).await;
    once_received(&broker, 3);
    let (letters, backup) = (dead_letters(&broker, ""), Backup::of(&broker));
    queue.send_orders([3]).await;
    once_received(&broker, 4);
    broker.stop();
    assert_eq!(queue.left().await, 0);

    backup.restore(&mut broker);
    queue.send_orders([2, 4]).await;
    let source = once_received(&broker, 2);
    assert_eq!((numbers(&broker), &source["duplicates"]), (vec![1, 2, 4], &json!(1)));
    assert_eq!(dead_letters(&broker, ""), letters);
}

/// A port that leads to RabbitMQ's. While it is muted, what clients send is dropped.
async fn relay(target: u16, muted: Arc<AtomicBool>) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let (mut from_server, mut to_server) =
                TcpStream::connect(("127.0.0.1", target)).await.unwrap().into_split();
            let ((mut from_client, mut to_client), muted) = (client.into_split(), muted.clone());
            tokio::spawn(async move { tokio::io::copy(&mut from_server, &mut to_client).await });
            tokio::spawn(async move {
                let mut bytes = [0; 4096];
                while let Ok(length @ 1..) = from_client.read(&mut bytes).await {
                    if !muted.load(Ordering::SeqCst) && to_server.write_all(&bytes[..length]).await.is_err() {
                        break;
                    }
                }
            });
        }
    });
    port
}
