//! The demo's shop: its table and rule, and the changes of stock that show what is delivered and what is not.

use std::time::Duration;

use anyhow::{Context, Result};
use tidings_pg_scratch::Postgres;
use tokio::time::sleep;
use tokio_postgres::{Client, NoTls};

use crate::tell;

pub const DATABASE: &str = "shop";
pub const OWNER: &str = "shopkeeper";
pub const TYPE: &str = "ProductBelowThreshold";
pub const FILTER: &str = "productId = 'NES206' AND unitsInStock > 200";

const COFFEE: &str = "NES206";
const TEA: &str = "TEA114";
const RULE: &str = include_str!("rule.sql");

/// Time to read a line, and for its event to be printed under it.
const PAUSE: Duration = Duration::from_millis(400);

/// A connection to the shop's database, as its owner.
pub struct Shop {
    client: Client,
    /// The owner's. It is shown for the rule editor, so it is not the superuser's.
    pub password: String,
    pub url: String,
}

impl Shop {
    /// Creates the database, and in it the store, the table and the rule.
    pub async fn create(server: &Postgres) -> Result<Self> {
        server.create_role(OWNER)?;
        server.create_database(DATABASE, OWNER)?;
        let password = server.sql(DATABASE, "SELECT right(gen_random_uuid()::text, 12)")?;
        server.sql(DATABASE, &format!("ALTER ROLE {OWNER} PASSWORD '{password}'"))?;
        let url = format!("postgresql://{OWNER}:{password}@127.0.0.1:{}/{DATABASE}", server.port());
        let (client, connection) = tokio_postgres::connect(&url, NoTls).await?;
        tokio::spawn(connection);
        for script in [&tidings_sql::install_script(), include_str!("shop.sql"), RULE] {
            client.batch_execute(script).await.context("cannot set up the shop")?;
        }
        tell(format_args!("\nThe shop's owner, who is no superuser, wants to hear when a product runs low:\n"));
        RULE.lines().for_each(|line| tell(format!("    {line}").trim_end()));
        Ok(Self { client, password, url })
    }

    /// Changes the stock in the ways that matter, saying what to expect of each. Three changes pass [`FILTER`].
    pub async fn trade(&self) -> Result<()> {
        let steps = [
            ("Coffee (NES206) sells from 500 down to 342, under its threshold of 350:", set_stock(COFFEE, 342)),
            ("It sells down to 330. It was low already, so the rule stays quiet.", set_stock(COFFEE, 330)),
            ("Tea (TEA114) runs low. That is an event, but not one that this filter selects.", set_stock(TEA, 250)),
            ("Coffee is restocked to 500.", set_stock(COFFEE, 500)),
            (
                "A sale down to 210 is rolled back, and its event with it.",
                format!("BEGIN; {}; ROLLBACK", set_stock(COFFEE, 210)),
            ),
            ("A sale down to 275 commits:", set_stock(COFFEE, 275)),
            ("Coffee is restocked again, and sells down to 320:", restock_and_sell(320).join("; ")),
        ];
        for (story, statements) in steps {
            tell(format_args!("* {story}"));
            self.change(&statements).await?;
            sleep(PAUSE).await;
        }
        Ok(())
    }

    /// Makes one event that passes [`FILTER`] after another, until it fails or is dropped.
    pub async fn keep_trading(&self) -> Result<()> {
        tell("* Coffee goes on being restocked and sold:");
        for units in (201..350).rev().cycle() {
            self.change(&restock_and_sell(units).join("; ")).await?;
            sleep(PAUSE / 20).await;
        }
        Ok(())
    }

    async fn change(&self, statements: &str) -> Result<()> {
        self.client.batch_execute(statements).await.context("cannot change the shop's stock")
    }
}

/// Statements that take coffee under its threshold, whatever its stock was.
pub fn restock_and_sell(units: u32) -> [String; 2] {
    [set_stock(COFFEE, 500), set_stock(COFFEE, units)]
}

fn set_stock(product: &str, units: u32) -> String {
    format!("UPDATE products SET unitsInStock = {units} WHERE productId = '{product}'")
}
