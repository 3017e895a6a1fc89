//! Random workers and restarts, against what every key should have had.

use std::collections::HashSet;

use tidings_model::{EventRef, EventType, Mark, Tip, record::Record, wire::Range};
use tidings_routing::select::Versions;

use super::*;

const EVENTS: u64 = 300;
const KEYS: u64 = 7;
const INCARNATION: Incarnation = Incarnation(5);

/// A queue, and what its writes would have left in the store.
struct World {
    version: EventType,
    definition: Definition,
    queue: Queue,
    stored: Checkpoint,
    parked: BTreeMap<Ordinal, (Bytes, u32)>,
    dead: HashSet<u64>,
    read: u64,
    now: Instant,
}

/// Every third event does not match.
fn is_selected(sequence: &u64) -> bool {
    !sequence.is_multiple_of(3)
}

fn source() -> SourceName {
    "s".parse().unwrap()
}

impl World {
    fn new() -> Self {
        let mut definition = Definition::new("T");
        definition.max_attempts = 3;
        let mut cursor = Cursor::new("T", Timestamp::EPOCH);
        cursor.advance(&source(), Position { incarnation: INCARNATION, sequence: 0 }, None);
        let (stored, version) = (Checkpoint::at(cursor), EventType::parse("T", "k int", &["k"]).unwrap());
        let (queue, parked, dead) = (Queue::new(stored.clone(), Ordered::Key), BTreeMap::new(), HashSet::new());
        Self { version, definition, queue, stored, parked, dead, read: 0, now: Instant::now() }
    }

    fn read(&mut self, count: u64) {
        let (after, upto, mut records) = (self.read, EVENTS.min(self.read + count), Vec::new());
        for sequence in (after + 1..=upto).filter(is_selected) {
            let (data, version) = (format!(r#"{{"k":{}}}"#, sequence % KEYS), self.version.version());
            let (time, id, data) = (Timestamp::EPOCH, EventId(sequence.into()), data.as_bytes());
            Record { sequence, ..Record::unplaced(version, time, id, data) }.encode(&mut records);
        }
        let tip = Tip { sequence: EVENTS, mark: Mark(0), time: Timestamp::EPOCH };
        let range = Range { source: source(), incarnation: INCARNATION, after, upto, tip };
        let versions = Versions::from([(self.version.version(), self.version.clone())]);
        self.queue.admit(Step::Range(range, records.into()), &versions);
        self.read = upto;
    }

    fn lease(&mut self) -> Option<Ack> {
        let (_, message) = self.queue.lease(Some(self.now + Duration::from_secs(30)))?;
        let (position, check) = message.place();
        Some(Ack { generation: self.stored.generation, position, check, attempt: message.attempts })
    }

    fn settle(&mut self, ack: Ack, verdict: Verdict) -> bool {
        self.queue.settle(ack, &verdict, &self.definition, self.now)
    }

    fn store(&mut self) {
        self.queue.tidy();
        for write in self.queue.take_writes() {
            match write {
                Write::Park(ordinal, _, _, record) => drop(self.parked.insert(ordinal, (record, 0))),
                Write::Attempts(ordinal, attempts, ..) => self.parked.get_mut(&ordinal).unwrap().1 = attempts,
                Write::Unpark(ordinal) => drop(self.parked.remove(&ordinal).unwrap()),
                Write::Bury(letter, _) => assert!(self.dead.insert(letter.position.sequence)),
            }
        }
        self.stored = self.queue.checkpoint().clone();
    }

    fn restart(&mut self) {
        self.queue = Queue::new(self.stored.clone(), Ordered::Key);
        for (ordinal, (record, attempts)) in &self.parked {
            let event = EventRef::new("s", INCARNATION, &self.version, &Record::decode(record).unwrap().0);
            self.queue.restore(*ordinal, (source(), &event, record.len()), (*attempts, None));
        }
        self.read = self.stored.cursor.position("s").unwrap().sequence;
    }
}

#[test]
fn each_key_stays_in_order_and_no_answered_event_returns_through_failures_and_restarts() {
    for seed in 0..40 {
        let (mut rng, mut world) = (fastrand::Rng::with_seed(seed), World::new());
        let (mut working, mut acknowledged) = (Vec::new(), HashSet::new());
        for turn in 0.. {
            let is_over = |sequence: &u64| acknowledged.contains(sequence) || world.dead.contains(sequence);
            let open: Vec<u64> = (1..=EVENTS).filter(is_selected).filter(|sequence| !is_over(sequence)).collect();
            if open.is_empty() {
                break;
            }
            assert!(turn < 20_000, "seed {seed}: {open:?} never came");
            match rng.u8(..100) {
                0 => world.restart(),
                1..5 => {
                    world.now += Duration::from_secs(rng.u64(..20));
                    world.queue.expire(&world.definition, world.now);
                }
                5..20 if world.queue.has_room() => world.read(rng.u64(1..12)),
                5..8 => world.queue.make_room(),
                20..60 => {
                    let Some(ack) = world.lease() else { continue };
                    let first = open.iter().find(|other| *other % KEYS == ack.position.sequence % KEYS);
                    assert_eq!(first, Some(&ack.position.sequence), "seed {seed}");
                    working.push(ack);
                }
                choice @ 60.. if !working.is_empty() => {
                    let ack = working.swap_remove(rng.usize(..working.len()));
                    match choice {
                        60..70 => drop(world.settle(ack, Verdict::Failed { reason: String::new(), delay: None })),
                        70..73 => drop(world.settle(ack, Verdict::Untried)),
                        _ => {
                            assert!(world.settle(ack, Verdict::Done), "seed {seed}");
                            acknowledged.insert(ack.position.sequence);
                        }
                    }
                }
                _ => {}
            }
            world.store();
        }
        world.read(EVENTS);
        world.store();
        let left = (world.queue.len(), world.queue.leased(), world.parked.len(), world.stored.done.len());
        assert_eq!((left, world.stored.cursor.position("s").unwrap().sequence), ((0, 0, 0, 0), EVENTS), "seed {seed}");
    }
}

#[test]
fn a_key_that_is_stuck_holds_back_no_other_however_many_events_it_has() {
    let (mut world, mut acknowledged) = (World::new(), 0);
    while world.read < EVENTS || world.queue.ready() > 0 {
        match world.lease() {
            Some(ack) if ack.position.sequence % KEYS == 1 => {}
            Some(ack) => acknowledged += usize::from(world.settle(ack, Verdict::Done)),
            None if world.queue.has_room() => world.read(5),
            None => world.queue.make_room(),
        }
        world.store();
    }
    assert_eq!(acknowledged, (1..=EVENTS).filter(is_selected).filter(|sequence| sequence % KEYS != 1).count());
}
