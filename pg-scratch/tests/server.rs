//! A private server's life, from its start to the removal of its files.

use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;

use tidings_pg_scratch::{Builder, Postgres, SUPERUSER};

fn listens(port: u16) -> bool {
    TcpStream::connect(("127.0.0.1", port)).is_ok()
}

fn can_log_in(server: &Postgres, url: &str) -> bool {
    let mut psql = server.client("psql", SUPERUSER, "postgres");
    psql.args(["--no-password", "--command=SELECT", url]).output().unwrap().status.success()
}

#[test]
fn commits_survive_a_kill_and_a_restart_on_the_same_port() {
    let mut server = Builder::new().start().unwrap();
    server.sql("postgres", "CREATE TABLE t AS SELECT 7 AS n").unwrap();

    server.kill();
    assert!(!listens(server.port()));
    server.start().unwrap();
    assert!(server.log_tail().contains("automatic recovery in progress"), "{}", server.log_tail());
    server.restart().unwrap();

    assert!(listens(server.port()));
    assert_eq!(server.sql("postgres", "TABLE t").unwrap(), "7");
}

#[test]
fn other_users_need_the_password() {
    let server = Builder::new().start().unwrap();
    server.create_role("a \"role\"@home").unwrap();
    server.create_database("the/shop", "a \"role\"@home").unwrap();
    let url = server.url("a \"role\"@home", "the/shop");

    assert!(can_log_in(&server, &url));
    assert!(!can_log_in(&server, &url.replace(server.password(), "")));
    assert!(!can_log_in(&server, &url.replace(server.password(), "wrong")));
    assert_eq!(server.socket_folder().metadata().unwrap().permissions().mode() & 0o777, 0o700);
}

#[test]
fn dropping_leaves_no_server_and_no_files() {
    let server = Builder::new().start().unwrap();
    let (folder, pid) = (server.socket_folder().to_owned(), server.pid().unwrap());

    drop(server);

    assert!(!folder.exists());
    assert!(nix::sys::signal::kill(nix::unistd::Pid::from_raw(pid.cast_signed()), None).is_err());
}

#[test]
fn a_bad_setting_is_reported_in_the_servers_words() {
    let error = Builder::new().setting("work_mem", "plenty").start().unwrap_err();
    assert!(error.to_string().contains("invalid value for parameter \"work_mem\""), "{error}");
}
