//! The probes, and `tidings health`. The journal's tests ask them while RabbitMQ is away.

use std::net::TcpListener;

use tidings_pg_scratch::ReservedPort;
use tidings_tests::Signal;

use super::*;

#[test]
fn health_tells_a_ready_broker_from_a_frozen_one_and_a_dead_one() {
    let mut broker = Broker::start();
    assert_eq!(broker.tidings(&["health", "--timeout", "60s"]).run().success().stdout, "ok\n");
    broker.process().signal(Signal::SIGSTOP);
    broker.tidings(&["health", "--live", "--timeout", "100ms"]).run().exits_with(1).says("no answer came within 100ms");
    broker.kill();
    broker.tidings(&["health"]).run().exits_with(1).says("cannot reach a broker");
    tidings(&["health", "--broker", "ftp://127.0.0.1"]).run().exits_with(1);
}

#[test]
fn a_broker_that_looks_for_the_others_is_alive_and_not_ready() {
    // It accepts connections and never answers, so the broker looks for as long as it may.
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let join = format!("http://{}", silent.local_addr().unwrap());
    // On a busy machine the first probe may come too late.
    eventually_blocking("a probe meets a broker that is starting", || {
        let (port, data) = (ReservedPort::new().unwrap(), TempDir::new().unwrap());
        let address = format!("127.0.0.1:{}", port.number());
        let _broker = tidings(&["broker", "--listen", &address, "--join", &join, "--data"]).arg(data.path()).spawn();
        let probe = |path| http::get(format!("http://{address}{path}")).try_send().map(|response| response.status).ok();
        eventually_blocking("it is alive", || probe("/healthz") == Some(200));
        let first = probe("/readyz");
        eventually_blocking("it is ready", || probe("/readyz") == Some(200));
        first == Some(503)
    });
}
