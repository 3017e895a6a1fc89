//! Every way to write a row gives its event once, and in the true order.

use tidings_tests::{Database, rows};

use super::{events_of, store, take_events};

const WATCHED: &str = "CREATE TABLE t (id int PRIMARY KEY, v int); SELECT tidings.watch('t')";

/// The events that a watch of `t (id, v)` gives for these changes.
fn changes(list: &[(&str, i32, i32)]) -> Vec<String> {
    list.iter().map(|(op, id, v)| format!(r#"t {{"id":{id},"v":{v},"_op":"{op}"}}"#)).collect()
}

async fn partitioned() -> Database {
    store(
        "CREATE TABLE t (id int PRIMARY KEY, v int) PARTITION BY RANGE (id);
         CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10);
         SELECT tidings.watch('t');
         CREATE TABLE high (gone text, v int, id int NOT NULL); ALTER TABLE high DROP gone;
         ALTER TABLE t ATTACH PARTITION high FOR VALUES FROM (10) TO (20)",
    )
    .await
}

#[tokio::test]
async fn each_write_to_a_partitioned_table_is_one_event() {
    let database = partitioned().await;

    let writes = "INSERT INTO t VALUES (1, 5), (11, 6); INSERT INTO low VALUES (2, 7);
        INSERT INTO high (id, v) VALUES (12, 8); UPDATE high SET v = 9 WHERE id = 12; DELETE FROM t WHERE id = 11";

    let expected = [("insert", 1, 5), ("insert", 11, 6), ("insert", 2, 7), ("insert", 12, 8), ("update", 12, 9)];
    assert_eq!(events_of(&database, writes).await, changes(&[&expected[..], &[("delete", 11, 6)]].concat()));
}

#[tokio::test]
async fn a_rule_reads_a_partition_whose_columns_are_in_another_order() {
    let database = partitioned().await;

    let sql = "SELECT tidings.unwatch('t');
        SELECT tidings.notify_when('T', 't', 'AFTER UPDATE (v) OR DELETE', 'SELECT id, v, OLD.v AS was', 'id > 11');
        INSERT INTO t VALUES (11, 50), (12, 1); UPDATE t SET v = v + 1; DELETE FROM t";

    assert_eq!(events_of(&database, sql).await, [r#"T {"id":12,"v":2,"was":1}"#, r#"T {"id":12,"v":2,"was":2}"#]);
}

#[tokio::test]
async fn a_row_that_moves_between_partitions_is_deleted_and_inserted() {
    for reference in ["", "CREATE TABLE child (id int REFERENCES t)"] {
        let database = partitioned().await;

        let events =
            events_of(&database, &format!("{reference}; INSERT INTO t VALUES (1, 5); UPDATE t SET id = 11")).await;

        assert_eq!(events, changes(&[("insert", 1, 5), ("delete", 1, 5), ("insert", 11, 5)]), "{reference}");
    }
}

#[tokio::test]
async fn upserts_give_the_event_of_what_happened() {
    let database = store(&format!("{WATCHED}; INSERT INTO t VALUES (1, 0)")).await;
    take_events(&database).await;

    let upserts = "INSERT INTO t VALUES (1, 1) ON CONFLICT (id) DO UPDATE SET v = excluded.v;
        INSERT INTO t VALUES (1, 2) ON CONFLICT DO NOTHING";
    assert_eq!(events_of(&database, upserts).await, changes(&[("update", 1, 1)]));

    // PostgreSQL 14 has no MERGE.
    if database.rows("SELECT current_setting('server_version_num')::int >= 150000").await == ["t"] {
        let merge = "MERGE INTO t USING (VALUES (1)) AS s (id) ON t.id = s.id WHEN MATCHED THEN UPDATE SET v = 3";
        assert_eq!(events_of(&database, merge).await, changes(&[("update", 1, 3)]));
    }
}

#[tokio::test]
async fn copy_and_a_cascading_delete_give_an_event_for_each_row() {
    let database = store(&format!(
        "CREATE TABLE parent (id int PRIMARY KEY); INSERT INTO parent VALUES (7); {WATCHED};
         ALTER TABLE t ADD FOREIGN KEY (v) REFERENCES parent ON DELETE CASCADE"
    ))
    .await;

    database.psql("COPY t FROM STDIN;\n1\t7\n2\t7\n\\.\nDELETE FROM parent;").run().success();

    let expected = [("insert", 1, 7), ("insert", 2, 7), ("delete", 1, 7), ("delete", 2, 7)];
    assert_eq!(take_events(&database).await, changes(&expected));
}

#[tokio::test]
async fn an_insert_comes_before_the_update_that_the_applications_trigger_makes() {
    let database = store(&format!(
        "{WATCHED};
         CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN UPDATE t SET v = 1 WHERE v = 0; RETURN NULL; END';
         CREATE TRIGGER a_stamp AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION stamp()"
    ))
    .await;

    let events = events_of(&database, "INSERT INTO t VALUES (1, 0), (2, 0)").await;

    assert_eq!(events, changes(&[("insert", 1, 0), ("insert", 2, 0), ("update", 1, 1), ("update", 2, 1)]));
}

#[tokio::test]
async fn events_commit_and_roll_back_with_their_changes() {
    let database = store(WATCHED).await;
    let prepared = database.name();

    database
        .execute(&format!(
            "BEGIN; INSERT INTO t VALUES (1, 0); SAVEPOINT s; INSERT INTO t VALUES (2, 0); ROLLBACK TO s;
             PREPARE TRANSACTION '{prepared}'"
        ))
        .await;
    assert_eq!(take_events(&database).await, [""; 0]);

    assert_eq!(events_of(&database, &format!("COMMIT PREPARED '{prepared}'")).await, changes(&[("insert", 1, 0)]));
}

#[tokio::test]
async fn a_session_that_has_written_before_sees_a_changed_rule() {
    let database = store(WATCHED).await;
    let writer = database.connect().await;
    rows(&writer, "INSERT INTO t SELECT g, 0 FROM generate_series(1, 10) AS g").await;
    take_events(&database).await;

    database.execute("ALTER TABLE t ADD w int DEFAULT 3").await;
    rows(&writer, "INSERT INTO t VALUES (11, 0)").await;
    database.execute("SELECT tidings.watch('t', columns => '{w}')").await;
    rows(&writer, "INSERT INTO t VALUES (12, 0)").await;

    let expected = [r#"t {"id":11,"v":0,"_op":"insert"}"#, r#"t {"id":12,"w":3,"_op":"insert"}"#];
    assert_eq!(take_events(&database).await, expected);
}
