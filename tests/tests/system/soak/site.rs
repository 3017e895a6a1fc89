//! Everything that the soak runs, and how it is wired together.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use serde_json::{Value, json};
use tidings_pg_scratch::ReservedPort;
use tidings_tests::{Database, Links, Rabbit, eventually_blocking, http};
use tokio::runtime::Runtime;

use super::checker::Selects;
use super::disk::Disk;
use super::service::{Service, append};
use crate::sinks::endpoint::{Endpoint, answer};

pub const DATABASES: [&str; 2] = ["east", "west"];
/// Each adapter's name, its database, and the broker that it tries first. One of the first two stands by.
pub const ADAPTERS: [(&str, usize, usize); 3] = [("east-1", 0, 1), ("east-2", 0, 0), ("west-1", 1, 2)];
pub const BROKERS: usize = 3;
/// The broker that has a journal.
pub const JOURNALLED: usize = 2;
pub const QUEUE: &str = "entries";

/// A reader's name, its filter, and the same in Rust.
pub type Reader = (&'static str, &'static str, Selects);
pub const STREAMS: [Reader; 2] = [
    ("large", "amount > 600", |row| row.amount > 600),
    ("mixed", "account IN (1, 2, 3, 5, 8) OR note LIKE 'a%'", |row| {
        [1, 2, 3, 5, 8].contains(&row.account) || row.note.starts_with('a')
    }),
];
/// Each belongs to the broker of its place here.
pub const QUEUES: [Reader; BROKERS] = [
    ("rabbit", "amount % 4 = 0", |row| row.amount % 4 == 0),
    ("webhook", "amount < 200", |row| row.amount < 200),
    ("worker", "amount BETWEEN 300 AND 600", |row| (300..=600).contains(&row.amount)),
];

pub struct View {
    pub name: &'static str,
    query: &'static str,
    /// Where its answer is read from.
    pub from: &'static str,
    pub columns: &'static [&'static str],
    pub database: usize,
    pub in_postgres: &'static str,
}

/// Each belongs to the broker of its place here.
pub const VIEWS: [View; BROKERS] = [
    View {
        name: "Totals",
        query: "SELECT account, count(*) AS n, sum(amount) AS total FROM Entry OF 'west' GROUP BY account",
        from: "latest",
        columns: &["account", "n", "total"],
        database: 1,
        in_postgres: "SELECT account, count(*), sum(amount) FROM entries GROUP BY account",
    },
    View {
        name: "Small",
        query: "SELECT id, amount FROM Entry OF 'east' WHERE amount < 300",
        from: "start",
        columns: &["id", "amount"],
        database: 0,
        in_postgres: "SELECT id, amount FROM entries WHERE amount < 300",
    },
    View {
        name: "Regions",
        query: "SELECT region, count(*) AS n, sum(balance) AS total FROM accounts OF 'east' [LATEST] GROUP BY region",
        from: "latest",
        columns: &["region", "n", "total"],
        database: 0,
        in_postgres: "SELECT region, count(*), sum(balance) FROM accounts GROUP BY region",
    },
];

const SCHEMA: &str = "
    CREATE TABLE accounts (id int PRIMARY KEY, region int, balance bigint, version bigint);
    CREATE TABLE entries (id bigserial PRIMARY KEY, batch bigint, account int, version bigint, amount int, note text);
    SELECT tidings.watch('accounts');
    SELECT tidings.notify_when(type => 'Entry', relation => 'entries', event => 'AFTER INSERT', key => '{account}',
        source => 'SELECT NEW.id, NEW.batch, NEW.account, NEW.version, NEW.amount, NEW.note');
    INSERT INTO accounts SELECT n, n % 5, 0, 0 FROM generate_series(0, 59) n";

pub struct Broker {
    pub service: Service,
    pub disk: Disk,
    pub url: String,
    _port: ReservedPort,
}

