//! A copy of the Compose project with secrets of its own, and what Compose and the Dockerfile say of it.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use serde_json::Value;
use tempfile::TempDir;
use tidings_tests::{Outcome, Run};

const DOCKERFILE: &str = include_str!("../../../../Dockerfile");
const YAML_TO_JSON: &str = "import json, sys, yaml; json.dump(yaml.safe_load(sys.stdin), sys.stdout)";

pub struct Project(TempDir);

impl Project {
    /// The files as they are checked out.
    pub fn new() -> Self {
        let project = Self(TempDir::with_prefix("tidings-compose-").unwrap());
        for file in ["Dockerfile", "docker-compose.yml", "deploy/logins.sql", "scripts/compose-secrets"] {
            fs::create_dir_all(project.path(file).parent().unwrap()).unwrap();
            fs::copy(Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(file), project.path(file)).unwrap();
        }
        project
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.0.path().join(file)
    }

    pub fn make_secrets(&self) {
        Run::program("sh").arg(self.path("scripts/compose-secrets")).run().success();
    }

    /// `docker compose ARGS`, by the plugin or else the program. No command that the tests give needs an engine.
    pub fn compose(&self, args: &[&str]) -> Outcome {
        let script = r#"cd "$0" && unset POSTGRES_PASSWORD SHOP_PASSWORD ADAPTER_PASSWORD RABBITMQ_PASSWORD
            if docker compose version >/dev/null 2>&1; then exec docker compose "$@"; else exec docker-compose "$@"; fi"#;
        Run::program("sh").args(&["-c", script]).arg(self.0.path()).args(args).run()
    }

    /// The output of `docker compose config`.
    pub fn config(&self) -> Value {
        if let Ok(config) = serde_json::from_str(&self.compose(&["config", "--format", "json"]).stdout) {
            return config;
        }
        // Debian 12 has Compose 1, which writes only YAML, and brings a reader of it for the system's Python.
        let yaml = self.compose(&["config"]).success().stdout;
        Run::program("/usr/bin/python3").args(&["-c", YAML_TO_JSON]).stdin(yaml).run().success().json()
    }
}

/// The arguments of each instruction of a kind, in the Dockerfile's last stage.
pub fn instructions(kind: &str) -> Vec<&'static str> {
    let stage = DOCKERFILE.rsplit("\nFROM ").next().unwrap();
    stage.lines().filter_map(|line| line.strip_prefix(kind)?.strip_prefix(' ')).collect()
}

/// The command of an instruction such as `ENTRYPOINT`.
pub fn image_command(kind: &str) -> Vec<String> {
    let line = instructions(kind)[0];
    serde_json::from_str(&line[line.find('[').unwrap()..]).unwrap()
}

/// What a service's container would run.
pub fn command_line(service: &Value) -> Vec<String> {
    match (words(&service["entrypoint"]), words(&service["command"])) {
        (Some(entrypoint), command) => [entrypoint, command.unwrap_or_default()].concat(),
        (None, command) => [image_command("ENTRYPOINT"), command.unwrap_or_else(|| image_command("CMD"))].concat(),
    }
}

/// A service's variables, over those of the Dockerfile if it is built from that.
pub fn environment(service: &Value) -> BTreeMap<&str, &str> {
    let image = instructions("ENV").into_iter().filter(|_| service.get("build").is_some());
    let own = service["environment"].as_object().into_iter().flatten();
    let own = own.map(|(name, value)| (name.as_str(), value.as_str().unwrap()));
    image.map(|line| line.split_once('=').unwrap()).chain(own).collect()
}

/// The source and the target of each of a service's volumes.
pub fn volumes(service: &Value) -> Vec<(&str, &str)> {
    let volumes = list(&service["volumes"]).iter().map(|volume| match volume.as_str() {
        Some(short) => short.split(':').zip(short.split(':').skip(1)).next().unwrap(),
        None => (volume["source"].as_str().unwrap(), volume["target"].as_str().unwrap()),
    });
    volumes.collect()
}

/// A command of the configuration, where `$$` stands for `$`.
pub fn words(list: &Value) -> Option<Vec<String>> {
    serde_json::from_str(&list.to_string().replace("$$", "$")).unwrap()
}

pub fn list(list: &Value) -> &[Value] {
    list.as_array().map(Vec::as_slice).unwrap_or_default()
}
