//! The headline ratios as an SVG chart: bars that leave 1× on a logarithmic scale, to the right where Tidings wins.
//!
//! It paints its own background, light or dark as the reader prefers, so it is legible on any page.

use crate::samples::Samples;

const WIDTH: f64 = 900.0;
/// Where the scale begins and ends.
const PLOT: (f64, f64) = (440.0, 830.0);
const TOP: f64 = 76.0;
const ROW: f64 = 28.0;
const BAR: f64 = 16.0;
const MOST_TICKS: i32 = 8;

const STYLE: &str = "
svg { font: 14px system-ui, sans-serif }
text { fill: #1f2328; dominant-baseline: central } .title { font-size: 17px; font-weight: 600 }
.soft { fill: #59636e } .tick { text-anchor: middle; font-size: 12px }
.page { fill: #fff } .grid { stroke: #d8dee4 } .even { stroke: #59636e } .ahead { fill: #0969da } .behind { fill: #bc4c00 }
@media (prefers-color-scheme: dark) {
  text { fill: #f0f6fc } .soft { fill: #a2abb5 }
  .page { fill: #0d1117 } .grid { stroke: #30363d } .even { stroke: #a2abb5 } .ahead { fill: #4493f8 } .behind { fill: #f0883e }
}";

/// How many times better Tidings is than a peer at something.
pub struct Headline {
    measure: String,
    peer: &'static str,
    ratio: f64,
}

impl Headline {
    /// Where higher is better.
    pub fn of_rates(measure: &str, peer: &'static str, own: &Samples, other: &Samples) -> Self {
        Self { measure: measure.into(), peer, ratio: own.median() / other.median() }
    }

    /// Where lower is better.
    pub fn of_times(measure: &str, peer: &'static str, own: &Samples, other: &Samples) -> Self {
        Self::of_rates(measure, peer, other, own)
    }
}

/// A whole SVG document.
pub fn svg(headlines: &[Headline]) -> String {
    let doublings = || headlines.iter().map(|headline| headline.ratio.log2());
    let (low, high) = (doublings().fold(-1.0, f64::min).floor(), doublings().fold(1.0, f64::max).ceil());
    let x = |doublings: f64| (PLOT.0 + (doublings - low) / (high - low) * (PLOT.1 - PLOT.0)).round();
    let bottom = TOP + ROW * headlines.len() as f64;
    let height = bottom + 36.0;

    let mut parts = vec![
        format!(r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" role="img">"#),
        format!("<title>Tidings against its peers</title>\n<style>{STYLE}\n</style>"),
        format!(r#"<rect class="page" width="{WIDTH}" height="{height}" rx="6"/>"#),
        r#"<text class="title" x="20" y="26">Tidings against its peers</text>"#.into(),
        r#"<text class="soft" x="20" y="50">Its speed as a multiple of the peer's, from medians. Left of 1× the peer wins.</text>"#.into(),
    ];
    let (low, high) = (low as i32, high as i32);
    for tick in (low..=high).filter(|tick| tick % ((high - low) / MOST_TICKS + 1) == 0) {
        let (at, class, times) = (x(tick.into()), if tick == 0 { "even" } else { "grid" }, 1_u64 << tick.abs().min(63));
        let label = if tick < 0 { format!("1/{times}") } else { format!("{times}×") };
        parts.push(format!(r#"<path class="{class}" d="M{at} {TOP}V{bottom}"/>"#));
        parts.push(format!(r#"<text class="soft tick" x="{at}" y="{}">{label}</text>"#, bottom + 14.0));
    }
    for (row, Headline { measure, peer, ratio }) in (0..).zip(headlines) {
        let (y, even, end) = (TOP + ROW * (f64::from(row) + 0.5), x(0.0), x(ratio.log2()));
        let (left, right, class) = (even.min(end), even.max(end), if *ratio < 1.0 { "behind" } else { "ahead" });
        parts.extend([
            format!(r#"<text x="20" y="{y}">{measure} <tspan class="soft">against {peer}</tspan></text>"#),
            format!(
                r#"<rect class="{class}" x="{left}" y="{}" width="{}" height="{BAR}"/>"#,
                y - BAR / 2.0,
                right - left
            ),
            format!(r#"<text x="{}" y="{y}">{ratio:.2}×</text>"#, right + 6.0),
        ]);
    }
    parts.join("\n") + "\n</svg>\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn twice_the_rate_and_twice_the_time_give_equal_bars_on_opposite_sides() {
        let [one, two] = [1.0, 2.0].map(|value| Samples::from_iter([value]));
        let chart = svg(&[Headline::of_rates("a", "b", &two, &one), Headline::of_times("c", "d", &two, &one)]);
        for part in
            [r#""ahead" x="635" y="82" width="195""#, ">2.00×", r#""behind" x="440" y="110" width="195""#, ">0.50×"]
        {
            assert!(chart.contains(part), "{part} is not in {chart}");
        }
    }
}
