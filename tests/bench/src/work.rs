//! The calls that are measured, to Leadkey and, with the same effect, to DynamoDB's API.

use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use prost::Message as _;
use serde_json::json;

use crate::data::{Data, Message, TABLE, id, sort_key};
use crate::load::{Call, Expect, Work};

/// Numbers of documents that no server holds yet.
static UNUSED: AtomicU64 = AtomicU64::new(100_000_000);

impl Data {
    /// A call for the tenant of `doc`, whose reply must name `doc` and be as long as `bodies` bodies.
    pub fn call(self, method: &'static str, request: Message, doc: u64, bodies: usize) -> Call {
        self.raw_call(method, request.encode_to_vec(), doc, bodies)
    }

    fn raw_call(self, method: &'static str, body: Vec<u8>, doc: u64, bodies: usize) -> Call {
        let holds = if bodies == 0 { String::new() } else { id(doc) };
        let expect = Expect { holds, least_bytes: bodies * self.body_bytes };
        Call { method, tenant: self.tenant(doc), body, idempotency_key: None, expect }
    }

    pub fn keyed(self, method: &'static str, doc: u64) -> Call {
        self.call(method, self.key(doc), doc, 1)
    }

    /// Names one document by its key.
    pub fn by_key(self, method: &'static str) -> Work {
        Rc::new(move |_| self.keyed(method, self.skewed()))
    }

    /// Names each document in turn.
    pub fn by_each_key(self, method: &'static str) -> Work {
        Rc::new(move |serial| self.keyed(method, serial % self.docs()))
    }

    pub fn listing(self, method: &'static str, doc: u64) -> Call {
        let (last, count) = self.folder_end(doc);
        self.call(method, Message { folder: self.folder(doc), ..Message::default() }, last, count)
    }

    /// Lists one folder.
    pub fn by_folder(self, method: &'static str) -> Work {
        Rc::new(move |_| self.listing(method, self.skewed()))
    }

    /// The last document of the folder that holds `doc`, and how many it has.
    pub fn folder_end(self, doc: u64) -> (u64, usize) {
        (self.folder_docs(doc).next_back().unwrap_or(doc), self.folder_docs(doc).count())
    }

    /// New documents of one tenant, which is picked with the usual skew.
    fn unused(self, count: u64) -> Vec<u64> {
        let first = UNUSED.fetch_add(count * self.tenants, Relaxed).next_multiple_of(self.tenants);
        let tenant = self.tenant(self.skewed());
        Vec::from_iter((0..count).map(|place| first + place * self.tenants + tenant))
    }

    pub fn sending(self, method: &'static str, docs: &[u64]) -> Call {
        let request = Message { docs: docs.iter().map(|&doc| self.doc(doc)).collect(), ..Message::default() };
        self.call(method, request, docs[docs.len() - 1], docs.len())
    }

    /// Sends `count` new documents.
    pub fn creating(self, method: &'static str, count: u64) -> Work {
        Rc::new(move |_| self.sending(method, &self.unused(count)))
    }

    pub fn get_item(self) -> Work {
        Rc::new(move |_| {
            let doc = self.skewed();
            let key = json!({"PK": {"S": self.partition_key(doc)}, "SK": {"S": sort_key(doc)}});
            self.raw_call("GetItem", json!({"TableName": TABLE, "Key": key}).to_string().into(), doc, 1)
        })
    }

    pub fn query(self) -> Work {
        Rc::new(move |_| {
            let doc = self.skewed();
            let request = json!({
                "TableName": TABLE,
                "KeyConditionExpression": "PK = :folder AND begins_with(SK, :docs)",
                "ExpressionAttributeValues": {":folder": {"S": self.partition_key(doc)}, ":docs": {"S": "DOC#"}},
                "Limit": 50,
            });
            let (last, count) = self.folder_end(doc);
            self.raw_call("Query", request.to_string().into(), last, count)
        })
    }

    /// A `PutItem` that must create its item or, for more than one, a transaction of them.
    pub fn put_items(self, count: u64) -> Work {
        Rc::new(move |_| {
            let put = |doc| json!({"TableName": TABLE, "Item": self.item(doc), "ConditionExpression": "attribute_not_exists(PK)"});
            let (operation, request) = match self.unused(count).as_slice() {
                &[doc] => ("PutItem", put(doc)),
                docs => {
                    let puts = Vec::from_iter(docs.iter().map(|&doc| json!({"Put": put(doc)})));
                    ("TransactWriteItems", json!({"TransactItems": puts}))
                }
            };
            self.raw_call(operation, request.to_string().into(), 0, 0)
        })
    }
}
