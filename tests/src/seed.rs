//! Random choices that a failed test can replay.

const VARIABLE: &str = "TIDINGS_TEST_SEED";

/// A generator seeded from `TIDINGS_TEST_SEED`, else at random. The seed is in the output of a test that fails.
pub fn seeded_rng() -> fastrand::Rng {
    let seed = match std::env::var(VARIABLE) {
        Ok(text) => text.parse().unwrap_or_else(|_| panic!("{VARIABLE} must be a whole number, not {text:?}")),
        Err(_) => fastrand::u64(..),
    };
    eprintln!("to replay the random choices, set {VARIABLE}={seed}");
    fastrand::Rng::with_seed(seed)
}
