//! A network of broker processes, whose links a test can cut.
//!
//! Each broker's public URL is a proxy, which reads who dials from the request. Clients go straight to the brokers.

use std::net::SocketAddr;
use std::ops::{Index, IndexMut};

use serde_json::Value;

use crate::{Broker, Cut, Links, eventually_blocking, http};

/// Brokers named `b0`, `b1` and so on, which `network[0]` and `network[1]` give. All but the first join the first.
pub struct Network {
    brokers: Vec<Broker>,
    proxies: Vec<SocketAddr>,
    args: Vec<String>,
    links: Links,
}

impl Network {
    /// Starts `size` brokers, each with further arguments such as `["--fanout", "2"]`, and waits until all see each
    /// other.
    #[track_caller]
    pub fn start(size: usize, args: &[&str]) -> Self {
        let args = args.iter().map(ToString::to_string).collect();
        let mut network = Self { brokers: Vec::new(), proxies: Vec::new(), args, links: Links::default() };
        for _ in 0..size {
            network.add(&[]);
        }
        network.wait_until_whole();
        network
    }

    /// Starts one more broker, with arguments of its own as well, and gives its number.
    #[track_caller]
    pub fn add(&mut self, args: &[&str]) -> usize {
        let number = self.brokers.len();
        let (proxy, target) = self.links.proxy(None, &Self::name(number));
        self.proxies.push(proxy);
        let (name, public_url, first) = (Self::name(number), self.public_url(number), self.public_url(0));

        let mut all = vec!["--name", &name, "--public-url", &public_url];
        all.extend(["--join", &first].into_iter().filter(|_| number > 0));
        all.extend(self.args.iter().map(String::as_str).chain(args.iter().copied()));
        self.brokers.push(Broker::start_with(&all));
        target.set(self.brokers[number].address()).unwrap();
        number
    }

    /// The name of a broker.
    pub fn name(broker: usize) -> String {
        format!("b{broker}")
    }

    /// The number of the broker with this name.
    #[track_caller]
    pub fn number(name: &str) -> usize {
        name.strip_prefix('b').and_then(|number| number.parse().ok()).expect("the name is a broker's")
    }

    /// All the brokers, running or not.
    pub fn brokers(&self) -> &[Broker] {
        &self.brokers
    }

    /// Where other brokers reach a broker.
    pub fn public_url(&self, broker: usize) -> String {
        format!("http://{}", self.proxies[broker])
    }

    /// Cuts the link between two brokers, both ways.
    pub fn cut(&self, a: usize, b: usize, how: Cut) {
        self.links.cut(&Self::name(a), &Self::name(b), how);
    }

    /// Mends the link between two brokers.
    pub fn heal(&self, a: usize, b: usize) {
        self.links.heal(&Self::name(a), &Self::name(b));
    }

    /// How many bytes have crossed its links so far, whatever they were for.
    pub fn bytes(&self) -> u64 {
        self.links.bytes()
    }

    /// A broker's answer to `GET /v1/network`.
    #[track_caller]
    pub fn info(&self, broker: usize) -> Value {
        http::get(self[broker].at("/v1/network")).send().expect_status(200).json()
    }

    /// Waits until one broker has another in a state such as `alive` or `down`.
    #[track_caller]
    pub fn wait_until_sees(&self, observer: usize, broker: usize, state: &str) {
        let name = Self::name(broker);
        eventually_blocking(&format!("b{observer} has {name} as {state}"), || {
            let info = self.info(observer);
            info["brokers"].as_array().unwrap().iter().any(|broker| broker["name"] == name && broker["state"] == state)
        });
    }

    /// Waits until every broker has every other as alive. All must be running.
    #[track_caller]
    pub fn wait_until_whole(&self) {
        for observer in 0..self.brokers.len() {
            for broker in 0..self.brokers.len() {
                self.wait_until_sees(observer, broker, "alive");
            }
        }
    }
}

impl Index<usize> for Network {
    type Output = Broker;

    fn index(&self, broker: usize) -> &Broker {
        &self.brokers[broker]
    }
}

impl IndexMut<usize> for Network {
    fn index_mut(&mut self, broker: usize) -> &mut Broker {
        &mut self.brokers[broker]
    }
}
