//! The Markdown that a run prints.

use std::fs;

use anyhow::Result;
use tidings_tests::{Database, Run, binary, tidings};

pub use crate::markdown::{count, decimal, table};
use crate::{chart::Headline, server};

/// What one benchmark prints, and its ratios for the chart.
pub struct Section {
    pub markdown: String,
    pub headlines: Vec<Headline>,
}

impl From<String> for Section {
    fn from(markdown: String) -> Self {
        Self { markdown, headlines: Vec::new() }
    }
}

/// The hardware and versions, without which a figure means nothing.
pub async fn setting() -> Result<String> {
    let database = Database::private_with(server::settings()).await;
    let cores = std::thread::available_parallelism()?;
    let processor = proc_field("cpuinfo", "model name").unwrap_or_else(|| std::env::consts::ARCH.into());
    let kibibytes = proc_field("meminfo", "MemTotal").and_then(|text| text.strip_suffix(" kB")?.parse::<f64>().ok());
    let memory = kibibytes.map_or("unknown".into(), |kibibytes| format!("{:.0} GiB", kibibytes / 1024.0 / 1024.0));
    let system = Run::program("uname").arg("-sr").run().success().stdout;
    let version = tidings(&["--version"]).run().success().stdout;
    let unoptimised = cfg!(debug_assertions) || binary().parent().is_some_and(|folder| folder.ends_with("debug"));
    let build = if unoptimised { "unoptimised: these figures mean nothing" } else { "release" };
    let rows = [
        ["Processor".into(), format!("{processor}, {cores} cores")],
        ["Memory".into(), memory],
        ["System".into(), system.trim().into()],
        ["PostgreSQL".into(), database.rows("SHOW server_version").await.concat()],
        ["Tidings".into(), format!("{} ({build})", version.trim().trim_start_matches("tidings "))],
    ];
    Ok(table("Setting", "Figures are medians, with the lowest and highest run in brackets.", ["Part", "Value"], rows))
}

fn proc_field(file: &str, name: &str) -> Option<String> {
    let text = fs::read_to_string(format!("/proc/{file}")).ok()?;
    let (_, value) = text.lines().find(|line| line.starts_with(name))?.split_once(':')?;
    Some(value.trim().into())
}
