//! Installs Tidings in PostgreSQL and drains its outbox to a broker.
