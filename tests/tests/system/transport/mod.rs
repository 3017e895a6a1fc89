//! How connections begin: TLS, the proof between brokers, renewed tokens, and limits.

mod certificates;
mod exposure;
mod limits;
mod peers;
mod tokens;

use std::fs;

use serde_json::Value;
use tempfile::TempDir;
use tidings_tests::{Broker, Outcome, Run, eventually_blocking, http, tidings};

/// `root` signs `broker`, `elsewhere`, `expired` and `middle`, which signs `chained`. `stranger` has `root`'s name.
const CERTIFICATES: &str = r#"
    key='-nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256'
    here=subjectAltName=IP:127.0.0.1
    own() { openssl req -x509 -days 2 $key -subj /CN=$2 -addext $here -keyout $1.key -out $1.crt; }
    sign() {
        echo $3 >extensions
        openssl req -new $key -subj /CN=$1 -keyout $1.key |
            openssl x509 -req -days ${4:-2} -CA $2.crt -CAkey $2.key -CAcreateserial -extfile extensions -out $1.crt
    }
    own root root; own stranger root; own own own
    sign broker root $here
    sign elsewhere root subjectAltName=DNS:elsewhere.test
    sign expired root $here -1
    sign middle root basicConstraints=critical,CA:true
    sign chained middle $here
    openssl rand -hex 32 >secret; openssl rand -hex 32 >other-secret
"#;

/// A folder of certificates and secrets. In arguments, `~/` stands for it.
struct Files(TempDir);

impl Files {
    fn new() -> Self {
        let files = Self(TempDir::new().unwrap());
        files.shell(CERTIFICATES);
        files
    }

    #[track_caller]
    fn shell(&self, script: &str) {
        Run::program("sh").args(&["-ec", &format!("cd \"$0\"; {script}")]).arg(self.0.path()).run().success();
    }

    fn path(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string()
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn words(&self, line: &str) -> Vec<String> {
        line.split_whitespace().map(|word| word.replace("~/", &self.path(""))).collect()
    }

    fn tidings(&self, line: &str) -> Run {
        tidings(&[]).args(&self.words(line))
    }

    #[track_caller]
    fn broker(&self, line: &str) -> Broker {
        Broker::start_with(&self.words(line).iter().map(String::as_str).collect::<Vec<_>>())
    }

    /// Runs a broker that is expected to exit.
    #[track_caller]
    fn refused_broker(&self, line: &str) -> Outcome {
        self.tidings(&format!("broker --data ~/data {line}")).env("TIDINGS_LISTEN", "127.0.0.1:0").run().exits_with(2)
    }

    /// Puts an administrator's token in a file.
    #[track_caller]
    fn token(&self, name: &str, expires: &str) -> String {
        let token = self.tidings(&format!("token --secret-file ~/secret --admin --expires {expires}")).run().success();
        fs::write(self.path(name), &token.stdout).unwrap();
        token.stdout.trim().into()
    }
}

/// The flags of a broker with this certificate.
fn serving(name: &str) -> String {
    format!("--tls-cert ~/{name}.crt --tls-key ~/{name}.key")
}

fn https(broker: &Broker) -> String {
    format!("https://{}", broker.address())
}

/// The names of the live brokers, by a `tidings network` with these arguments.
#[track_caller]
fn alive(files: &Files, arguments: &str) -> Vec<String> {
    let network: Value = files.tidings(&format!("network --json {arguments}")).run().success().json();
    let alive = network["brokers"].as_array().unwrap().iter().filter(|broker| broker["state"] == "alive");
    alive.map(|broker| broker["name"].as_str().unwrap().into()).collect()
}