pub struct Site {
    /// Those of [`STREAMS`], and then the worker.
    pub subscribers: Vec<Service>,
    pub adapters: Vec<Service>,
    pub brokers: Vec<Broker>,
    pub links: Links,
    pub databases: Vec<Mutex<Database>>,
    pub rabbit: Mutex<Rabbit>,
    pub webhook: Endpoint,
    pub runtime: Runtime,
    pub folder: PathBuf,
}

impl Site {
    pub fn start(folder: &Path) -> Self {
        let runtime = Runtime::new().unwrap();
        let (rabbit, databases) = std::thread::scope(|scope| {
            let rabbit = scope.spawn(Rabbit::start);
            let databases = DATABASES.map(|source| runtime.block_on(database(source)));
            (rabbit.join().unwrap(), databases)
        });
        runtime.block_on(rabbit.declare(QUEUE, "classic"));

        let mut links = Links::default();
        let ports = [(); BROKERS].map(|()| ReservedPort::new().unwrap());
        let numbers = ports.each_ref().map(ReservedPort::number);
        let mut proxy = |from: Option<&str>, to: &str, port: u16| {
            let (address, target) = links.proxy(from, to);
            target.set(format!("127.0.0.1:{port}")).unwrap();
            address
        };
        let public: Vec<_> = (0..BROKERS).map(|n| format!("http://{}", proxy(None, &name(n), numbers[n]))).collect();
        let brokers: Vec<_> =
            ports.into_iter().enumerate().map(|(n, port)| broker(folder, n, port, &public, &rabbit)).collect();
        let adapters = ADAPTERS.map(|(adapter, database, first)| {
            let (port, direct) = (databases[database].server().port(), databases[database].url());
            let through = proxy(Some(adapter), DATABASES[database], port).to_string();
            let url = direct.replace(&format!("127.0.0.1:{port}"), &through);
            let homes = in_turn(first).map(|n| format!("http://{}", proxy(Some(adapter), &name(n), numbers[n])));
            // With the short grace, some events are only at an earlier home.
            let grace = ["10m", "10s"][database];
            let args = ["adapter", "--no-install", "--grace", grace, "--database", &url, "--broker", &homes.join(",")];
            Service::new(folder, adapter, &args, |_| false)
        });

        let mut site = Self {
            subscribers: Vec::new(),
            adapters: adapters.into(),
            brokers,
            links,
            databases: databases.map(Mutex::new).into(),
            rabbit: rabbit.into(),
            webhook: Endpoint::start(),
            runtime,
            folder: folder.into(),
        };
        site.brokers.iter().for_each(|broker| broker.service.try_start().unwrap());
        site.wait_until_whole();
        site.adapters.iter().for_each(Service::start);
        site.add_readers();
        site.rabbit.lock().unwrap().wait_until_streams_would_survive();
        site
    }

    pub fn services(&self) -> impl Iterator<Item = &Service> {
        self.brokers.iter().map(|broker| &broker.service).chain(&self.adapters).chain(&self.subscribers)
    }

    /// The brokers' URLs as `--broker` takes them.
    pub fn urls_from(&self, first: usize) -> String {
        in_turn(first).map(|n| self.brokers[n].url.as_str()).join(",")
    }

    /// Lets the webhook accept and record what it is sent.
    pub fn open_webhook(&self) {
        let output = Mutex::new(append(&self.folder.join("webhook.ndjson")));
        self.webhook.answers(move |request| {
            output.lock().unwrap().write_all(&[&request.body[..], b"\n"].concat()).unwrap();
            answer(200)
        });
    }

    /// Waits until every broker is ready, and has the others as alive.
    pub fn wait_until_whole(&self) {
        for Broker { url, service, .. } in &self.brokers {
            eventually_blocking(&format!("{} is ready, and sees the others", service.name), || {
                let network = fetch(&format!("{url}/readyz")).and_then(|_| fetch(&format!("{url}/v1/network")));
                let network: Value = serde_json::from_str(&network.unwrap_or_default()).unwrap_or_default();
                let members = network["brokers"].as_array().into_iter().flatten();
                members.filter(|member| member["state"] == "alive").count() == BROKERS
            });
        }
    }

