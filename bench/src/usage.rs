//! What a process uses, as Linux tells it.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result};

/// Linux reports processor time in hundredths of a second.
const CLOCK_TICK: Duration = Duration::from_millis(10);

/// The processor time that a process has used, with that of its children that have ended.
pub fn processor_time(pid: u32) -> Result<Duration> {
    let stat = read(pid, "stat")?;
    let fields = stat.rsplit_once(") ").context("the process has no statistics")?.1.split(' ');
    Ok(CLOCK_TICK * fields.skip(11).take(4).map(str::parse::<u32>).sum::<Result<u32, _>>()?)
}

/// Its resident memory now, in millions of bytes. The pages of its program count too.
pub fn resident_megabytes(pid: u32) -> Result<f64> {
    Ok(field(pid, "status", "VmRSS:")? * 1024.0 / 1e6)
}

/// The part of that which is not the pages of its program, which processes share and the system can take back.
pub fn own_megabytes(pid: u32) -> Result<f64> {
    Ok(field(pid, "status", "RssAnon:")? * 1024.0 / 1e6)
}

/// The most that has been resident, in millions of bytes.
pub fn peak_megabytes(pid: u32) -> Result<f64> {
    Ok(field(pid, "status", "VmHWM:")? * 1024.0 / 1e6)
}

/// What it has read that was not in the page cache, in millions of bytes.
pub fn fetched_megabytes(pid: u32) -> Result<f64> {
    Ok(field(pid, "io", "read_bytes:")? / 1e6)
}

fn field(pid: u32, file: &str, name: &str) -> Result<f64> {
    let text = read(pid, file)?;
    let value = text.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok());
    value.with_context(|| format!("/proc/{pid}/{file} has no {name}"))
}

fn read(pid: u32, file: &str) -> Result<String> {
    let path = format!("/proc/{pid}/{file}");
    fs::read_to_string(&path).context(path)
}
