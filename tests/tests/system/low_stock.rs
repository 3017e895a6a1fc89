//! The low-stock rule, written by an ordinary role, reaches the command line, `curl` and the Rust client alike.

use futures_util::StreamExt;
use serde::Deserialize;
use serde_json::{Value, json};
use tidings_client::Client;
use tidings_tests::{Broker, Database, Run, eventually, in_time, tidings};

const TYPE: &str = "ProductBelowThreshold";
const FILTER: &str = "productId = 'NES206' AND unitsInStock > 200";

const SHOP: &str = "
    CREATE TABLE products (productId varchar PRIMARY KEY, unitsInStock int, threshold int);
    INSERT INTO products VALUES ('NES206', 500, 350), ('TEA114', 500, 350);

    INSERT INTO tidings.notification_types (name, attributes)
    VALUES ('ProductBelowThreshold', 'productId varchar, unitsInStock int, dateTime timestamp');

    INSERT INTO tidings.rules (name, relation, event, condition)
    VALUES ('R1', 'products', 'AFTER UPDATE (threshold, unitsInStock)',
            'OLD.unitsInStock >= threshold AND NEW.unitsInStock < threshold');

    INSERT INTO tidings.rule_notifications (rule, type, source)
    VALUES ('R1', 'ProductBelowThreshold', 'SELECT NEW.productId, NEW.unitsInStock, now()');";

/// The two changes that must arrive return the time and transaction that their events must carry.
const CHANGES: &str = "
    UPDATE products SET unitsInStock = 300 WHERE productId = 'TEA114';
    UPDATE products SET unitsInStock = 342 WHERE productId = 'NES206'
        RETURNING json_build_array(now()::timestamp, pg_current_xact_id()::text);
    UPDATE products SET unitsInStock = 330 WHERE productId = 'NES206';
    UPDATE products SET unitsInStock = 500 WHERE productId = 'NES206';
    BEGIN; UPDATE products SET unitsInStock = 310 WHERE productId = 'NES206'; ROLLBACK;
    UPDATE products SET unitsInStock = 200 WHERE productId = 'NES206';
    UPDATE products SET unitsInStock = 500 WHERE productId = 'NES206';
    UPDATE products SET unitsInStock = 201 WHERE productId = 'NES206'
        RETURNING json_build_array(now()::timestamp, pg_current_xact_id()::text);";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ProductBelowThreshold {
    product_id: String,
    units_in_stock: i32,
    date_time: String,
}

#[tokio::test(flavor = "multi_thread")]
async fn every_kind_of_subscriber_gets_the_same_filtered_events() {
    let database = Database::new().await;
    tidings(&["install", "--database", &database.url()]).run().success();
    database.psql(SHOP).run().success();
    let broker = Broker::start_with(&["--database", &database.url()]);
    let client = Client::connect(&broker.url()).await.unwrap();
    eventually("the type is advertised", async || !client.types().await.unwrap().is_empty()).await;

    let mut command = broker.subscribe(&[TYPE, "--filter", FILTER]);
    let mut rust = client.subscribe(TYPE).filter(FILTER).open::<ProductBelowThreshold>().await.unwrap();
    let mut curl = Run::program("curl")
        .args(&["-qsSNG", "--data-urlencode", &format!("filter={FILTER}")])
        .arg(broker.at(&format!("/v1/types/{TYPE}/events")))
        .spawn();
    while !curl.next_line().ends_with("ready") {}

    let committed = database.psql(CHANGES).run().success().json_lines();

    assert_eq!(committed.len(), 2);
    // The tea and the fall to 200 are events too, which the filter leaves out.
    for (change, (sequence, units)) in committed.iter().zip([(2, 342), (4, 201)]) {
        let (time, txid) = (change[0].as_str().unwrap(), change[1].as_str().unwrap());

        let printed = command.next_json();
        assert_eq!(printed["data"], json!({"productId": "NES206", "unitsInStock": units, "dateTime": time}));
        assert_eq!([&printed["specversion"], &printed["source"], &printed["type"]], ["1.0", database.name(), TYPE]);
        assert_eq!(printed["sequence"], format!("{sequence:020}"));

        let line = std::iter::repeat_with(|| curl.next_line()).find(|line| line.contains("specversion")).unwrap();
        assert_eq!(serde_json::from_str::<Value>(line.strip_prefix("data:").unwrap()).unwrap(), printed);

        let event = in_time("the client gets the event", rust.next()).await.unwrap().unwrap();
        let ProductBelowThreshold { product_id, units_in_stock, date_time } = &event.data;
        assert_eq!((product_id.as_str(), *units_in_stock, date_time.as_str()), ("NES206", units, time));
        assert_eq!(printed["id"], event.id.to_string());
        assert_eq!(event.txid, Some(txid.parse().unwrap()));
    }
}
