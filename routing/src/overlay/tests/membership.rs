//! Joining, dying, coming back, and calls over whole and broken links.

use tidings_model::{BrokerState, RefusalCode};

use super::*;

impl World {
    /// Calls `to`, which answers with the question.
    fn echo(&mut self, from: usize, to: usize) -> Result<(Json, Bytes), Refusal> {
        let ask =
            |overlay: &mut Overlay, now| overlay.call(now, &name(to), "echo", Json::of(&7), "load".into(), SECOND);
        let ticket = self.act(from, ask);
        self.pass(SECOND / 10);
        for output in std::mem::take(&mut self.told[to]) {
            if let Output::Asked { caller, question, payload, .. } = output {
                self.act(to, |overlay, now| overlay.answer(now, caller, Ok((question, payload))));
            }
        }
        self.outcome(from, |output| match output {
            Output::Answered(answered, reply) if *answered == ticket => Some(reply.clone()),
            _ => None,
        })
    }

    fn rings_changed(&self) -> bool {
        self.told.iter().flatten().any(|output| matches!(output, Output::Ring(_)))
    }
}

#[test]
fn a_lone_broker_has_no_deadline_and_sends_nothing() {
    let mut world = World::empty();
    world.start(0, Some(0));
    world.pass(SECOND);
    world.act(0, |overlay, now| {
        let key = Key::new("type", "T");
        overlay.watch(now, key.clone());
        overlay.register(now, key.clone(), Some(Json::of(&1)));
        overlay.lookup(now, key, None);
    });
    assert!(matches!(world.told[0][..], [Output::Registered(_), Output::Found(..)]));
    assert_eq!((world.overlay(0).next_deadline(), world.bytes), (None, 0));
}

#[test]
fn brokers_join_through_any_member_that_starts_at_any_time_despite_loss() {
    let mut world = World::empty();
    world.loss = 0.1;
    for broker in (0..20).rev() {
        let through = world.random.usize(..broker.max(1));
        world.start(broker, Some(through));
        world.pass(SECOND / 10);
    }
    world.until(SECOND * 30, World::agrees);
}

#[test]
fn a_dead_broker_is_out_within_seconds_and_one_that_leaves_at_once() {
    let mut world = World::new(5);
    world.brokers[1] = None;
    world.until(SECOND * 5, World::agrees);
    world.act(2, Overlay::leave);
    world.brokers[2] = None;
    world.pass(SECOND / 10);
    assert!(world.agrees());
    let states: Vec<_> = world.overlay(0).brokers().iter().map(|broker| broker.state).collect();
    assert_eq!(states[..3], [BrokerState::Alive, BrokerState::Down, BrokerState::Left]);
}

#[test]
fn neither_loss_nor_a_cut_link_nor_a_short_pause_takes_a_broker_out() {
    let mut world = World::new(5);
    world.loss = 0.02;
    world.cut(0, 1);
    for _ in 0..10 {
        world.frozen.insert(world.random.usize(..5));
        world.pass(SECOND * 3 / 4);
        world.frozen.clear();
        world.pass(SECOND * 2);
    }
    assert!(!world.rings_changed());
}

#[test]
fn a_broker_comes_back_after_a_freeze_and_after_a_restart_with_nobody_to_join() {
    let mut world = World::new(4);
    world.frozen.insert(0);
    world.until(SECOND * 5, World::agrees);
    world.frozen.clear();
    world.until(SECOND * 2, World::agrees);

    world.brokers[0] = None;
    world.until(SECOND * 5, World::agrees);
    world.start(0, None);
    world.until(SECOND * 2, World::agrees);
}

#[test]
fn a_broker_whose_clock_has_gone_back_still_comes_back() {
    let mut world = World::new(3);
    world.brokers[2] = None;
    world.until(SECOND * 5, World::agrees);
    world.brokers[2] = Some(Overlay::new(Identity::new(name(2), "2", 0), 16, 0));
    world.until(SECOND * 3, World::agrees);
}

#[test]
fn the_sides_of_a_partition_find_each_other_again() {
    for (size, side, seconds) in [(2, 1, 10), (5, 2, 3), (7, 3, 20)] {
        let mut world = World::new(size);
        (0..side).for_each(|a| (side..size).for_each(|b| world.cut(a, b)));
        world.pass(SECOND * seconds);
        assert!(seconds < 10 || world.overlay(0).ring().members().len() == side);
        world.cuts.clear();
        world.pass(SECOND * 8);
        assert!(world.agrees());
        world.told.iter_mut().for_each(Vec::clear);
        world.pass(SECOND * 10);
        assert!(!world.rings_changed());
    }
}

#[test]
fn a_brokers_traffic_at_rest_does_not_grow_with_the_network() {
    let [small, large] = [10, 100].map(|size| {
        let mut world = World::empty();
        (0..size).for_each(|broker| world.start(broker, None));
        let all: Vec<_> = (0..size).map(|broker| world.overlay(broker).identity().clone()).collect();
        (0..size).for_each(|broker| world.act(broker, |overlay, now| overlay.introduce(now, all.clone())));
        world.pass(SECOND * 5);
        assert!(world.agrees());
        world.bytes / size
    });
    assert!(small > 0 && large < small * 5 / 4, "{small} and {large} bytes");
}

#[test]
fn a_call_goes_around_cut_links_and_fails_when_there_is_no_way() {
    let mut world = World::new(4);
    let echoed = Ok((Json::of(&7), "load".into()));
    assert_eq!(world.echo(0, 1), echoed);

    // Only b3 still has links to both. Each end has to find that out, and a call is never repeated.
    world.cut(0, 1);
    world.cut(2, 1);
    assert!((0..5).any(|_| world.echo(0, 1) == echoed));
    assert_eq!(world.echo(0, 1), echoed);

    world.cuts.clear();
    world.pass(SECOND * 3);
    assert!(!world.overlay(0).paths.is_cut(&name(1)));

    world.brokers[1] = None;
    let began = world.now;
    assert_eq!(world.echo(0, 1).unwrap_err().code, RefusalCode::Unavailable);
    assert!(world.now < began + SECOND / 2);
    world.loss = 1.0;
    assert_eq!(world.echo(0, 2).unwrap_err().detail, "cannot reach broker b2: it does not answer");
}
