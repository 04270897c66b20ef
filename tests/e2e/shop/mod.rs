//! The example shop, served on each backend.

mod budgets;
mod faults;
mod freshness;
mod malformed;
mod orders;
mod paging;
mod products;

use leadkey_tests::{Caller, Reply};
use serde_json::{Value, json};

pub const SCHEMA: &str = include_str!("../../../examples/shop/shop/v1/shop.proto");

pub async fn create(caller: &Caller, sku: &str, stock: u32) -> Reply {
    caller.call("CreateProduct", json!({"product": {"sku": sku, "name": "Anvil", "stock": stock}})).await
}

pub async fn get(caller: &Caller, sku: &str) -> Reply {
    caller.call("GetProduct", json!({"sku": sku})).await
}

pub async fn restock(caller: &Caller, sku: &str, quantity: i64) -> Reply {
    caller.call("Restock", json!({"sku": sku, "quantity": quantity})).await
}

/// Read past the cache.
pub async fn stock(caller: &Caller, sku: &str) -> i64 {
    let product = get(&caller.with("cache-control", "no-cache"), sku).await.ok();
    product["stock"].as_str().map_or(0, |stock| stock.parse().unwrap())
}

pub async fn buy(caller: &Caller, customer: &str, key: &str, lines: &[(&str, u32)]) -> Reply {
    let lines = Vec::from_iter(lines.iter().map(|(sku, quantity)| json!({"sku": sku, "quantity": quantity})));
    let order = json!({"order": {"customer_id": customer, "lines": lines}});
    caller.with_idempotency_key(key).call("PlaceOrder", order).await
}

/// The request of `ListOpenOrders` for every open order.
pub fn all_open(page_size: usize) -> Value {
    json!({"since": "2000-01-01T00:00:00Z", "page_size": page_size})
}

pub async fn open_orders(caller: &Caller) -> Vec<Value> {
    caller.pages("ListOpenOrders", all_open(100), "orders").await.concat()
}
