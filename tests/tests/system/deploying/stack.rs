//! The services of the Compose project, as processes on loopback.
//!
//! Each has the command line and the variables of its container. Only addresses and mounted paths are changed.

use std::{collections::BTreeMap, env, fs, path::PathBuf};

use serde_json::Value;
use tidings_pg_scratch::{Postgres, ReservedPort, SUPERUSER};
use tidings_tests::{Database, Process, Rabbit, Run, binary, eventually_blocking};

use super::project::{Project, command_line, environment, image_command, instructions, list, volumes, words};

pub struct Stack {
    // Declared first, so that they end before their folders are removed.
    running: BTreeMap<String, Process>,
    started: Vec<String>,
    config: Value,
    ports: BTreeMap<String, ReservedPort>,
    postgres: Postgres,
    project: Project,
}

impl Stack {
    /// Starts every service, and waits until the brokers and the adapter are healthy.
    pub fn up() -> Self {
        let project = Project::new();
        // The tests' RabbitMQ has its password already, and the script keeps one that is there.
        fs::write(project.path(".env"), format!("RABBITMQ_PASSWORD={}", Rabbit::shared().password())).unwrap();
        project.make_secrets();
        let config = project.config();
        let names: Vec<_> = config["services"].as_object().unwrap().keys().cloned().collect();
        let listeners = names.iter().filter(|name| name.starts_with("broker") || *name == "adapter");
        let ports = listeners.map(|name| (name.clone(), ReservedPort::new().unwrap())).collect();
        let postgres = Database::server_builder().start().unwrap();

        let mut stack = Self { running: BTreeMap::new(), started: Vec::new(), config, ports, postgres, project };
        names.iter().for_each(|name| stack.start(name));
        stack.ports.keys().for_each(|name| stack.wait_until_healthy(name));
        stack
    }

    /// Starts a service unless it has been, after those that it depends on.
    pub fn start(&mut self, name: &str) {
        if self.started.iter().any(|started| started == name) {
            return;
        }
        self.started.push(name.into());
        let service = self.service(name).clone();
        for (other, wait) in service["depends_on"].as_object().into_iter().flatten() {
            self.start(other);
            match wait["condition"].as_str().unwrap() {
                "service_healthy" => self.wait_until_healthy(other),
                "service_completed_successfully" => drop(self.running.get_mut(other).unwrap().finish().success()),
                condition => assert_eq!(condition, "service_started"),
            }
        }
        match name {
            "postgres" => {
                let scripts =
                    volumes(&service).into_iter().filter(|(_, to)| to.starts_with("/docker-entrypoint-initdb.d/"));
                for (_, script) in scripts {
                    self.exec(name, &["psql", "-X", "--set=ON_ERROR_STOP=1", "--file", script]).run().success();
                }
            }
            "rabbitmq" => {
                let variables = environment(&service);
                let login = format!("//{}:{}@", variables["RABBITMQ_DEFAULT_USER"], variables["RABBITMQ_DEFAULT_PASS"]);
                assert!(Rabbit::shared().url().contains(&login), "the service would have another login");
            }
            _ => {
                let process = self.exec(name, &command_line(&service)).spawn();
                self.running.insert(name.into(), process);
            }
        }
    }

    /// Kills a service, and deletes its volumes.
    pub fn destroy(&mut self, name: &str) {
        self.running.remove(name).unwrap().kill();
        self.started.retain(|started| started != name);
        volumes(self.service(name)).iter().for_each(|(volume, _)| fs::remove_dir_all(self.volume(volume)).unwrap());
    }

    pub fn wait_until_healthy(&self, name: &str) {
        let own = words(&self.service(name)["healthcheck"]["test"]);
        let check = own.map_or_else(|| image_command("HEALTHCHECK"), |test| test[1..].to_vec());
        eventually_blocking(&format!("{name} is healthy"), || self.exec(name, &check).run().status.success());
    }

    /// `docker compose exec NAME sh -c SCRIPT`.
    pub fn shell(&self, name: &str, script: &str) -> Run {
        self.exec(name, &["sh", "-c", script])
    }

    fn exec(&self, name: &str, command: &[impl AsRef<str>]) -> Run {
        let command: Vec<_> = command.iter().map(|word| self.localise(name, word.as_ref())).collect();
        let programs = [binary(), self.postgres.program("psql")].map(|path| path.parent().unwrap().to_owned());
        let path = env::join_paths(programs.into_iter().chain(env::split_paths(&env::var_os("PATH").unwrap())));
        let mut run = Run::program(&command[0]).args(&command[1..]).env("PATH", path.unwrap());

        // A container finds its own server at the default address.
        if let Some(port) = self.ports.get(name) {
            run = run.env("TIDINGS_BROKER", format!("http://127.0.0.1:{}", port.number()));
        } else if name == "postgres" {
            run = run.env("PGHOST", self.postgres.socket_folder()).env("PGPORT", self.postgres.port().to_string());
            run = run.env("PGUSER", SUPERUSER);
        }
        let variables = environment(self.service(name));
        variables.into_iter().fold(run, |run, (variable, value)| run.env(variable, self.localise(name, value)))
    }

    /// Turns the addresses and paths that a service's container sees into this machine's.
    fn localise(&self, name: &str, text: &str) -> String {
        let exposed = instructions("EXPOSE")[0];
        let mut ports = vec![
            ("postgres:5432".to_owned(), self.postgres.port()),
            ("rabbitmq:5672".to_owned(), Rabbit::shared().port()),
            (format!("0.0.0.0:{exposed}"), self.ports.get(name).map_or(0, ReservedPort::number)),
        ];
        ports.extend(self.ports.iter().map(|(host, port)| (format!("{host}:{exposed}"), port.number())));
        let mut text = text.to_owned();
        for (address, port) in ports {
            text = text.replace(&address, &format!("127.0.0.1:{port}"));
        }
        for url in text.split("://").skip(1) {
            let host = url.split(['/', ',']).next().unwrap().rsplit('@').next().unwrap();
            assert!(host.starts_with("127.0.0.1:"), "{name} names {host}, which is no service's address");
        }

        let service = self.service(name);
        for secret in list(&service["secrets"]).iter().map(|secret| secret["source"].as_str().unwrap()) {
            let file = self.config["secrets"][secret]["file"].as_str().unwrap();
            text = text.replace(&format!("/run/secrets/{secret}"), file);
        }
        for (source, target) in volumes(service) {
            let source = if source.starts_with('/') { source.into() } else { self.volume(source) };
            text = text.replace(target, source.to_str().unwrap());
        }
        text
    }

    fn volume(&self, name: &str) -> PathBuf {
        let folder = self.project.path("volumes").join(name);
        fs::create_dir_all(&folder).unwrap();
        folder
    }

    fn service(&self, name: &str) -> &Value {
        self.config["services"].get(name).unwrap_or_else(|| panic!("there is no service {name}"))
    }
}
