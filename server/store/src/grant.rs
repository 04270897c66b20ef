//! What one tenant may reach, for a backend that can enforce it.

use crate::Text;

/// Part of a table or of one index.
#[derive(Debug, Clone, PartialEq)]
pub struct Grant {
    /// The deployed name.
    pub table: Text,
    pub index: Option<Text>,
    pub writable: bool,
    /// The values of the first partition key attribute: these literals in order, with any text between each two.
    pub partition: Vec<String>,
}
