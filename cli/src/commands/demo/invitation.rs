//! What the demo offers to try. Each command works when pasted into a shell, and none holds a password.

use std::{env, path::Path};

use tidings_pg_scratch::Postgres;

use super::shop::{self, DATABASE, OWNER, TYPE};

/// What to try in another terminal while the demo runs.
pub fn invitation(server: &Postgres, broker_url: &str, password: &str) -> String {
    let on_path =
        env::split_paths(&env::var_os("PATH").unwrap_or_default()).any(|folder| folder.join("psql").is_file());
    let psql = if on_path { "psql".into() } else { shell_word(&server.program("psql")) };
    let psql =
        format!("{psql} -h {} -p {} -U {OWNER} -d {DATABASE}", shell_word(server.socket_folder()), server.port());
    let [restock, sell] = shop::restock_and_sell(222);
    let tidings = env::current_exe().map_or("tidings".into(), |path| shell_word(&path));
    let port = server.port();
    format!(
        r#"
The console is at {broker_url}/

To write rules there, open this address and give the password {password}, which was made up for this run:

    {broker_url}/#/rules?host=127.0.0.1&port={port}&database={DATABASE}&user={OWNER}

While the demo runs, try these in another terminal.

Sell some coffee, and its event appears here (leave out both -c for a SQL prompt):

    {psql} \
        -c "{restock}" \
        -c "{sell}"

Replay and follow the events over HTTP, with a filter that lets the tea through:

    curl -sSNG {broker_url}/v1/types/{TYPE}/events \
        -d from=start --data-urlencode "filter=unitsInStock < 300"

Or see all of them as a table:

    {tidings} subscribe {TYPE} \
        --broker {broker_url} --from start --format table
"#
    )
}

fn shell_word(path: &Path) -> String {
    let text = path.to_string_lossy();
    if text.chars().all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c)) {
        text.into_owned()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shell_reads_a_path_back_unchanged() {
        for path in ["/usr/bin/psql", "/home/o'neil/my $HOME/`id`; \"x\"\\"] {
            let script = format!("printf %s {}", shell_word(Path::new(path)));
            let output = std::process::Command::new("sh").args(["-c", &script]).output().unwrap();
            assert_eq!(output.stdout, path.as_bytes());
        }
    }
}
