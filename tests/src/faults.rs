//! What a [`Proxy`](crate::Proxy) can do to a request.

use std::time::Duration;

use serde_json::Value;
use tokio_util::sync::CancellationToken;

/// A request to DynamoDB.
#[derive(Debug, Clone)]
pub struct Request {
    /// Such as `GetItem`.
    pub operation: String,
    pub body: Value,
    /// The id of the credentials that signed it.
    pub access_key: String,
}

impl Request {
    /// Whether it is this operation, or in the class `"read"`, `"write"` (of items) or `"any"` (of those two). A request
    /// that keeps the control table's records is only of the class `"control"`.
    pub fn is(&self, kind: &str) -> bool {
        if self.is_control() { kind == "control" } else { self.is_like(kind) }
    }

    fn is_control(&self) -> bool {
        let first_part = self.body["TransactItems"][0].as_object().and_then(|part| part.values().next());
        let table = first_part.unwrap_or(&self.body)["TableName"].as_str().unwrap_or_default();
        self.is_like("any") && (table.ends_with("control") || self.body["Select"] == "COUNT")
    }

    pub(crate) fn is_like(&self, kind: &str) -> bool {
        let among = |names: &[&str]| names.contains(&self.operation.as_str());
        match kind {
            "read" => among(&["GetItem", "BatchGetItem", "TransactGetItems", "Query", "Scan", "SearchVectors"]),
            "write" => among(&["PutItem", "UpdateItem", "DeleteItem", "BatchWriteItem", "TransactWriteItems"]),
            "any" => self.is_like("read") || self.is_like("write"),
            operation => self.operation == operation,
        }
    }

    pub fn is_eventually_consistent(&self) -> bool {
        let mut batches = self.body["RequestItems"].as_object().into_iter().flat_map(|tables| tables.values());
        let consistent = self.body["ConsistentRead"] == true || batches.any(|table| table["ConsistentRead"] == true);
        self.is("read") && !self.is("TransactGetItems") && !consistent
    }
}

#[derive(Debug, Clone)]
pub enum Fault {
    /// Applied, and the connection is cut in place of the reply.
    LostReply,
    /// Never applied, and the connection is cut.
    LostRequest,
    /// The connection is cut at once, and the request is applied when the gate opens.
    LateWrite(Gate),
    /// Applied, and answered, when the gate opens.
    HoldRequest(Gate),
    /// Applied at once, and answered when the gate opens.
    HoldReply(Gate),
    /// Not applied: a throttling error with its reason, or a transaction cancelled for throttling.
    Throttle,
    /// Not applied: it met another transaction.
    Conflict,
    /// Not applied: the role may not do it.
    Denied,
    /// Not applied: HTTP 500.
    ServerError,
    /// An eventually consistent read is answered by a replica that lags by up to this long. The replica never goes
    /// back, and others' requests pass untouched.
    Stale(Duration),
    /// A batch is served in its first half, and the rest is returned as unprocessed.
    Unprocessed,
}

/// Holds a request at a known point, so that a test can order a race.
#[derive(Debug, Clone, Default)]
pub struct Gate {
    reached: CancellationToken,
    opened: CancellationToken,
    passed: CancellationToken,
    opens_after: Option<Duration>,
}

impl Gate {
    pub fn closed() -> Self {
        Self::default()
    }

    /// Holds each request for this long.
    pub fn after(delay: Duration) -> Self {
        Self { opens_after: Some(delay), ..Self::default() }
    }

    /// Waits until a request is held here.
    pub async fn reached(&self) {
        crate::eventually("a request to reach the gate", async || self.reached.is_cancelled().then_some(())).await;
    }

    /// Lets requests through, and waits until one has been applied.
    pub async fn open(&self) {
        self.opened.cancel();
        crate::eventually("a request to pass the gate", async || self.passed.is_cancelled().then_some(())).await;
    }

    pub(crate) async fn pass<T>(&self, then: impl Future<Output = T>) -> T {
        self.reached.cancel();
        let _ = tokio::time::timeout(self.opens_after.unwrap_or(Duration::MAX), self.opened.cancelled()).await;
        let outcome = then.await;
        self.passed.cancel();
        outcome
    }
}
