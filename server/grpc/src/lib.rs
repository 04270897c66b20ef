//! Serves a Leadkey gateway over gRPC.
