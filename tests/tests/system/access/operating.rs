//! Health and backups of a broker that takes tokens.

use super::*;

#[test]
fn health_needs_no_token_and_a_restored_broker_enforces_its_roles() {
    let mut shop = Shop::open();
    shop.broker.tidings(&["health", "--timeout", "60s"]).run().success();
    let (file, customer) = (NamedTempFile::new().unwrap(), shop.token("customer"));
    let back_up = |token: &str| shop.broker.tidings(&["backup"]).arg(file.path()).env("TIDINGS_TOKEN", token).run();
    back_up(&customer).exits_with(1).says("no backup was made");
    back_up(&shop.admin).success();

    shop.broker.kill();
    std::fs::remove_dir_all(shop.broker.data_folder()).unwrap();
    tidings(&["restore"]).arg(file.path()).arg("--data").arg(shop.broker.data_folder()).run().success();
    shop.broker.restart();
    assert_eq!(each(&lines(shop.replay(&customer, "Order")), "data"), json!([seen(1, 10), seen(3, 30)]));
}
