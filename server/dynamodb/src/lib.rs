//! Leadkey's store over Amazon DynamoDB.
