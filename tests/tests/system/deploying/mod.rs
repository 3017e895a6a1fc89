//! The Dockerfile, `docker-compose.yml` and the systemd unit, as far as they can be run with no engine and no systemd.

mod project;
mod stack;

use std::{fs, os::unix::fs::PermissionsExt};

use tempfile::TempDir;
use tidings_tests::{Run, Signal, binary, eventually_blocking, http, tidings};

use self::{
    project::{Project, environment, instructions, list},
    stack::Stack,
};

const PAGE: &str = include_str!("../../../../docs/deploying.md");

/// `tidings ARGS` as an administrator, in a broker's container.
fn administer(stack: &Stack, broker: &str, args: &str) -> Run {
    stack.shell(broker, &format!("TIDINGS_TOKEN=$(tidings token --admin) exec tidings {args}"))
}

#[test]
fn the_composed_services_deliver_a_row_and_outlive_a_brokers_volume() {
    let mut stack = Stack::up();
    let members = || administer(&stack, "broker-b", "network").run().success().stdout;
    eventually_blocking("the brokers have joined", || members().matches("alive").count() == 3);

    let mut printed = String::new();
    for line in PAGE.lines().filter_map(|line| line.strip_prefix("docker compose exec ")) {
        let (service, command) = line.split_once(' ').unwrap();
        printed += &stack.shell(service, command).run().success().stdout;
    }
    assert!(printed.contains(r#""source":"shop""#) && printed.contains(r#""total":250"#), "{printed}");

    stack.shell("broker-a", "exec tidings types").run().exits_with(1).says("token");
    let token = "--token-file /var/lib/tidings/token";
    let read = stack.shell("adapter", &format!("exec tidings subscribe orders --from start --count 1 {token}")).run();
    assert!(!read.says("no role of the token").status.success());
    stack.shell("adapter", r#"psql -X "$TIDINGS_DATABASE" -c "TABLE orders""#).run().says("permission denied");

    // No database has this event, so only the journal can bring it back.
    administer(&stack, "broker-a", "advertise Note 'text text'").run().success();
    administer(&stack, "broker-a", "publish Note").stdin(r#"{"text":"kept"}"#).run().success();
    let mut orders = administer(&stack, "broker-c", "subscribe orders --filter 'id = 2'").spawn();
    orders.wait_for_stderr("subscribed");
    stack.destroy("broker-a");
    stack.shell("postgres", "psql -X -U shop -c 'INSERT INTO orders VALUES (2, 17)'").run().success();
    assert_eq!(orders.next_json()["data"]["total"], 17);

    stack.start("broker-a");
    stack.wait_until_healthy("broker-a");
    let note = administer(&stack, "broker-a", "subscribe Note --from start --count 1").run().success();
    assert_eq!(note.json()["data"]["text"], "kept");
}

#[test]
fn compose_needs_generated_secrets_and_publishes_on_loopback_alone() {
    let (project, other) = (Project::new(), Project::new());
    let refused = project.compose(&["config"]).says("run scripts/compose-secrets");
    assert!(!refused.status.success());

    let files = [".env", ".secrets/network"];
    let made = |project: &Project| {
        project.make_secrets();
        files.map(|file| fs::read_to_string(project.path(file)).unwrap())
    };
    let (first, another) = (made(&project), made(&other));
    assert_eq!(made(&project), first);
    assert!(first.iter().flat_map(|text| text.lines()).all(|line| !another.concat().contains(line)));
    for private in [".env", ".secrets"] {
        assert_eq!(project.path(private).metadata().unwrap().permissions().mode() & 0o077, 0, "{private}");
        for ignored in [include_str!("../../../../.gitignore"), include_str!("../../../../.dockerignore")] {
            assert!(ignored.lines().any(|line| line.trim_start_matches('/') == private), "{private}");
        }
    }

    let services = &project.config()["services"];
    let ports: Vec<_> = services.as_object().unwrap().values().flat_map(|service| list(&service["ports"])).collect();
    assert_eq!(ports.len(), 4);
    for port in ports {
        assert!(port.as_str().or(port["host_ip"].as_str()).is_some_and(|at| at.starts_with("127.0.0.1")), "{port}");
    }
    let adapter = &services["adapter"];
    assert!(list(&adapter["secrets"]).is_empty());
    assert!(!adapter.to_string().contains(environment(&services["postgres"])["SHOP_PASSWORD"]));
    assert_eq!(instructions("USER"), ["10001:10001"]);
}

#[test]
fn the_systemd_units_command_serves_with_its_secret() {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("secret"), "s".repeat(64)).unwrap();
    let unit = include_str!("../../../../deploy/tidings.service");
    let line = unit.lines().find_map(|line| line.strip_prefix("ExecStart=/usr/local/bin/tidings ")).unwrap();
    let here = folder.path().to_str().unwrap();
    let args: Vec<_> = line.split(' ').map(|word| word.replace("%S", here).replace("%d", here)).collect();

    let mut broker = Run::program(binary()).args(&args).env("TIDINGS_LISTEN", "127.0.0.1:0").spawn();

    let types = format!("{}/v1/types", broker.wait_for_stderr("listening on").rsplit(' ').next().unwrap());
    http::get(&types).send().expect_status(401);
    let token = tidings(&["token", "--admin", "--secret-file"]).arg(folder.path().join("secret")).run().success();
    http::get(&types).header("Authorization", &format!("Bearer {}", token.stdout.trim())).send().expect_status(200);
    broker.signal(Signal::SIGTERM);
    broker.finish().success();
}
