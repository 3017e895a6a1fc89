//! Random moves, edits, batches and crashes, against what plain arithmetic says.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use tidings_model::Effect;
use tidings_test_seed::seeded_rng_or;

use super::*;

const SOURCES: usize = 6;

/// Reads a little of some inputs, and then stores that or crashes. Gives the results that are stored.
fn stumble(running: &mut Running, world: &World, rng: &mut Rng) -> Vec<(Effect, serde_json::Value)> {
    for id in running.ids() {
        running.feed(world, id, rng.usize(..4)).unwrap();
    }
    if rng.u8(..8) == 0 {
        running.restart(world);
        return Vec::new();
    }
    let results = running.step(world).unwrap();
    if rng.u8(..10) == 0 {
        running.dump();
    }
    results
}

#[test]
fn a_source_gives_each_frame_once_from_its_binding_to_its_release() {
    let (rng, mut world) = (&mut seeded_rng_or(7), World::default());
    let mut places: Vec<_> = (0..SOURCES as i32).map(|camera| camera * 8).collect();
    for (number, &x) in places.iter().enumerate() {
        world.describe(&number.to_string(), &camera(x, "jpeg"));
        world.advertise(&number.to_string(), of("Frame"));
    }
    let mut running = start(&world, documented(0));
    // For each bound camera, its next frame.
    let (mut next, mut sent, mut van, mut checked) = (BTreeMap::<usize, usize>::new(), [0; SOURCES], None, 0);
    for round in 1..=1500 {
        let own = rng.usize(..SOURCES);
        match rng.u8(..20) {
            0 => drive(&mut world, "a", *van.insert(rng.i32(0..40))),
            1 => {
                places[own] = rng.i32(0..40);
                world.describe(&own.to_string(), &camera(places[own], "jpeg"));
                running.machine.metadata(world.graph());
            }
            _ => {
                world.publish(&own.to_string(), &of("Frame"), format!(r#"{{"jpeg":"{}","n":0}}"#, sent[own]));
                sent[own] += 1;
            }
        }
        let settles = round % 25 == 0;
        for _ in 0..if settles { 2 } else { rng.u8(..2) } {
            let results = if settles {
                running.ids().into_iter().for_each(|id| running.feed(&world, id, usize::MAX).unwrap());
                running.step(&world).unwrap()
            } else {
                stumble(&mut running, &world, rng)
            };
            let number = |row: &serde_json::Value, name| row[name].as_str().unwrap().parse::<usize>().unwrap();
            for (_, row) in results {
                let expected = next.get_mut(&number(&row, "camera")).expect("the camera is bound");
                assert_eq!(number(&row, "video"), *expected);
                (*expected, checked) = (*expected + 1, checked + 1);
            }
            let bound =
                running.bindings().as_array().unwrap().iter().map(|row| number(row, "camera")).collect::<Vec<_>>();
            next = bound.into_iter().map(|own| (own, *next.get(&own).unwrap_or(&sent[own]))).collect();
        }
        if settles {
            let near = (0..SOURCES).filter(|&own| van.is_some_and(|x| (places[own] - x).abs() < 10));
            assert_eq!(next, near.map(|own| (own, sent[own])).collect());
        }
    }
    assert!(checked > 200, "only {checked} frames were chosen");
}

#[test]
fn a_latest_state_has_the_rows_of_exactly_the_sources_that_are_bound() {
    let (rng, mut world) = (&mut seeded_rng_or(7), World::default());
    let types = [of("Order"), of("Order").subtype("Rush", Vec::new(), Vec::new()).unwrap()];
    let mut running = start(&world, documented(1));
    let (mut north, mut orders, mut answer) = (BTreeSet::new(), BTreeMap::new(), BTreeMap::new());
    for round in 1..=800 {
        // Some names begin with others.
        let source = "d".repeat(rng.usize(1..=SOURCES));
        if rng.u8(..10) == 0 {
            let region = if north.remove(&source) { "south" } else { "north" };
            north.extend((region == "north").then(|| source.clone()));
            world.describe(&source, &format!("<> ns:region \"{region}\" ."));
            running.machine.metadata(world.graph());
        } else {
            let (kind, id, status) = (rng.usize(..2), rng.u8(..4), ["open", "paid", "sent"][rng.usize(..3)]);
            world.publish(&source, &types[kind], format!(r#"{{"id":{id},"status":"{status}"}}"#));
            orders.insert((source, kind, id), status);
        }
        let settles = round % 20 == 0;
        for (effect, row) in if settles { running.settle(&world).unwrap() } else { stumble(&mut running, &world, rng) }
        {
            let status = row["status"].as_str().unwrap().to_owned();
            match effect {
                Effect::Upsert => answer.insert(status, row["orders"].as_u64().unwrap()),
                _ => answer.remove(&status),
            };
        }
        if settles {
            let mut expected = BTreeMap::<String, u64>::new();
            for (_, &status) in orders.iter().filter(|((source, ..), _)| north.contains(source)) {
                *expected.entry(status.into()).or_default() += 1;
            }
            assert_eq!(answer, expected, "in round {round}");
        }
    }
}
