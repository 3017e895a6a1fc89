//! Random choices that a failed test can replay. The seed is in that test's output.

use fastrand::Rng;

const VARIABLE: &str = "TIDINGS_TEST_SEED";

/// A generator seeded from `TIDINGS_TEST_SEED`, else at random.
pub fn seeded_rng() -> Rng {
    seeded_rng_or(fastrand::u64(..))
}

/// A generator seeded from `TIDINGS_TEST_SEED`, else with `usual`.
pub fn seeded_rng_or(usual: u64) -> Rng {
    let seed = setting(VARIABLE).unwrap_or(usual);
    eprintln!("to replay the random choices, set {VARIABLE}={seed}");
    Rng::with_seed(seed)
}

/// The whole number in an environment variable, if that is set.
pub fn setting(variable: &str) -> Option<u64> {
    let text = std::env::var(variable).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{variable} must be a whole number, not {text:?}")))
}
