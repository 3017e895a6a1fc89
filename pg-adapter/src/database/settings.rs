//! Checks the options and fills in the defaults. What Tidings cannot honour is refused here, before any connection.

use std::{
    fmt,
    net::IpAddr,
    path::{Path, PathBuf},
    time::Duration,
};

use tokio_postgres::{Config, config::ChannelBinding};

use super::{
    options::{self, Options},
    passfile,
    tls::Tls,
};

/// The system's own timeouts are minutes or hours, which would hold up a takeover for as long.
const CONNECT_TIMEOUT_SECONDS: i32 = 10;
const UNACKNOWLEDGED_MILLIS: i32 = 10_000;
const KEEPALIVE_IDLE_SECONDS: i32 = 2;
const KEEPALIVE_INTERVAL_SECONDS: i32 = 1;
const KEEPALIVE_COUNT: i32 = 3;

const UNSUPPORTED: &[&str] = &[
    "oauth_client_id",
    "oauth_client_secret",
    "oauth_issuer",
    "oauth_scope",
    "replication",
    "require_auth",
    "requirepeer",
    "scram_client_key",
    "scram_server_key",
    "sslcrl",
    "sslcrldir",
    "sslkeylogfile",
    "sslpassword",
];

/// All that is needed to connect, but for the contents of files.
pub(crate) struct Settings {
    pub hosts: Vec<Host>,
    pub shuffle: bool,
    pub dbname: String,
    /// What is the same for every host. It has no host or password.
    pub driver: Config,
    pub tls: Tls,
    /// For each address.
    pub timeout: Option<Duration>,
    /// Whether a primary whose transactions are read-only by default is passed over.
    pub read_write: bool,
    /// Whether a server that does not ask for the password is refused.
    pub password_only: bool,
    user: String,
    password: Option<String>,
    passfile: Option<PathBuf>,
}

/// One entry of the lists `host`, `hostaddr` and `port`.
pub(crate) struct Host {
    /// A name, an address or a socket's folder.
    pub name: String,
    pub address: Option<IpAddr>,
    pub port: u16,
}

impl Settings {
    pub(crate) fn new(options: Options) -> Result<Self, String> {
        if let Some(keyword) = UNSUPPORTED.iter().find(|keyword| options.text(keyword).is_some()) {
            return Err(format!("Tidings does not support {}", options::describe(keyword)));
        }
        options.choice("gssencmode", &[("disable", ()), ("prefer", ())])?;
        options.choice("min_protocol_version", &[("3.0", ())])?;
        let targets = [("any", false), ("primary", false), ("prefer-standby", false), ("read-write", true)];

        let user = options.text("user").map(String::from).or_else(|| Some(options::account()?.name));
        let user = user.ok_or("it names no user, and this process's account has no name")?;
        let dbname = options.text("dbname").unwrap_or(&user).to_owned();
        let mut driver = driver(&options)?;
        driver.user(&user).dbname(&dbname);
        let (hosts, tls) = (hosts(&options)?, Tls::new(&options)?);
        if tls.checks_name() && options.text("host").is_none() && options.text("hostaddr").is_some() {
            return Err("sslmode=verify-full needs a host to check the certificate against, beside hostaddr".into());
        }
        Ok(Self {
            hosts,
            shuffle: options.choice("load_balance_hosts", &[("disable", false), ("random", true)])?.unwrap_or(false),
            dbname,
            driver,
            tls,
            timeout: positive(&options, "connect_timeout", CONNECT_TIMEOUT_SECONDS)?.map(seconds),
            read_write: options.choice("target_session_attrs", &targets)?.unwrap_or(false),
            password_only: false,
            user,
            password: options.text("password").map(String::from),
            passfile: options.file("passfile", ".pgpass"),
        })
    }

    /// The file that passwords come from, unless one was given.
    pub(crate) fn passfile(&self) -> Option<&Path> {
        self.passfile.as_deref().filter(|_| self.password.is_none())
    }

