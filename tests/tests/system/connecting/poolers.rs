//! Commands behind a real PgBouncer.

use std::{fs, net::TcpStream, os::unix::fs::PermissionsExt, path::Path};

use tempfile::TempDir;
use tidings_pg_scratch::ReservedPort;
use tidings_tests::{Adapter, Broker, Database, Process, Run, connect, eventually_blocking, rows, tidings};

use super::assert_drains;

struct Pooler {
    url: String,
    _parts: (Process, TempDir, ReservedPort),
}

impl Pooler {
    fn start(database: &Database, settings: &str) -> Self {
        let (folder, port) = (TempDir::new().unwrap(), ReservedPort::new().unwrap());
        let (server, listen, user) = (database.server(), port.number(), database.owner());
        let target = format!("dbname={} user={user} password={}", database.name(), server.password());
        let config = format!(
            "[databases]\npool = host=127.0.0.1 port={} {target}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n\
             listen_port = {listen}\nunix_socket_dir =\nauth_type = any\n{settings}\n",
            server.port()
        );
        let path = folder.path().join("pgbouncer.ini");
        fs::write(&path, config).unwrap();
        fs::set_permissions(&folder, fs::Permissions::from_mode(0o755)).unwrap();

        // Debian's folder is on no ordinary user's PATH, and PgBouncer does not run as root.
        let debian = "/usr/sbin/pgbouncer";
        let run = Run::program(if Path::new(debian).exists() { debian } else { "pgbouncer" });
        let run = if nix::unistd::geteuid().is_root() { run.arg("--user=nobody") } else { run };
        let process = run.arg(path).spawn();
        eventually_blocking("PgBouncer listens", || TcpStream::connect(("127.0.0.1", listen)).is_ok());
        Self { url: format!("postgres://{user}@127.0.0.1:{listen}/pool"), _parts: (process, folder, port) }
    }
}

#[tokio::test]
async fn an_adapter_drains_through_a_session_pool_even_of_one() {
    for size in [1, 5] {
        let database = Database::new().await;
        let pooler = Pooler::start(&database, &format!("pool_mode = session\ndefault_pool_size = {size}"));
        assert_drains(&database, &pooler.url).await;
    }
}

#[tokio::test]
async fn a_pool_that_shares_sessions_installs_but_refuses_an_adapter_and_is_left_clean() {
    let broker = Broker::start();
    for mode in
        ["transaction", "transaction\ndefault_pool_size = 1", "transaction\nserver_round_robin = 1", "statement"]
    {
        let database = Database::new().await;
        let pooler = Pooler::start(&database, &format!("pool_mode = {mode}"));
        tidings(&["install", "--database", &pooler.url]).run().success();
        assert_eq!(database.rows("SELECT count(*) FROM tidings._source").await, ["1"]);
        let (one, other) = (connect(&pooler.url).await.unwrap(), connect(&pooler.url).await.unwrap());
        if mode.contains("round_robin") {
            // Two transactions at once give the pool two processes to alternate between.
            for (client, statement) in [(&one, "BEGIN"), (&other, "BEGIN"), (&one, "END"), (&other, "END")] {
                rows(client, statement).await;
            }
        }

        let mut adapter = Adapter::start_with(&pooler.url, &broker.url(), &[]);
        adapter.process().finish().exits_with(1).says("pool_mode = session");
        let advice = tidings(&["doctor", "--database", &pooler.url]).run().exits_with(1).stdout;
        assert!(advice.starts_with("[pooler]") && advice.contains("[adapter]"), "{mode}: {advice}");
        let left = "SELECT name FROM pg_settings WHERE source = 'session' \
                    AND name NOT IN ('application_name', 'client_encoding') \
                    UNION ALL SELECT name FROM pg_prepared_statements \
                    UNION ALL SELECT mode FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()";
        for client in [&one, &other] {
            assert_eq!(rows(client, left).await, [""; 0], "{mode}");
        }
    }
}

#[tokio::test]
async fn a_role_that_is_allowed_one_connection_is_not_taken_for_a_pooler() {
    let database = Database::new().await;
    database.psql(&format!("{}\n{}", tidings_sql::install_script(), super::WATCH)).run().success();
    database.server().sql("postgres", &format!("ALTER ROLE {} CONNECTION LIMIT 1", database.owner())).unwrap();
    let broker = Broker::start();
    let _adapter = Adapter::start(&database, &broker);
    super::assert_delivered(&broker);
}