    fn add_readers(&mut self) {
        let amqp = json!({"amqp": {"url": self.rabbit.lock().unwrap().url(), "routing_key": QUEUE}});
        let sinks = [amqp, self.webhook.sink(json!({})), Value::Null];
        self.open_webhook();
        for (((broker, view), (queue, filter, _)), sink) in self.brokers.iter().zip(&VIEWS).zip(QUEUES).zip(sinks) {
            let put = |path: String, body: Value| {
                http::put(format!("{}/v1/{path}", broker.url)).json(&body).send().expect_status(201);
            };
            for name in ["Entry", "accounts"] {
                eventually_blocking("the types are known", || {
                    fetch(&format!("{}/v1/types/{name}", broker.url)).is_some()
                });
            }
            put(format!("views/{}", view.name), json!({"query": view.query, "from": "start"}));
            let definition = json!({
                "type": "Entry", "filter": filter, "from": "start", "sink": sink,
                "ack_wait": "3s", "max_attempts": 1000, "backoff": ["100ms"], "on_gap": "skip",
            });
            put(format!("subscriptions/{queue}"), definition);
        }

        for (first, (name, filter, _)) in STREAMS.into_iter().enumerate() {
            let cursor = self.folder.join(name).with_extension("cursor").display().to_string();
            let args = ["--filter", filter, "--from", "start", "--cursor-file", &cursor];
            // It gives up only if it finds no broker when it starts.
            self.add_subscriber(name, first, &args, |said| !said.contains("subscribed"));
        }
        // It also gives up on an ack, if its subscription's broker stays away.
        self.add_subscriber("worker", 0, &["--durable", "worker"], |_| true);
    }

    fn add_subscriber(&mut self, name: &str, first: usize, args: &[&str], excuse: fn(&str) -> bool) {
        let urls = self.urls_from(first);
        let args = [&["subscribe", "Entry", "--broker", &urls], args].concat();
        let service = Service::new(&self.folder, name, &args, excuse);
        service.start();
        self.subscribers.push(service);
    }
}

pub fn name(broker: usize) -> String {
    format!("b{broker}")
}

/// The body of a whole and successful answer.
pub fn fetch(url: &str) -> Option<String> {
    let response = http::get(url).header("accept", "application/x-ndjson").try_send();
    response.ok().filter(|response| response.status == 200)?.try_text().ok()
}

fn blames_its_disk(said: &str) -> bool {
    let last = said.lines().last().unwrap_or_default();
    ["No space left on device", "Input/output error", "I/O error"].iter().any(|cause| last.contains(cause))
}

fn in_turn(first: usize) -> [usize; BROKERS] {
    std::array::from_fn(|turn| (first + turn) % BROKERS)
}

async fn database(source: &str) -> Database {
    let database = Database::private().await;
    database.install().await;
    database.execute(&format!("SELECT tidings.set_source('{source}'); {SCHEMA}")).await;
    database
}

fn broker(folder: &Path, number: usize, port: ReservedPort, public: &[String], rabbit: &Rabbit) -> Broker {
    let (name, address, journal) = (name(number), format!("127.0.0.1:{}", port.number()), rabbit.url());
    let disk = Disk::new(folder.join(&name));
    let mut args = vec!["broker", "--name", &name, "--listen", &address, "--public-url", &public[number]];
    // A segment is an eighth of this.
    args.extend(["--hold-size", "2MiB"]);
    args.extend(["--join", &public[0]].into_iter().filter(|_| number > 0));
    args.extend(["--journal", &journal].into_iter().filter(|_| number == JOURNALLED));
    let service = Service::new(folder, &name, &args, blames_its_disk);
    Broker { service: service.with(disk.environment()), disk, url: format!("http://{address}"), _port: port }
}
