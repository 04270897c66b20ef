//! Items, conditions, capacity rules and the traits that every Leadkey backend implements.
