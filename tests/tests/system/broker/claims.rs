//! Sources that number their own events, as the broker sees them.

use tidings_client::{
    EventType, Incarnation, Position, RefusalCode, Timestamp,
    claim::{Begin, Claim, Claimant, Head, Offer},
};
use tidings_model::{EventId, Mark, record::Record};
use tidings_tests::eventually;

use super::*;

fn event_type() -> EventType {
    EventType::parse("T", "n int", &[]).unwrap()
}

fn at(incarnation: u64, sequence: u64) -> Position {
    Position { incarnation: Incarnation(incarnation), sequence }
}

fn after(position: Position, mark: u64, parent: Option<Position>) -> Begin {
    let after = Head { position, mark: Mark(mark) };
    Begin { after, sealed: Timestamp::now(), parent, numbered: position.sequence, epoch: 1 }
}

/// Source `db`, begun as incarnation 1 and offering `T`.
async fn begun(broker: &Broker, predicate: Option<&str>) -> (Claimant, Claim) {
    let client = Claimant::new([broker.url()], Default::default()).unwrap();
    let mut claim = client.claim("db").await.unwrap();
    claim.begin(after(at(1, 0), 0, None)).await.unwrap();
    claim
        .advertise(vec![Offer { event_type: event_type(), predicate: predicate.map(Into::into) }], vec![])
        .await
        .unwrap();
    (client, claim)
}

async fn append(claim: &mut Claim, first: u64, mark: u64, events: &[&str]) {
    let (mut records, version) = (Vec::new(), event_type().version());
    for (sequence, data) in (first..).zip(events) {
        Record { sequence, ..Record::unplaced(version, Timestamp::now(), EventId(0), data.as_bytes()) }
            .encode(&mut records);
    }
    claim.append(Mark(mark), records.into()).await.unwrap();
    claim.flush().await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_source_has_one_writer_at_a_time() {
    let broker = Broker::start();
    let (client, mut claim) = begun(&broker, None).await;
    append(&mut claim, 1, 5, &[r#"{"n":1}"#]).await;
    assert_eq!(client.claim("db").await.err().unwrap().code(), Some(RefusalCode::Held));
    problem(http::post(broker.at(EVENTS)).query("source", "db").json(&json!({"n": 2})), 409);
    problem(http::delete(broker.at("/v1/types/T")), 409);

    drop(claim);
    let head = Some(Head { position: at(1, 1), mark: Mark(5) });
    eventually("the source is free", async || client.claim("db").await.is_ok_and(|claim| claim.claimed().head == head))
        .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn another_history_must_fork_and_subscribers_are_told() {
    let broker = Broker::start();
    let (_, mut claim) = begun(&broker, None).await;
    let mut live = ndjson(&broker).send();
    append(&mut claim, 1, 5, &[r#"{"n":1}"#, r#"{"n":2}"#]).await;
    for stale in [after(at(1, 1), 5, None), after(at(1, 2), 6, None)] {
        assert_eq!(claim.begin(stale).await.unwrap_err().code(), Some(RefusalCode::Forked));
    }
    claim.begin(after(at(2, 1), 7, Some(at(1, 1)))).await.unwrap();
    append(&mut claim, 2, 8, &[r#"{"n":20}"#]).await;
    assert_eq!(claim.begin(after(at(1, 2), 5, None)).await.unwrap_err().code(), Some(RefusalCode::Forked));

    let told = std::iter::repeat_with(|| live.next_json());
    let told: Vec<_> = told.filter(|line| line["notice"] != "cursor" && line["notice"] != "ready").take(4).collect();
    assert_eq!(outline(&told), json!([1, 2, "fork", 20]));
    assert_eq!(told[2]["parent"], json!({"incarnation": "0000000000000001", "sequence": 1}));
    assert_eq!(outline(&replay(&broker, "start")), json!([1, 2, "fork", 20, "ready"]));
}

#[tokio::test(flavor = "multi_thread")]
async fn events_that_the_source_no_longer_has_are_a_gap_even_when_live() {
    let broker = Broker::start();
    let (_, mut claim) = begun(&broker, None).await;
    append(&mut claim, 1, 5, &[r#"{"n":1}"#]).await;
    let mut live = ndjson(&broker).send();
    assert_eq!(live.next_json()["notice"], "ready");
    claim.begin(after(at(1, 9), 6, None)).await.unwrap();
    append(&mut claim, 10, 7, &[r#"{"n":10}"#]).await;
    assert_says(&live.next_json()["message"], "events 2 to 9");
    assert_eq!(live.next_line(), None);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_event_that_cannot_be_carried_keeps_its_position_as_an_error() {
    let broker = Broker::start();
    let (_, mut claim) = begun(&broker, Some("n < 10")).await;
    append(&mut claim, 1, 5, &[r#"{"n":1}"#, r#"{"n":10}"#, "{}\n\ndata: forged", "{\"n\":\n4}"]).await;
    let seen = replay(&broker, "start");
    assert_eq!(outline(&seen), json!([1, "error", "error", 4, "ready"]));
    assert_says(&seen[1]["message"], "event 2 of source db");
    assert_says(&seen[1]["message"], "n < 10");
}
