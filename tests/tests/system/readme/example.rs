use futures_util::TryStreamExt;
use tidings_client::{Client, Error, Start, attr};

#[derive(serde::Deserialize)]
struct LowStock {
    id: String,
    stock: i32,
}

pub async fn watch_stock(broker: &str, mut reorder: impl FnMut(&str, i32)) -> Result<(), Error> {
    let client = Client::connect(broker).await?;
    let subscription = client.subscribe("LowStock").filter(attr("stock").gt(200)).from(Start::Oldest);
    let mut events = subscription.open::<LowStock>().await?;
    while let Some(event) = events.try_next().await? {
        reorder(&event.data.id, event.data.stock);
    }
    Ok(())
}
