//! The SWIM library, with its settings and its timers.
//!
//! A silent member is suspected within about two probe periods, and declared down if it does not object in time.

use std::{
    collections::BTreeMap,
    num::{NonZeroU8, NonZeroUsize},
    time::{Duration, Instant},
};

use bytes::Bytes;
use foca::{
    AccumulatingRuntime, Config, Foca, NoCustomBroadcast, OwnedNotification, PeriodicParams, PostcardCodec, Timer,
};
use rand::{SeedableRng, rngs::Xoshiro256PlusPlus};

use super::{Identity, contacts::MEMORY};

const PROBE_PERIOD: Duration = Duration::from_millis(400);
/// How long a probe waits before other members are asked to try.
const PROBE_WAIT: Duration = Duration::from_millis(150);
/// For up to ten members. It grows with the logarithm of their number, as the time to spread an objection does.
const SUSPICION: Duration = Duration::from_millis(1600);
const GOSSIP_PERIOD: Duration = Duration::from_millis(150);
const GOSSIP_WIDTH: NonZeroUsize = NonZeroUsize::new(3).unwrap();
const PACKET_BYTES: NonZeroUsize = NonZeroUsize::new(8 << 10).unwrap();
/// A tick that is later than this shows that the broker itself was held up.
const STALL: Duration = Duration::from_millis(100);

type Library = Foca<Identity, PostcardCodec, Xoshiro256PlusPlus, NoCustomBroadcast>;
type Runtime = AccumulatingRuntime<Identity>;

pub(super) struct Swim {
    pub(super) foca: Library,
    runtime: Runtime,
    timers: BTreeMap<(Instant, u64), Timer<Identity>>,
    timers_set: u64,
}

impl Swim {
    pub(super) fn new(identity: Identity, seed: u64) -> Self {
        let foca = Foca::new(identity, config(1), Xoshiro256PlusPlus::seed_from_u64(seed), PostcardCodec);
        Self { foca, runtime: Runtime::new(), timers: BTreeMap::new(), timers_set: 0 }
    }

    /// Runs one of the library's operations. Its errors tell of a stale or malformed packet, which counts as lost.
    pub(super) fn run(
        &mut self,
        now: Instant,
        act: impl FnOnce(&mut Library, &mut Runtime) -> Result<(), foca::Error>,
    ) {
        let members = self.foca.num_members();
        let _ = act(&mut self.foca, &mut self.runtime);
        if self.foca.num_members() != members {
            let _ = self.foca.set_config(config(self.foca.num_members() + 1));
        }
        while let Some((after, timer)) = self.runtime.to_schedule() {
            self.timers_set += 1;
            self.timers.insert((now + after, self.timers_set), timer);
        }
    }

    pub(super) fn tick(&mut self, now: Instant) {
        // Answers may be waiting unread, so the time for which this broker stood still counts against nobody.
        if let Some(late) = self.next_deadline().map(|deadline| now - deadline).filter(|late| *late > STALL) {
            let timers = std::mem::take(&mut self.timers).into_iter();
            self.timers = timers.map(|((at, number), timer)| ((at + late + STALL / 4, number), timer)).collect();
            self.run(now, |foca, runtime| foca.gossip(runtime));
        }
        while let Some(due) = self.timers.first_entry().filter(|first| first.key().0 <= now) {
            let timer = due.remove();
            self.run(now, |foca, runtime| foca.handle_timer(timer, runtime));
        }
    }

    pub(super) fn next_deadline(&self) -> Option<Instant> {
        self.timers.first_key_value().map(|((at, _), _)| *at)
    }

    pub(super) fn next_packet(&mut self) -> Option<(Identity, Bytes)> {
        self.runtime.to_send()
    }

    pub(super) fn next_notification(&mut self) -> Option<OwnedNotification<Identity>> {
        self.runtime.to_notify()
    }
}

fn config(members: usize) -> Config {
    let scale = (members as f64).log10().max(1.0);
    Config {
        probe_period: PROBE_PERIOD,
        probe_rtt: PROBE_WAIT,
        num_indirect_probes: GOSSIP_WIDTH,
        max_transmissions: NonZeroU8::new((3.0 + 3.0 * scale) as u8).unwrap_or(NonZeroU8::MAX),
        suspect_to_down_after: SUSPICION.mul_f64(scale),
        remove_down_after: Some(MEMORY),
        max_packet_size: PACKET_BYTES,
        // The exchange of whole lists does the work of these three.
        notify_down_members: false,
        periodic_announce: None,
        periodic_announce_to_down_members: None,
        periodic_gossip: Some(PeriodicParams { frequency: GOSSIP_PERIOD, num_members: GOSSIP_WIDTH }),
    }
}
