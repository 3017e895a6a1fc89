//! Actions written in each procedural language. The server must have been built with them.

use tidings_tests::rows;

use super::{events_of, store};

/// The body is that of `note(n int)`, which inserts `n` into `log` and fails if it is negative.
async fn acts_in(language: &str, body: &str) {
    let database = store("CREATE TABLE t (id int); CREATE TABLE log (n int)").await;
    let create = format!(
        "CREATE EXTENSION IF NOT EXISTS {language};
         CREATE FUNCTION note(n int) RETURNS void LANGUAGE {language} AS $body${body}$body$"
    );
    rows(&database.connect_as_superuser().await, &create).await;

    let sql = "SELECT tidings.notify_when('T', 't', 'AFTER INSERT', 'SELECT id', action => 'SELECT note(NEW.id)',
            action_timing => 'after', on_error => 'skip');
        SET search_path = ''; INSERT INTO public.t VALUES (7), (-1)";

    assert_eq!(events_of(&database, sql).await, [r#"T {"id":7}"#]);
    assert_eq!(database.rows("TABLE log").await, ["7"]);
    assert_eq!(database.rows("SELECT message LIKE '%negative%' FROM tidings.rule_errors").await, ["t"]);
}

#[tokio::test]
async fn an_action_calls_plpgsql() {
    acts_in("plpgsql", "BEGIN INSERT INTO log VALUES (n); ASSERT n >= 0, 'negative'; END").await;
}

#[tokio::test]
async fn an_action_calls_python() {
    acts_in("plpython3u", "plpy.execute(f'INSERT INTO log VALUES ({n})')\nif n < 0: raise ValueError('negative')")
        .await;
}

#[tokio::test]
async fn an_action_calls_perl() {
    acts_in("plperl", r#"spi_exec_query("INSERT INTO log VALUES ($_[0])"); die "negative" if $_[0] < 0; return;"#)
        .await;
}

#[tokio::test]
async fn an_action_calls_tcl() {
    acts_in("pltcl", r#"spi_exec "INSERT INTO log VALUES ($1)"; if {$1 < 0} { error negative }"#).await;
}
