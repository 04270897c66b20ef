//! Other writers' spellings of a value, such as 1 for true, a set for a list, or JSON text for a message.
//!
//! A record holds every value in the form of its type, so that nothing else needs to know of these. `read` converts a
//! stored value to that form, and `write` converts a new value back to the form that the item had.

mod former;
pub(crate) mod json;
mod read;
mod write;
