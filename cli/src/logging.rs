//! The log on standard error. A record is one line, whatever its text holds.

use std::{
    fmt::{self, Write},
    sync::atomic::{AtomicBool, Ordering},
};

use tracing::{field::Field, level_filters::LevelFilter};
use tracing_subscriber::{
    Layer,
    field::MakeExt,
    filter::Targets,
    fmt::format::{Writer, debug_fn},
    layer::SubscriberExt,
    util::SubscriberInitExt,
};

const SAID: &str = "said";
static IS_JSON: AtomicBool = AtomicBool::new(false);

/// What to log, and how.
#[derive(clap::Args)]
pub struct LogArgs {
    /// How much to log on standard error: off, error, warn, info, debug or trace
    #[arg(long, global = true, value_name = "LEVEL", env = "TIDINGS_LOG", default_value = "info", display_order = 100)]
    log: LevelFilter,
    /// How to write the log
    #[arg(
        long,
        global = true,
        value_name = "FORMAT",
        env = "TIDINGS_LOG_FORMAT",
        default_value = "text",
        display_order = 101
    )]
    log_format: Format,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

impl LogArgs {
    pub fn start(&self) {
        let is_json = self.log_format == Format::Json;
        // What a command says for itself, such as why it failed, is shown at any level.
        let said = if is_json { LevelFilter::INFO } else { LevelFilter::OFF };
        // Libraries' finer records can hold URLs and headers. The AMQP library's do not say whose they are.
        let targets = Targets::new()
            .with_default(self.log.min(LevelFilter::WARN))
            .with_target("tidings", self.log)
            .with_target(SAID, said)
            .with_target("lapin", LevelFilter::OFF);
        let layer = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
        let layer = match is_json {
            true => layer.json().flatten_event(true).with_current_span(false).with_span_list(false).boxed(),
            false => layer.fmt_fields(debug_fn(write_field).delimited(" ")).boxed(),
        };
        tracing_subscriber::registry().with(layer).with(targets).init();
        if is_json {
            IS_JSON.store(true, Ordering::Relaxed);
            std::panic::set_hook(Box::new(|panic| tell_error(panic)));
        }
    }
}

/// Prints a line on standard error. Unlike `eprintln!`, it does not panic when nobody reads it.
pub fn tell(line: impl fmt::Display) {
    if IS_JSON.load(Ordering::Relaxed) {
        return tracing::info!(target: SAID, "{line}");
    }
    let _ = std::io::Write::write_all(&mut std::io::stderr(), format!("{line}\n").as_bytes());
}

/// The same for a failure.
pub fn tell_error(error: impl fmt::Display) {
    match IS_JSON.load(Ordering::Relaxed) {
        true => tracing::error!(target: SAID, "{error}"),
        false => tell(format_args!("error: {error}")),
    }
}

fn write_field(out: &mut Writer<'_>, field: &Field, value: &dyn fmt::Debug) -> fmt::Result {
    if field.name() != "message" {
        write!(out, "{field}=")?;
    }
    format!("{value:?}").chars().try_for_each(|character| match character {
        _ if character.is_control() || matches!(character, '\u{2028}' | '\u{2029}') => {
            write!(out, "{}", character.escape_default())
        }
        _ => Write::write_char(out, character),
    })
}
