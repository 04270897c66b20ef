//! DynamoDB's limits, which hold on every backend.

pub const ITEM_BYTES: usize = 400 * 1024;
pub const PARTITION_KEY_BYTES: usize = 2048;
pub const SORT_KEY_BYTES: usize = 1024;
/// A top-level value is at level 1.
pub const NESTING: usize = 32;
pub const PAGE_BYTES: usize = 1024 * 1024;
pub const BATCH_GET_KEYS: usize = 100;
pub const BATCH_PUT_ITEMS: usize = 25;
pub const BATCH_BYTES: usize = 16 * 1024 * 1024;
pub const TRANSACTION_ACTIONS: usize = 100;
pub const TRANSACTION_BYTES: usize = 4 * 1024 * 1024;
