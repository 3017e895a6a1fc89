//! `sql/schema.sql` shows what an installation makes, so that a review sees every change to tables, rights and
//! signatures in one place. The bodies of functions are left out, since each has a file of its own.

use std::{env, fs, path::Path};

use tidings_tests::Database;

const HEADER: &str = "\
-- What installing Tidings makes, as pg_dump prints it, without the bodies of functions and views.
-- To bring it up to date: TIDINGS_TEST_UPDATE=1 cargo test --workspace --test system schema_dump
";

/// PostgreSQL versions print a view's body differently, so only its columns are kept.
const VIEWS: &str = "
    SELECT format(E'CREATE %sVIEW %s (\\n%s\\n);', CASE c.relkind WHEN 'm' THEN 'MATERIALIZED ' END, c.oid::regclass,
        string_agg(format('    %I %s', attname, format_type(atttypid, atttypmod)), E',\\n' ORDER BY attnum))
    FROM pg_class AS c JOIN pg_attribute ON attrelid = c.oid
    WHERE relkind IN ('v', 'm') AND relnamespace = 'tidings'::regnamespace
    GROUP BY c.oid ORDER BY c.oid::regclass::text COLLATE \"C\"";

/// One object of a dump, without its comments, settings and body.
fn outline(object: &str) -> Option<String> {
    let noise = |line: &&str| line.is_empty() || ["--", "SET ", "\\"].iter().any(|start| line.starts_with(start));
    let lines: Vec<_> = object.lines().skip(1).filter(|line| !noise(line)).collect();
    let first = lines.first().filter(|first| !(first.starts_with("CREATE") && first.contains(" VIEW ")))?;
    let is_body =
        |line: &&str| ["    AS $", "    RETURN ", "    BEGIN ATOMIC"].iter().any(|start| line.starts_with(start));
    let end = lines.iter().position(is_body).filter(|_| first.starts_with("CREATE")).unwrap_or(lines.len());
    Some(lines[..end].iter().map(|line| without_not_null_name(line)).collect::<Vec<_>>().join("\n"))
}

/// From version 18 on, a `NOT NULL` has a name.
fn without_not_null_name(line: &str) -> String {
    match line.split_once(" CONSTRAINT ").zip(line.split_once("_not_null NOT NULL")) {
        Some(((column, _), (_, rest))) => format!("{column} NOT NULL{rest}"),
        None => line.into(),
    }
}

#[tokio::test]
async fn the_committed_schema_is_what_an_installation_makes() {
    let database = Database::installed().await;
    let dump = database.client("pg_dump").args(&["--schema-only", "--no-owner", "--schema=tidings*"]).run().success();
    let mut objects: Vec<_> = dump.stdout.split("\n-- Name: ").skip(1).filter_map(outline).collect();
    objects.extend(database.rows(VIEWS).await);
    // The order of a dump follows its dependencies, and changes between versions.
    objects.sort();
    let made = format!("{HEADER}\n{}\n", objects.join("\n\n")).replace(database.owner(), "installer");

    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../sql/schema.sql");
    if env::var_os("TIDINGS_TEST_UPDATE").is_some() {
        fs::write(&path, &made).unwrap();
    }
    let committed = fs::read_to_string(path).unwrap();
    let difference = made.lines().zip(committed.lines()).find(|(made, committed)| made != committed);
    assert!(made == committed, "sql/schema.sql is out of date; see its header. Made and committed: {difference:#?}");
}
