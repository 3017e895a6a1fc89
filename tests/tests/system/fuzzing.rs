//! What the fuzz targets assert, on their seeds and without a fuzzer.

use std::{fs, panic, path::Path};

use tidings_fuzz_properties as properties;
use tidings_tests::{Run, seeded_rng_or};

type Target = fn(&[u8]);

const TARGETS: [(&str, Target); 9] = [
    ("cursors", properties::cursors),
    ("definitions", properties::definitions),
    ("events", properties::events),
    ("filters", properties::filters),
    ("frames", properties::frames),
    ("logs", properties::logs),
    ("patterns", properties::patterns),
    ("queries", properties::queries),
    ("recovery", properties::recovery),
];

fn assert_holds(name: &str, target: Target, input: &[u8]) {
    assert!(panic::catch_unwind(|| target(input)).is_ok(), "{name} fails on {}", input.escape_ascii());
}

#[test]
fn every_seed_passes() {
    let seeds = Path::new(env!("CARGO_MANIFEST_DIR")).join("../fuzz/seeds");
    let file = tempfile::NamedTempFile::new().unwrap();
    assert_eq!(fs::read_dir(&seeds).unwrap().count(), TARGETS.len());
    for (name, target) in TARGETS {
        let lines = fs::read_to_string(seeds.join(name).with_extension("txt")).unwrap();
        for seed in lines.lines().filter(|line| !line.starts_with("words ")) {
            let print = Run::program("bash").args(&["-c", r#"printf %b "$1""#, "seed", seed]);
            print.stdout_to(fs::File::create(file.path()).unwrap()).run().success();
            assert_holds(name, target, &fs::read(file.path()).unwrap());
        }
    }
}

#[test]
fn a_log_recovers_from_random_damage() {
    let mut rng = seeded_rng_or(1);
    for _ in 0..5000 {
        let input: Vec<_> = (0..rng.usize(2..36)).map(|_| rng.u8(..)).collect();
        assert_holds("recovery", properties::recovery, &input);
    }
}
