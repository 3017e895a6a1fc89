//! For sources that number their own events, as a database's adapter does. Applications do not need this.
//!
//! A claim lives on a connection of its own and does not reconnect: after any error, drop it, claim again, and go on
//! from the broker's head. Since a position names one event, sending again from there is safe.
#![doc(hidden)]

use std::collections::VecDeque;

use bytes::Bytes;
pub use tidings_model::wire::{Begin, Claimed, Head, Holder, Kept, Offer};
use tidings_model::{
    EventType, Mark,
    wire::{self, Request, Response},
};

use crate::{
    Error, Options,
    brokers::Brokers,
    connection::{Connection, Exchange},
};

/// How many appends may await their sync.
const MAX_IN_FLIGHT: usize = 256;
/// How many bytes they may have, unless it is a single append.
const MAX_IN_FLIGHT_BYTES: usize = 4 << 20;

/// Makes claims at one of several brokers: the same each time, until it fails.
pub struct Claimant(Brokers);

/// The sole right to append to one source. Dropping it gives that up.
pub struct Claim {
    connection: Connection,
    claimed: Claimed,
    /// The mark of the last record sent.
    mark: Mark,
    in_flight: VecDeque<(Exchange, usize)>,
    in_flight_bytes: usize,
    acknowledged: u64,
}

impl Claimant {
    /// It connects to nothing yet.
    pub fn new(urls: impl IntoIterator<Item = impl AsRef<str>>, options: Options) -> Result<Self, Error> {
        Brokers::parse(urls, options).map(Self)
    }

    /// Claims `source`. It is refused as [held](crate::RefusalCode::Held) while another holder is alive at any broker.
    pub async fn claim(&self, source: &str) -> Result<Claim, Error> {
        let connection = self.0.dial(wire::CLAIM_LEASE / 3).await?;
        let Response::Claimed(claimed) = connection.call(Request::Claim(source.parse()?), Bytes::new()).await? else {
            return Err(Error::unexpected());
        };
        Ok(Claim {
            connection,
            claimed,
            mark: Mark(0),
            in_flight: VecDeque::new(),
            in_flight_bytes: 0,
            acknowledged: 0,
        })
    }

    /// The address of the broker that has the claim.
    pub fn broker(&self) -> &str {
        self.0.current().address()
    }
}

impl Claim {
    /// What the brokers had of the source when it was claimed.
    pub fn claimed(&self) -> &Claimed {
        &self.claimed
    }

    /// Says where the source goes on. It may be called again after a refusal as [forked](crate::RefusalCode::Forked).
    pub async fn begin(&mut self, begin: Begin) -> Result<(), Error> {
        self.connection.call(Request::Begin(begin), Bytes::new()).await?;
        (self.mark, self.acknowledged) = (begin.after.mark, begin.after.position.sequence);
        Ok(())
    }

    /// Replaces all of the source's offers by `current`. Appends may name those versions, the `retired` ones, and any
    /// that was given before. It holds for the appends that follow.
    pub async fn advertise(&self, current: Vec<Offer>, retired: Vec<EventType>) -> Result<(), Error> {
        self.connection.call(Request::Offers { current, retired }, Bytes::new()).await.map(drop)
    }

    /// Sends [records](tidings_model::record) that are numbered on from the last; all have `mark`. It waits
    /// only while too much is unacknowledged.
    pub async fn append(&mut self, mark: Mark, records: Bytes) -> Result<(), Error> {
        while !self.in_flight.is_empty()
            && (self.in_flight.len() >= MAX_IN_FLIGHT || self.in_flight_bytes + records.len() > MAX_IN_FLIGHT_BYTES)
        {
            self.next_acknowledgement().await?;
        }
        let (previous, bytes) = (std::mem::replace(&mut self.mark, mark), records.len());
        self.in_flight.push_back((self.connection.send(Request::Append { previous, mark }, records), bytes));
        self.in_flight_bytes += bytes;
        Ok(())
    }

    /// Waits for the oldest unacknowledged append to be on disk, and gives its last sequence number. With none
    /// unacknowledged it waits until the connection is lost. Cancelling the wait loses nothing.
    pub async fn next_acknowledgement(&mut self) -> Result<u64, Error> {
        let Some((exchange, bytes)) = self.in_flight.front_mut() else {
            self.connection.closed().await;
            return Err(Error::Disconnected);
        };
        let Response::Appended(sequence) = exchange.next().await?.message else { return Err(Error::unexpected()) };
        self.in_flight_bytes -= *bytes;
        self.in_flight.pop_front();
        self.acknowledged = sequence;
        Ok(sequence)
    }

    /// Waits until every append is on disk.
    pub async fn flush(&mut self) -> Result<(), Error> {
        while !self.in_flight.is_empty() {
            self.next_acknowledgement().await?;
        }
        Ok(())
    }

    /// The sequence number up to which acknowledgements have been taken.
    pub fn acknowledged(&self) -> u64 {
        self.acknowledged
    }
}
