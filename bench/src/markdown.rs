//! Tables and numbers, as every benchmark prints them.

/// A heading, a sentence and a table.
pub fn table<const N: usize>(
    title: &str,
    caption: &str,
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let rows: String = rows.into_iter().map(|row| format!("| {} |\n", row.join(" | "))).collect();
    format!("### {title}\n\n{caption}\n\n| {} |\n{}|\n{rows}", header.join(" | "), "|---".repeat(N))
}

/// A whole number with commas between thousands.
pub fn count(value: impl Into<f64>) -> String {
    let mut text = format!("{:.0}", value.into());
    for at in (1..=text.len().saturating_sub(3)).rev().step_by(3) {
        text.insert(at, ',');
    }
    text
}

/// A number with two decimals.
pub fn decimal(value: f64) -> String {
    format!("{value:.2}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thousands_are_separated() {
        assert_eq!([0.0, 999.0, 999.6, 123_456.0, 1e6].map(count), ["0", "999", "1,000", "123,456", "1,000,000"]);
    }
}
