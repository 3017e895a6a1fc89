//! What the other tests assume of the harness.

use tidings_tests::Database;

#[tokio::test]
async fn a_database_is_empty_and_its_owner_has_no_special_rights() {
    let (first, second) = (Database::new().await, Database::new().await);
    first.execute("CREATE TABLE t (id int)").await;

    assert_eq!(second.rows("SELECT to_regclass('t')").await, ["NULL"]);
    let rights = "SELECT rolsuper, rolcreaterole, rolcreatedb, rolreplication FROM pg_roles WHERE rolname = user";
    assert_eq!(first.psql(rights).run().success().stdout, "f|f|f|f\n");
    let stranger = first.connect_as(&first.create_role("stranger")).await;
    let refusal = stranger.batch_execute("TABLE t").await.unwrap_err();
    assert_eq!(refusal.code(), Some(&tokio_postgres::error::SqlState::INSUFFICIENT_PRIVILEGE));
}
