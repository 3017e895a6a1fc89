//! A private, disposable PostgreSQL server.
