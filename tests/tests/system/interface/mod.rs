//! The names that scripts are written against, each used as a script would use it.

use tempfile::TempDir;
use tidings_tests::{Broker, Database, Player, tidings};

fn play(transcript: &str, broker: &Broker, database: Option<&Database>) {
    let (mut player, folder) = (Player::new(&broker.url()), TempDir::new().unwrap());
    database.into_iter().fold(&mut player, Player::database).set("folder", folder.path().display()).play(transcript);
}

#[tokio::test(flavor = "multi_thread")]
async fn sql() {
    let database = Database::installed().await;
    database.create_role("drainer");
    database.create_role("author");
    play("interface/sql.txt", &Broker::start_with(&["--database", &database.url()]), Some(&database));
}

#[test]
fn commands() {
    play("interface/commands.txt", &Broker::start_with(&["--name", "a"]), None);
}

#[test]
fn routes() {
    play("interface/routes.txt", &Broker::start_with(&["--name", "a"]), None);
}

#[test]
fn queries_and_documents() {
    play("interface/queries.txt", &Broker::start_with(&["--name", "a"]), None);
}

#[test]
fn every_flag_has_the_variable_of_its_name_but_those_that_give_a_token_rights() {
    let (mut commands, mut without) = (vec![Vec::<String>::new()], Vec::new());
    while let Some(command) = commands.pop() {
        let help = tidings(&[]).args(&command).arg("--help").run().success().stdout;
        let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
        let names = listed.filter_map(|line| line.split_whitespace().next()).filter(|name| *name != "help");
        commands.extend(names.map(|name| [&command[..], &[name.into()]].concat()));
        for flag in help.lines().filter_map(|line| line.strip_prefix("      --")?.split([' ', '=', '[']).next()) {
            let variable = format!("[env: TIDINGS_{}", flag.to_uppercase().replace('-', "_"));
            if !["=", "]"].iter().any(|end| help.contains(&format!("{variable}{end}"))) {
                without.push(format!("{} --{flag}", command.join(" ")));
            }
        }
    }
    without.sort();
    let rights = ["admin", "attributes", "claim", "publish", "role", "source", "subscribe", "where"];
    // `TIDINGS_XML` names the file of `advertise --xml`, so this switch has `TIDINGS_AS_XML`.
    let expected = rights.iter().map(|flag| format!("token --{flag}")).chain(["types --xml".into()]);
    assert_eq!(without, expected.collect::<Vec<_>>());
}
