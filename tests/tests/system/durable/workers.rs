//! The Rust client, and its worker loop.

use std::{
    collections::HashMap,
    convert::Infallible,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
};

use futures_util::{FutureExt, future::join_all};
use tidings_client::{
    Error, Event, Notice, RefusalCode, Span, Start,
    durable::{Backoff, Definition, Ordered, State},
};
use tidings_tests::{eventually, in_time};

use super::*;

async fn drained(durable: &Durable) {
    let is_drained = async || durable.info().await.is_ok_and(|it| it.status.pending == 0 && it.status.pending_exact);
    eventually("nothing is pending", is_drained).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn many_workers_share_the_events_and_keep_each_keys_order() {
    let broker = broker();
    let durable = handle(&broker).await;
    durable.put(Definition::new("Job")).await.unwrap();
    publish(&broker, (0..2000).map(|n| (n % 50, n)));
    let (by_key, workers_seen) = (Mutex::new(HashMap::<_, Vec<_>>::new()), Mutex::new([false; 4]));
    let work = async |worker: usize| {
        let (by_key, workers_seen) = (&by_key, &workers_seen);
        let handler = |event: Event<Job>| async move {
            // No handler ends until every worker has an event, which also shows that none takes more than it can run.
            workers_seen.lock().unwrap()[worker] = true;
            eventually("all have work", async || *workers_seen.lock().unwrap() == [true; 4]).await;
            by_key.lock().unwrap().entry(event.data.k).or_default().push(event.data.n);
            Ok::<_, Infallible>(())
        };
        handle(&broker).await.worker().concurrency(10).run_until(drained(&durable), handler).await.unwrap();
    };
    join_all((0..4).map(work)).await;
    let expected = (0..50).map(|key| (key, (key..2000).step_by(50).collect::<Vec<_>>())).collect();
    assert_eq!(by_key.into_inner().unwrap(), expected);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_handlers_error_and_an_event_that_does_not_fit_become_the_reasons_of_dead_letters() {
    #[derive(Deserialize)]
    struct Small {
        n: u8,
    }

    let broker = broker();
    let (durable, mut definition) = (handle(&broker).await, Definition::new("Job"));
    (definition.max_attempts, definition.backoff) = (2, Backoff::Steps(vec![Span::default()]));
    durable.put(definition).await.unwrap();
    publish(&broker, [(1, 13), (1, 300), (1, 5)]);
    let mut seen = Vec::new();
    let handler = |event: Event<Small>| {
        seen.push(event.data.n);
        std::future::ready(if event.data.n == 13 { Err("unlucky") } else { Ok(()) })
    };
    durable.worker().run_until(drained(&durable), handler).await.unwrap();
    assert_eq!(seen, [13, 13, 5]);
    let letters = durable.dead_letters(None, 10).await.unwrap().letters;
    let [(unlucky, _), (unfit, _)] = &letters[..] else { panic!("{letters:?}") };
    assert_eq!(unlucky.reason, "unlucky");
    assert!(unfit.reason.contains("does not fit") && unfit.reason.contains("300"), "{}", unfit.reason);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_worker_hears_of_a_gap_that_is_skipped() {
    let broker = Broker::start_with(&["--retain", "1s"]);
    advertise(&broker, &[]);
    publish(&broker, [(1, 1)]);
    let read = |from: &str| {
        let request = http::get(broker.at("/v1/types/Job/events")).header("accept", "application/x-ndjson");
        request.query("from", from).query("until", "now").send().expect_status(200)
    };
    let cursor = read("now").next_json()["cursor"].as_str().unwrap().to_owned();
    publish(&broker, [(2, 2)]);
    eventually("the events expire", async || read(&cursor).text().contains("expired")).await;
    Queue::create(&broker, json!({"from": cursor, "on_gap": "skip"}));

    let heard = Arc::new(Mutex::new(Vec::new()));
    let notes = heard.clone();
    let worker = handle(&broker).await.worker().on_notice(move |notice| notes.lock().unwrap().push(notice));
    let stop = eventually("a notice is heard", async || !heard.lock().unwrap().is_empty());
    worker.run_until(stop, async |_: Event<Job>| Ok::<_, Infallible>(())).await.unwrap();
    let heard = heard.lock().unwrap();
    assert!(matches!(&heard[..], [Notice::Gap(gap)] if gap.first == 2), "{heard:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_slow_handler_keeps_its_lease_and_is_waited_for_at_the_end() {
    let broker = broker();
    let queue = Queue::create(&broker, json!({"ack_wait": "2s", "max_attempts": 1}));
    publish(&broker, apart(0..2));
    let (durable, started) = (handle(&broker).await, AtomicUsize::new(0));
    let handler = async |_: Event<Job>| {
        started.fetch_add(1, SeqCst);
        // The other event is taken later and never answered, so once it is dead this one's first lease is over too.
        durable.pull::<Job>(1, LONG).await?;
        eventually("a lease runs out", async || durable.info().await.unwrap().status.dead > 0).await;
        Ok::<_, Error>(())
    };
    let stop = eventually("the handler runs", async || started.load(SeqCst) > 0);
    durable.worker().concurrency(1).run_until(stop, handler).await.unwrap();
    assert_eq!((numbers(&queue.letters()), &queue.info()["pending"]), (vec![1], &json!(0)));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_worker_outlasts_its_broker_and_ends_when_the_subscription_is_deleted() {
    let mut broker = broker();
    let (durable, sum) = (handle(&broker).await, Arc::new(AtomicUsize::new(0)));
    durable.put(Definition::new("Job")).await.unwrap();
    let total = sum.clone();
    let worker = tokio::spawn(durable.worker().run(move |event: Event<Job>| {
        total.fetch_add(event.data.n as usize, SeqCst);
        async { Ok::<_, Infallible>(()) }
    }));
    publish(&broker, [(1, 1)]);
    drained(&durable).await;
    assert!(broker.stop().success());
    broker.restart();
    publish(&broker, [(1, 10)]);
    drained(&durable).await;
    assert_eq!(sum.load(SeqCst), 11);
    durable.delete().await.unwrap();
    let error = in_time("the worker ends", worker).await.unwrap().unwrap_err();
    assert_eq!(error.code(), Some(RefusalCode::NotFound));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_waiting_pull_holds_up_nothing_and_takes_nothing_once_it_is_dropped() {
    let broker = broker();
    let queue = Queue::create(&broker, json!({"ack_wait": "1h"}));
    let durable = handle(&broker).await;
    let mut waiting = durable.pull::<Job>(1, LONG).boxed();
    assert!((&mut waiting).now_or_never().is_none());
    assert_eq!(durable.info().await.unwrap().status.state, State::Active);
    drop(waiting);
    durable.info().await.unwrap();
    publish(&broker, [(1, 7)]);
    assert_eq!(numbers(&queue.take(1)), [7]);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_client_settles_more_events_at_once_than_one_command_may_name() {
    let broker = broker();
    publish(&broker, apart(0..12_000));
    let client = Client::connect(&broker.url()).await.unwrap();
    let (durable, mut definition) = (client.durable("q"), Definition::new("Job"));
    (definition.from, definition.ordered, definition.ack_wait) = (Start::Oldest, Ordered::None, Span::from_secs(3600));
    assert_eq!(durable.put(definition.clone()).await.unwrap().definition, Some(definition));
    let mut all = Vec::new();
    while all.len() < 12_000 {
        all.extend(durable.pull::<Job>(5000, LONG).await.unwrap().acks());
    }
    assert_eq!(durable.extend(&all[..], None).await.unwrap().count, 12_000);
    assert_eq!(durable.ack(&all[1..]).await.unwrap().count, 11_999);
    assert_eq!(client.durables().await.unwrap()[0].status.pending, 1);
}
