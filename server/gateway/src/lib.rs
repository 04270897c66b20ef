//! Leadkey's identity, policy, cache, budgets and execution, with no transport.
