//! The recipes in the guide to rules do what it says.

use super::{definition, events_of, store};

#[tokio::test]
async fn the_recipes_in_the_guide_work() {
    let database = store("").await;
    let mut printed = Vec::new();
    let (recipes, _) = include_str!("../../../../docs/rules.md").split_once("\n## Rights").unwrap();
    for block in recipes.split("```sql").skip(1) {
        printed
            .extend(database.rows(block.split_once("```").unwrap().0).await.into_iter().filter(|row| !row.is_empty()));
    }
    assert_eq!(printed, ["id", "name"]);

    let sales = "INSERT INTO products VALUES ('NES206', 12, 10);
        UPDATE products SET stock = 10; UPDATE products SET stock = 9; UPDATE products SET stock = 8";
    assert_eq!(events_of(&database, sales).await, [r#"LowStock {"id":"NES206","stock":9}"#]);

    let signup = "INSERT INTO customers VALUES (1, 'Ann', 'ann@example.com', 'x'); UPDATE customers SET email = NULL";
    assert_eq!(events_of(&database, signup).await, [r#"customers {"id":1,"name":"Ann","_op":"insert"}"#]);

    let shipping = "INSERT INTO orders VALUES (5000000000, 1, 20, 'new'); UPDATE orders SET status = 'paid';
        UPDATE orders SET status = 'shipped'; UPDATE orders SET status = 'shipped'";
    assert_eq!(events_of(&database, shipping).await, [r#"OrderShipped {"id":5000000000,"total":20,"customer":"Ann"}"#]);
    assert_eq!(definition(&database, "OrderShipped").await["attributes"][0]["type"], "bigint");
}
