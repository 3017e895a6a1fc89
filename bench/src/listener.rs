//! A connection that receives PostgreSQL's notifications.

use std::future::poll_fn;

use anyhow::{Context, Result};
use tidings_tests::Database;
use tokio::net::TcpStream;
use tokio_postgres::tls::NoTlsStream;
use tokio_postgres::{AsyncMessage, Client, Config, Connection, NoTls};

/// A trigger function that sends the new row, as JSON, to every [`Listener`].
pub const NOTIFY_FUNCTION: &str = "
    CREATE FUNCTION notify_row() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        PERFORM pg_notify('rows', to_json(NEW)::text);
        RETURN NULL;
    END $$";

/// Its caller drives the connection itself, so that no hop between tasks adds to the baseline's latency.
pub struct Listener {
    _client: Client,
    connection: Connection<TcpStream, NoTlsStream>,
}

impl Listener {
    /// Connects over loopback TCP, as a subscriber does to a broker, and listens.
    pub async fn open(database: &Database) -> Result<Self> {
        let socket = TcpStream::connect(("127.0.0.1", database.server().port())).await?;
        socket.set_nodelay(true)?;
        let (client, mut connection) = database.url().parse::<Config>()?.connect_raw(socket, NoTls).await?;
        tokio::select! {
            listening = client.batch_execute("LISTEN rows") => listening?,
            closed = &mut connection => anyhow::bail!("the listener's connection ended: {closed:?}"),
        }
        Ok(Self { _client: client, connection })
    }

    /// The next row that [`NOTIFY_FUNCTION`] sent.
    pub async fn next<T: serde::de::DeserializeOwned>(&mut self) -> Result<T> {
        loop {
            let message = poll_fn(|context| self.connection.poll_message(context)).await;
            if let AsyncMessage::Notification(sent) = message.context("the listener's connection ended")?? {
                return Ok(serde_json::from_str(sent.payload())?);
            }
        }
    }
}
