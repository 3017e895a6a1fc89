//! Repeats measurements in an order that favours no contender, and summarises them.

use std::fmt::Display;

use anyhow::{Context, Result};

/// Measures each contender `runs` times, and returns the results contender by contender.
///
/// Each round measures everyone once and starts one further along, so that drift and leftovers fall on all alike.
pub async fn interleave<C: Copy + Display, T, const N: usize>(
    title: &str,
    runs: u32,
    contenders: [C; N],
    mut measure: impl AsyncFnMut(C) -> Result<T>,
) -> Result<[Vec<T>; N]> {
    let mut results = [const { Vec::new() }; N];
    for round in 0..runs as usize {
        for index in (round..round + N).map(|index| index % N) {
            let step = format!("{title}, run {} of {runs}: {}", round + 1, contenders[index]);
            eprintln!("{step}");
            results[index].push(measure(contenders[index]).await.context(step)?);
        }
    }
    Ok(results)
}

/// One or more measurements of one quantity, in rising order.
pub struct Samples(Vec<f64>);

impl Samples {
    /// The middle measurement, or the mean of the two in the middle.
    pub fn median(&self) -> f64 {
        f64::midpoint(self.0[(self.0.len() - 1) / 2], self.0[self.0.len() / 2])
    }

    /// The smallest measurement that `percent` in a hundred do not exceed.
    pub fn percentile(&self, percent: usize) -> f64 {
        self.0[(self.0.len() * percent).div_ceil(100).max(1) - 1]
    }

    /// The median, then the lowest and the highest measurement in brackets.
    pub fn summary(&self, show: impl Fn(f64) -> String) -> String {
        format!("{} ({} to {})", show(self.median()), show(self.percentile(0)), show(self.percentile(100)))
    }

    /// This median as a multiple of the baseline's.
    pub fn against(&self, baseline: &Self) -> String {
        format!("{:.2}×", self.median() / baseline.median())
    }
}

impl FromIterator<f64> for Samples {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Self {
        let mut values = Vec::from_iter(values);
        values.sort_by(f64::total_cmp);
        Self(values)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn medians_and_percentiles_follow_their_definitions() {
        assert_eq!(Samples::from_iter([9.0, 1.0, 2.0]).median(), 2.0);
        assert_eq!(Samples::from_iter([9.0, 1.0, 2.0, 4.0]).median(), 3.0);
        let samples: Samples = (1..=200).rev().map(f64::from).collect();
        assert_eq!([0, 50, 99, 100].map(|percent| samples.percentile(percent)), [1.0, 100.0, 198.0, 200.0]);
    }

    #[tokio::test]
    async fn each_round_starts_with_another_contender() {
        let mut turn = 0;
        let results = interleave("order", 2, ['a', 'b', 'c'], async |_| {
            turn += 1;
            Ok(turn)
        });
        assert_eq!(results.await.unwrap(), [[1, 6], [2, 4], [3, 5]]);
    }
}
