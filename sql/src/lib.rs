//! The SQL that Tidings installs in PostgreSQL.
