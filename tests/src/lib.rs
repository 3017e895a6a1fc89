//! The harness of the whole-system tests: real databases, and real processes of the `tidings` binary.
//!
//! Everything here cleans up when it is dropped, gives up with a panic after [`PATIENCE`] instead of hanging, and prints
//! what its process or server logged when the test fails. Database calls and [`eventually`] are `async`. The rest
//! blocks, so a test that keeps tasks running meanwhile needs `#[tokio::test(flavor = "multi_thread")]`.
//!
//! ```no_run
//! use tidings_tests::{Adapter, Broker, Database};
//!
//! # async fn example() {
//! let database = Database::installed().await;
//! database.execute("CREATE TABLE t (id int PRIMARY KEY); SELECT tidings.watch('t')").await;
//! let broker = Broker::start();
//! let _adapter = Adapter::start(&database, &broker);
//! let mut subscriber = broker.subscribe(&["t", "--wait"]);
//! database.execute("INSERT INTO t VALUES (7)").await;
//! assert_eq!(subscriber.next_json()["data"]["id"], 7);
//! # }
//! ```
//!
//! | Variable | Meaning |
//! |---|---|
//! | `TIDINGS_TEST_BINARY` | The binary under test; by default the one that Cargo built with the same profile |
//! | `TIDINGS_TEST_CHROMIUM` | The browser; by default `chromium` |
//! | `TIDINGS_TEST_SEED` | Replays the random choices of a failed test |
//! | `TIDINGS_TEST_UPGRADE_BIN` | The programs of the PostgreSQL that `pg_upgrade` upgrades to; by default the same |
//! | `TIDINGS_PG_BIN` | The folder of PostgreSQL's programs |
//! | `TIDINGS_RABBITMQ_BIN` | The folder of RabbitMQ's own `rabbitmq-server` script; by default Debian's |

mod adapter;
mod broker;
mod browser;
mod command;
mod database;
pub mod http;
mod links;
mod network;
mod process;
mod rabbit;
mod transcript;
mod wait;

pub use adapter::Adapter;
pub use broker::Broker;
pub use browser::Browser;
pub use command::{Outcome, Run, binary, tidings};
pub use database::{Database, connect, rows};
pub use links::{Cut, Links};
pub use network::Network;
pub use nix::sys::signal::Signal;
pub use process::Process;
pub use rabbit::Rabbit;
pub use tidings_test_seed::{seeded_rng, seeded_rng_or};
pub use transcript::Player;
pub use wait::{PATIENCE, at_length, eventually, eventually_blocking, in_time};
