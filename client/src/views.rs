//! Views, which a broker keeps current, and queries, which last as long as they are read.
//!
//! ```no_run
//! use futures_util::TryStreamExt;
//! use tidings_client::views::{Answer, Definition};
//!
//! # async fn example(client: tidings_client::Client) -> Result<(), tidings_client::Error> {
//! let totals = Definition::new("SELECT site, sum(jobs) AS jobs FROM Machine [LATEST] GROUP BY site");
//! client.put_view("Jobs", totals).await?;
//!
//! let mut answers = client.query(Definition::new("SELECT site FROM Jobs [LATEST] WHERE jobs > 10"), false).await?;
//! while let Some(answer) = answers.try_next().await? {
//!     if let Answer::Row(row) = answer {
//!         println!("{}", row.json);
//!     }
//! }
//! # Ok(())
//! # }
//! ```

use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll},
};

use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream::BoxStream};
pub use tidings_model::view::{Definition, Info, State, Status};
use tidings_model::{
    Effect, Notice, record,
    view::{Command, Reply},
    wire::{self, Request, Response},
};

use crate::{Client, Error};

/// A query's answer. It ends without an error only if it is whole; it does not outlast its connection.
pub struct Answers {
    goes_on: bool,
    items: BoxStream<'static, Result<Answer, Error>>,
}

/// One item of a query's answer.
#[derive(Debug)]
#[non_exhaustive]
pub enum Answer {
    /// A result.
    Row(Row),
    /// It has caught up, a source is unavailable, or it has passed something over.
    Notice(Notice),
    /// So many events have come too late for their windows, since it began.
    Late(u64),
}

/// One result of a query.
#[derive(Debug)]
#[non_exhaustive]
pub struct Row {
    /// An object of the selected columns.
    pub json: String,
    /// Whether the row comes or goes. Only rows of a followed relation go.
    pub effect: Effect,
}

impl Client {
    /// Makes a view, or replaces its definition. Its results are events of the type `name`.
    pub async fn put_view(&self, name: &str, definition: Definition) -> Result<Info, Error> {
        self.ask_view(name, Command::Put(definition.into())).await?.ok_or_else(Error::unexpected)
    }

    /// A view's definition, and how it is doing.
    pub async fn view(&self, name: &str) -> Result<Info, Error> {
        self.ask_view(name, Command::Get).await?.ok_or_else(Error::unexpected)
    }

    /// Removes a view, retracts its answer and withdraws its type.
    pub async fn delete_view(&self, name: &str) -> Result<(), Error> {
        self.ask_view(name, Command::Delete).await.map(drop)
    }

    /// The network's views, by name.
    pub async fn views(&self) -> Result<Vec<Info>, Error> {
        match self.call(Request::Views, Bytes::new()).await? {
            Response::Views(views) => Ok(views),
            _ => Err(Error::unexpected()),
        }
    }

    /// Runs a query, which is in force once this returns. `LATEST` and `BETWEEN` answer once, unless they are followed.
    pub async fn query(&self, definition: Definition, follow: bool) -> Result<Answers, Error> {
        let request = Request::Query { definition: definition.into(), follow };
        let mut exchange = self.connection().await?.send(request, Bytes::new());
        let Response::Querying { goes_on } = exchange.next().await?.message else { return Err(Error::unexpected()) };
        let items = async_stream::try_stream! {
            loop {
                let frame = exchange.next_or_expiry().await?;
                exchange.tell(Request::Credit(wire::credit_cost(&frame.payload)));
                match frame.message {
                    Response::Rows => {
                        for record in record::records(&frame.payload) {
                            let (record, _) = record.map_err(|error| Error::Protocol(error.to_string()))?;
                            let json = String::from_utf8_lossy(record.data).into_owned();
                            yield Answer::Row(Row { json, effect: record.effect });
                        }
                    }
                    Response::Notice(notice) => yield Answer::Notice(notice),
                    Response::Late(count) => yield Answer::Late(count),
                    Response::Done => break,
                    _ => Err(Error::unexpected())?,
                }
            }
        };
        Ok(Answers { goes_on, items: items.boxed() })
    }

    async fn ask_view(&self, name: &str, command: Command) -> Result<Option<Info>, Error> {
        match self.call(Request::View { name: name.into(), command }, Bytes::new()).await? {
            Response::View(Reply::Info(info) | Reply::Created(info)) => Ok(Some(*info)),
            Response::View(Reply::Deleted) => Ok(None),
            _ => Err(Error::unexpected()),
        }
    }
}

impl Answers {
    /// Whether it follows new events, rather than answering once.
    pub fn goes_on(&self) -> bool {
        self.goes_on
    }
}

impl Stream for Answers {
    type Item = Result<Answer, Error>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.items.poll_next_unpin(context)
    }
}

impl fmt::Debug for Answers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Answers").field("goes_on", &self.goes_on).finish_non_exhaustive()
    }
}
