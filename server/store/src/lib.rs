//! Items, conditions, capacity rules and the traits that every Leadkey backend implements.

pub mod capacity;
pub mod clock;
mod condition;
pub mod duration;
mod error;
pub mod expression;
mod feed;
mod grant;
mod item;
mod json;
pub mod limits;
mod number;
mod position;
mod request;
pub mod settings;
mod store;
mod table;
mod update;
mod validate;
mod value;
mod vector;

pub use capacity::{Capacity, Charge, Metered};
pub use condition::{Comparison, Condition, Operand};
pub use error::{Error, Result};
pub use feed::{ChangeFeed, ChangeLog, FeedPage, FeedReader, FeedStart, ImageId, ItemChange, LogPage};
pub use grant::Grant;
pub use item::{Item, ItemBuilder, Path, Segment};
pub use number::{Number, NumberError};
pub use position::{FeedPosition, Mark, Sequence, micros};
pub use request::{Batch, Change, ItemKey, Page, Query, Scan, SortRange, Write};
pub use store::{Store, TableAdmin};
pub use table::{IndexDefinition, KeyAttribute, KeySchema, Projection, TableDefinition};
pub use update::{Action, Term, apply};
pub use validate::{
    condition_fits, validate_batch, validate_definition, validate_item, validate_key, validate_key_values,
    validate_layout, validate_query, validate_scan, validate_search, validate_write,
};
pub use value::{Kind, Text, Value};
pub use vector::{Distance, Hits, Search, Vector};
