//! A private RabbitMQ. All its ports are on loopback, and nothing of it outlives the test process.

use std::fs::{self, File};
use std::io::Write;
use std::net::{Ipv4Addr, TcpStream};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, LazyLock};

use lapin::options::{ConfirmSelectOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{Channel, Connection, ConnectionProperties};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tidings_pg_scratch::ReservedPort;

use crate::{at_length, eventually_blocking, in_time};

/// Debian's scripts on `PATH` change to the system's own user and folders. These do not.
const DEBIAN_BIN: &str = "/usr/lib/rabbitmq/bin";
/// One scheduler that never spins, since tests share few cores.
const ERLANG_FLAGS: &str =
    "+S 1:1 +SDcpu 1:1 +SDio 2 +sbwt none +sbwtdcpu none +sbwtdio none +P 65536 +t 1048576 +zdbbl 32000";

/// One node. Its ports, files and password stay the same through restarts.
pub struct Rabbit {
    // Dropped first, so that nothing writes to the site's folder when that is removed.
    running: Option<Tethered>,
    site: Arc<Site>,
    name: String,
    port: ReservedPort,
    distribution_port: ReservedPort,
    throttled: bool,
}

impl Rabbit {
    /// The server that all tests of this process share. Use it with [`Self::unique_name`].
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Rabbit> = LazyLock::new(Rabbit::start);
        &SHARED
    }

    /// Starts a server for one test, which may kill it. This takes seconds.
    pub fn start() -> Self {
        Self::start_with("")
    }

    /// The same, with further lines for its `rabbitmq.conf`.
    pub fn start_with(settings: &str) -> Self {
        let mut rabbit = Self::stopped(&Site::new(), "rabbit", settings);
        rabbit.restart();
        rabbit
    }

    /// Starts the nodes of a cluster, one after another.
    pub fn cluster(size: usize) -> Vec<Self> {
        let site = Site::new();
        let mut settings = "cluster_formation.peer_discovery_backend = classic_config\n".to_string();
        settings += "cluster_formation.discovery_retry_limit = 1\n";
        for node in 1..=size {
            settings += &format!("cluster_formation.classic_config.nodes.{node} = rabbit{node}@localhost\n");
        }
        let mut nodes: Vec<_> =
            (1..=size).map(|node| Self::stopped(&site, &format!("rabbit{node}"), &settings)).collect();
        nodes.iter_mut().for_each(Self::restart);
        nodes
    }

    /// Starts a server with RabbitMQ's own settings, which use every core.
    pub fn start_unthrottled() -> Self {
        let mut rabbit = Self::stopped(&Site::new(), "rabbit", "");
        rabbit.throttled = false;
        rabbit.restart();
        rabbit
    }

    /// A name for a queue or an exchange that no other test has.
    pub fn unique_name(prefix: &str) -> String {
        static NEXT: AtomicU32 = AtomicU32::new(1);
        format!("{prefix}-{}", NEXT.fetch_add(1, Ordering::Relaxed))
    }

    /// The URL of the default virtual host, password included.
    pub fn url(&self) -> String {
        format!("amqp://tidings:{}@127.0.0.1:{}", self.password(), self.port())
    }

    /// The random password of the user `tidings`.
    pub fn password(&self) -> &str {
        &self.site.password
    }

    /// The AMQP port on 127.0.0.1.
    pub fn port(&self) -> u16 {
        self.port.number()
    }

    /// A channel with publisher confirms, on a connection of its own that closes with it.
    pub async fn channel(&self) -> Channel {
        let url = self.url();
        let connection = in_time("RabbitMQ answers", Connection::connect(&url, ConnectionProperties::default())).await;
        let channel = connection.expect("a connection to RabbitMQ").create_channel().await.expect("a channel");
        channel.confirm_select(ConfirmSelectOptions::default()).await.expect("publisher confirms");
        channel
    }

    /// Declares a durable queue of a kind: `classic`, `quorum` or `stream`.
    pub async fn declare(&self, queue: &str, kind: &str) {
        let mut arguments = FieldTable::default();
        arguments.insert("x-queue-type".into(), AMQPValue::LongString(kind.into()));
        let options = QueueDeclareOptions { durable: true, ..Default::default() };
        self.channel().await.queue_declare(queue.into(), options, arguments).await.expect("a queue");
    }

    /// Waits until the node has saved the name of its streams' coordinator. Killed before that, which takes seconds
    /// from its first stream, it never brings a stream back.
    pub fn wait_until_streams_would_survive(&self) {
        self.wait_until_saved("rabbit_stream_coordinator");
    }

    /// The same for a quorum queue.
    pub fn wait_until_queue_would_survive(&self, queue: &str) {
        self.wait_until_saved(&format!("%2F_{queue}"));
    }

    fn wait_until_saved(&self, name: &str) {
        let node = format!("{}@localhost", self.name);
        let names =
            ["coordination", "quorum"].map(|system| self.path(&format!("data/{node}/{system}/{node}/names.dets")));
        eventually_blocking(&format!("RabbitMQ has saved {name}"), || {
            let mut files = names.iter().filter_map(|names| fs::read(names).ok());
            files.any(|bytes| String::from_utf8_lossy(&bytes).contains(name))
        });
    }

    /// Ends the node with SIGKILL.
    pub fn kill(&mut self) {
        if self.running.take().is_some() {
            eventually_blocking("RabbitMQ has gone", || !listens(self.port()));
        }
    }

    /// Kills the node if it runs, starts it on the same files, and waits until it accepts connections.
    pub fn restart(&mut self) {
        self.kill();
        self.spawn();
        self.wait_until_ready();
    }

    /// Stops the node with SIGSTOP: its connections stay open, and silent.
    pub fn freeze(&mut self) {
        self.signal(Signal::SIGSTOP);
    }

    /// Undoes [`Self::freeze`].
    pub fn thaw(&mut self) {
        self.signal(Signal::SIGCONT);
    }

    /// The node `name@localhost`, with further lines for its `rabbitmq.conf`. Nodes of one site can form a cluster.
    fn stopped(site: &Arc<Site>, name: &str, settings: &str) -> Self {
        let (port, distribution_port) = (reserve_port(), reserve_port());
        let rabbit =
            Self { running: None, site: site.clone(), name: name.into(), port, distribution_port, throttled: true };
        let settings = format!(
            "listeners.tcp.1 = 127.0.0.1:{}\ndefault_user = tidings\ndefault_pass = {}\n{settings}\n",
            rabbit.port(),
            site.password
        );
        fs::create_dir(rabbit.path("")).expect("a folder for RabbitMQ");
        for (file, text) in [("rabbitmq.conf", settings.as_str()), ("env.conf", ""), ("plugins", "[].")] {
            fs::write(rabbit.path(file), text).expect("RabbitMQ's settings");
        }
        rabbit
    }

    fn spawn(&mut self) {
        let bin = std::env::var_os("TIDINGS_RABBITMQ_BIN").map_or(DEBIAN_BIN.into(), PathBuf::from);
        let server = bin.join("rabbitmq-server");
        assert!(server.exists(), "{server:?} is missing: install rabbitmq-server, or set TIDINGS_RABBITMQ_BIN");
        let mut command = self.site.command(&server, &self.path("log"));
        command
            .env("ERL_AFLAGS", "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}")
            .envs(self.throttled.then_some(("RABBITMQ_SERVER_ERL_ARGS", ERLANG_FLAGS)))
            .env("RABBITMQ_NODENAME", format!("{}@localhost", self.name))
            .env("RABBITMQ_DIST_PORT", self.distribution_port.number().to_string())
            .env("RABBITMQ_LOGS", "-");
        for (variable, file) in [
            ("CONFIG_FILE", "rabbitmq.conf"),
            ("CONFIG_FILES", "conf.d"),
            ("ADVANCED_CONFIG_FILE", "advanced.config"),
            ("CONF_ENV_FILE", "env.conf"),
            ("ENABLED_PLUGINS_FILE", "plugins"),
            ("MNESIA_BASE", "data"),
            ("LOG_BASE", "logs"),
            ("PID_FILE", "pid"),
        ] {
            command.env(format!("RABBITMQ_{variable}"), self.path(file));
        }
        self.running = Some(Tethered(command.spawn().expect("RabbitMQ starts")));
    }

    /// RabbitMQ opens its listener last.
    fn wait_until_ready(&mut self) {
        let port = self.port();
        let Tethered(shell) = self.running.as_mut().expect("RabbitMQ was started");
        at_length("RabbitMQ accepts connections", || {
            assert!(matches!(shell.try_wait(), Ok(None)), "RabbitMQ ended while it started");
            listens(port)
        });
    }

    fn signal(&self, signal: Signal) {
        assert!(self.running.is_some(), "RabbitMQ does not run");
        let pid = fs::read_to_string(self.path("pid")).expect("RabbitMQ's pid file");
        kill(Pid::from_raw(pid.trim().parse().expect("a process id")), signal).expect("RabbitMQ takes the signal");
    }

    fn path(&self, file: &str) -> PathBuf {
        self.site.folder.join(&self.name).join(file)
    }
}

