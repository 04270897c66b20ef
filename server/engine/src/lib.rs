//! Leadkey's embedded partition engine.
