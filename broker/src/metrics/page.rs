//! The answer to one scrape. The library writes it, and escapes the labels.

use std::fmt;

use axum::{
    http::header,
    response::{IntoResponse, Response},
};
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeMetric, prometheus_text},
    metrics::{MetricType, counter::ConstCounter, gauge::ConstGauge},
    registry::Registry,
};

use super::Timings;

type Labels = Vec<(&'static str, String)>;

#[derive(Default)]
pub(crate) struct Page {
    registry: Registry,
    families: Vec<Family>,
}

/// One metric, whose name ends in `_total` if it is a counter.
#[derive(Debug)]
pub(super) struct Family {
    name: &'static str,
    help: &'static str,
    samples: Vec<(Labels, f64)>,
}

impl Page {
    /// Adds a metric that has no labels.
    pub(super) fn one(&mut self, name: &'static str, help: &'static str, value: f64) {
        self.family(name, help).add(&[], value);
    }

    /// The metric of this name, which is added if need be.
    pub(super) fn family(&mut self, name: &'static str, help: &'static str) -> &mut Family {
        let place = self.families.iter().rposition(|family| family.name == name).unwrap_or_else(|| {
            self.families.push(Family { name, help, samples: Vec::new() });
            self.families.len() - 1
        });
        &mut self.families[place]
    }

    pub(super) fn timings(&mut self, name: &'static str, help: &'static str, timings: &Timings) {
        self.registry.register(name, help, timings.0.clone());
    }
}

impl IntoResponse for Page {
    fn into_response(mut self) -> Response {
        self.families.into_iter().for_each(|family| self.registry.register_collector(Box::new(family)));
        let mut text = String::new();
        prometheus_text::encode(&mut text, &self.registry).expect("a string takes any text");
        ([(header::CONTENT_TYPE, prometheus_text::CONTENT_TYPE)], text).into_response()
    }
}

impl Family {
    pub(super) fn add(&mut self, labels: &[(&'static str, &str)], value: f64) {
        self.samples.push((labels.iter().map(|(name, value)| (*name, (*value).to_owned())).collect(), value));
    }

    /// Adds a sample for each state, which is 1 for the `current` one.
    pub(super) fn add_states(&mut self, labels: &[(&'static str, &str)], states: &[&str], current: &str) {
        for state in states {
            self.add(&[labels, &[("state", *state)]].concat(), flag(*state == current));
        }
    }
}

impl Collector for Family {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let counted = self.name.strip_suffix("_total");
        let kind = if counted.is_some() { MetricType::Counter } else { MetricType::Gauge };
        let mut family = encoder.encode_descriptor(counted.unwrap_or(self.name), self.help, None, kind)?;
        for (labels, value) in &self.samples {
            let (counter, gauge) = (ConstCounter::new(*value), ConstGauge::new(*value));
            let sample: &dyn EncodeMetric = if counted.is_some() { &counter } else { &gauge };
            sample.encode(family.encode_family(labels)?)?;
        }
        Ok(())
    }
}

pub(super) fn flag(is_so: bool) -> f64 {
    u8::from(is_so).into()
}
