//! The Tidings broker: log, subscriptions and HTTP.
