//! RabbitMQ, over AMQP 0-9-1.

mod connect;
mod inbox;
mod stream;

pub(crate) use connect::describe;
pub use connect::{Address, AddressError, ConnectError};
pub use inbox::Inbox;
pub use stream::{Retention, Stream, StreamError};