impl Drop for Rabbit {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = fs::read_to_string(self.path("log")).unwrap_or_default();
            let lines: Vec<_> = log.lines().collect();
            eprintln!("--- RabbitMQ {} logged:\n{}", self.name, lines[lines.len().saturating_sub(40)..].join("\n"));
        }
    }
}

/// What the nodes of a cluster share: a folder, a password, an Erlang cookie and a port mapper.
struct Site {
    port_mapper: Option<Tethered>,
    _remover: Tethered,
    port_mapper_port: ReservedPort,
    folder: PathBuf,
    password: String,
}

impl Site {
    fn new() -> Arc<Self> {
        let folder = tempfile::Builder::new().prefix("tidings-rabbit-").tempdir().expect("a folder").keep();
        // A server that is being killed may still be writing.
        let mut remover = shell(r#"read -r _; rm -rf -- "$1" || { sleep 1; rm -rf -- "$1"; }"#);
        let _remover = Tethered(remover.arg(&folder).spawn().expect("a shell"));
        let random = || std::iter::repeat_with(fastrand::alphabetic).take(24).collect::<String>();
        let cookie = File::options().write(true).create_new(true).mode(0o400).open(folder.join(".erlang.cookie"));
        cookie.and_then(|mut file| file.write_all(random().as_bytes())).expect("an Erlang cookie");

        let mut site =
            Self { port_mapper: None, _remover, port_mapper_port: reserve_port(), folder, password: random() };
        let port_mapper = site.command(Path::new("epmd"), &site.folder.join("epmd.log")).spawn();
        let Tethered(shell) = site.port_mapper.insert(Tethered(port_mapper.expect("a shell")));
        eventually_blocking("epmd listens", || {
            assert!(matches!(shell.try_wait(), Ok(None)), "epmd does not start: install rabbitmq-server");
            listens(site.port_mapper_port.number())
        });
        Arc::new(site)
    }

    /// Runs a program in a process group of its own, all of which is killed when the program or the shell's input ends.
    fn command(&self, program: &Path, log: &Path) -> Command {
        let log = || File::options().create(true).append(true).open(log).expect("a log file");
        let mut command = shell(r#"{ "$1" </dev/null; kill -s KILL 0; } & read -r _; kill -s KILL 0"#);
        command.arg(program).current_dir(&self.folder).stdout(log()).stderr(log());
        command.env("HOME", &self.folder).env("LC_ALL", "C.UTF-8").env("ERL_CRASH_DUMP_SECONDS", "0");
        command.env("ERL_EPMD_ADDRESS", "127.0.0.1").env("ERL_EPMD_PORT", self.port_mapper_port.number().to_string());
        command
    }
}

/// A shell that cleans up when its input ends: when this is dropped, or this process dies in any way.
struct Tethered(Child);

impl Drop for Tethered {
    fn drop(&mut self) {
        // Waiting closes the input.
        let _ = self.0.wait();
    }
}

fn shell(script: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    command
        .args(["-c", script, "tidings-rabbit"])
        .env_clear()
        .envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
    command
}

fn reserve_port() -> ReservedPort {
    ReservedPort::new().expect("a free port")
}

fn listens(port: u16) -> bool {
    TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok()
}
