//! What operators do to Leadkey's tables.