    /// The password for a host, or why there is none.
    pub(crate) fn password(&self, host: &Host) -> Result<Vec<u8>, String> {
        if let Some(password) = &self.password {
            return Ok(password.clone().into());
        }
        let name = if host.name == default_folder() { "localhost" } else { &host.name };
        let path = self.passfile.as_ref().ok_or("there is no home folder to hold a .pgpass")?;
        passfile::find(path, [name, &host.port.to_string(), &self.dbname, &self.user])
    }
}

impl Host {
    pub(crate) fn is_socket(&self) -> bool {
        self.address.is_none() && self.name.starts_with('/')
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, port) = (self.name.escape_debug(), self.port);
        if self.name.contains(':') { write!(f, "[{name}]:{port}") } else { write!(f, "{name}:{port}") }
    }
}

fn hosts(options: &Options) -> Result<Vec<Host>, String> {
    let list = |keyword| options.text(keyword).map_or_else(Vec::new, |text| text.split(',').collect());
    let (names, addresses, ports): (Vec<_>, _, _) = (list("host"), list("hostaddr"), list("port"));
    let count = names.len().max(addresses.len()).max(1);
    if ![0, count].contains(&names.len()) || ![0, count].contains(&addresses.len()) {
        return Err("host and hostaddr must list the same number of entries".into());
    }
    if ![0, 1, count].contains(&ports.len()) {
        return Err("port must be one number, or one for each host".into());
    }
    let host = |index: usize| {
        let address = addresses.get(index).copied().filter(|address| !address.is_empty());
        let name = names.get(index).copied().filter(|name| !name.is_empty()).or(address).unwrap_or(default_folder());
        if name.contains('@') && !name.starts_with('/') {
            return Err("a host has an @ in it; sockets in the abstract namespace are not supported".into());
        }
        let port = ports.get(index).or(ports.first()).filter(|port| !port.is_empty()).unwrap_or(&"5432");
        Ok(Host {
            name: name.into(),
            address: address.map(str::parse).transpose().map_err(|_| "hostaddr must be an IP address")?,
            port: port.trim().parse().ok().filter(|port| *port > 0).ok_or("a port must be from 1 to 65535")?,
        })
    };
    (0..count).map(host).collect()
}

/// libpq's folder is fixed when it is built: the first by Linux distributions, and the second by others. Only one is
/// tried, or anyone could collect the password with a socket in `/tmp` while the server is down.
fn default_folder() -> &'static str {
    if Path::new("/var/run/postgresql").is_dir() { "/var/run/postgresql" } else { "/tmp" }
}

fn driver(options: &Options) -> Result<Config, String> {
    let mut config = Config::new();
    let name = options.text("application_name").or(options.text("fallback_application_name"));
    config.application_name(name.unwrap_or("tidings"));
    if let Some(options) = options.text("options") {
        config.options(options);
    }
    let bindings = [
        ("disable", ChannelBinding::Disable),
        ("prefer", ChannelBinding::Prefer),
        ("require", ChannelBinding::Require),
    ];
    config.channel_binding(options.choice("channel_binding", &bindings)?.unwrap_or(ChannelBinding::Prefer));
    config.keepalives(options.number("keepalives")? != Some(0));
    if let Some(idle) = positive(options, "keepalives_idle", KEEPALIVE_IDLE_SECONDS)? {
        config.keepalives_idle(seconds(idle));
    }
    if let Some(interval) = positive(options, "keepalives_interval", KEEPALIVE_INTERVAL_SECONDS)? {
        config.keepalives_interval(seconds(interval));
    }
    if let Some(count) = positive(options, "keepalives_count", KEEPALIVE_COUNT)? {
        config.keepalives_retries(count);
    }
    if let Some(millis) = positive(options, "tcp_user_timeout", UNACKNOWLEDGED_MILLIS)? {
        config.tcp_user_timeout(Duration::from_millis(millis.into()));
    }
    Ok(config)
}

/// Zero or less leaves the matter to the system.
fn positive(options: &Options, keyword: &str, default: i32) -> Result<Option<u32>, String> {
    Ok(u32::try_from(options.number(keyword)?.unwrap_or(default)).ok().filter(|number| *number > 0))
}

fn seconds(count: u32) -> Duration {
    Duration::from_secs(count.into())
}
