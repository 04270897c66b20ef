//! Compiles annotated .proto files into checked Leadkey plans.
