//! The events that the benchmarks of filters publish, and a broker that knows their type.

use std::time::Duration;

use anyhow::Result;
use serde::Deserialize;
use tidings_client::{Batch, Client, EventType};
use tidings_tests::Broker;

use crate::usage;

pub const TYPE: &str = "Order";
pub const TENANTS: u64 = 100_000;
pub const SYMBOLS: u64 = 5000;
/// Every price is below this.
pub const PRICE_LIMIT: u64 = 100_000;
pub const BATCH_EVENTS: u64 = 1000;

/// As much of an event as tells which it is.
#[derive(Clone, Copy, Deserialize)]
pub struct Order {
    pub id: u64,
}

pub async fn broker() -> Result<(Broker, Client)> {
    let broker = Broker::start_with(&["--name", "home"]);
    let client = Client::connect(&broker.url()).await?;
    let attributes = "id bigint, tenant int, status text, symbol text, price int, qty int";
    client.advertise(EventType::parse(TYPE, attributes, &[])?).send().await?;
    Ok((broker, client))
}

/// Tenants follow one another in no order.
pub fn tenant(id: u64) -> u64 {
    id * 7919 % TENANTS
}

/// The events with these ids. The quantity is never above the price.
pub fn batch(ids: std::ops::Range<u64>) -> Result<Batch> {
    let mut batch = Batch::new();
    for id in ids {
        let (tenant, status) = (tenant(id), ["open", "paid", "sent"][id as usize % 3]);
        let (symbol, price, qty) = (id * 31 % SYMBOLS, 1000 + id * 613 % (PRICE_LIMIT - 1000), id % 1000);
        let json = format!(
            r#"{{"id":{id},"tenant":{tenant},"status":"{status}","symbol":"S{symbol}","price":{price},"qty":{qty}}}"#
        );
        batch.push_json(json.as_bytes(), None)?;
    }
    Ok(batch)
}

/// The processor time that the broker has used.
pub fn processor_time(broker: &mut Broker) -> Result<Duration> {
    usage::processor_time(broker.process().pid())
}
