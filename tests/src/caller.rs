//! Someone with a token who calls a sidecar.

use std::sync::{Arc, Mutex};

use bytes::Bytes;
use leadkey_grpc::Address;
use leadkey_grpc::client::{self, Answer, Client};
use prost_reflect::MethodDescriptor;
use serde_json::Value;
use tonic::transport::ClientTlsConfig;

use crate::Reply;

/// A connection and the methods learnt over it. Callers share one, and so follow their sidecar through a restart.
#[derive(Default)]
pub(crate) struct Link(Mutex<Option<(Client, Vec<MethodDescriptor>)>>);

impl Link {
    pub(crate) async fn connect(&self, address: &Address, tls: Option<ClientTlsConfig>) {
        self.learn(Client::connect(address, tls).await.unwrap()).await;
    }

    pub(crate) fn client(&self) -> Client {
        self.0.lock().unwrap().as_ref().expect("the sidecar has started").0.clone()
    }

    /// Where reflection has been turned off, the methods learnt before are kept.
    pub(crate) async fn learn(&self, client: Client) {
        let earlier = self.0.lock().unwrap().as_ref().map(|(_, methods)| methods.clone());
        let methods = client.methods().await.or_else(|error| earlier.ok_or(error)).unwrap();
        *self.0.lock().unwrap() = Some((client, methods));
    }

    pub(crate) fn methods(&self) -> Vec<MethodDescriptor> {
        self.0.lock().unwrap().as_ref().expect("the sidecar has started").1.clone()
    }
}

/// Cheap to clone, and free to move to another task.
#[derive(Clone)]
pub struct Caller {
    pub(crate) link: Arc<Link>,
    pub(crate) metadata: Vec<(String, String)>,
}

impl Caller {
    /// The same caller, also sending this metadata.
    pub fn with(&self, name: &str, value: &str) -> Self {
        let mut caller = self.clone();
        caller.metadata.push((name.into(), value.into()));
        caller
    }

    /// Someone with no token, on a connection without TLS to a sidecar that the test runs itself.
    pub async fn at(address: &Address) -> Self {
        let link = Arc::<Link>::default();
        link.connect(address, None).await;
        Self { link, metadata: Vec::new() }
    }

    /// The same caller, on a new connection without TLS.
    pub async fn reconnected(&self, address: &Address) -> Self {
        Self { metadata: self.metadata.clone(), ..Self::at(address).await }
    }

    pub fn with_idempotency_key(&self, key: &str) -> Self {
        self.with("idempotency-key", key)
    }

    /// `method` is a full name, or enough of its end, such as `GetProduct`.
    pub async fn call(&self, method: &str, request: Value) -> Reply {
        let encoded = client::encode(self.method(method).input(), &request.to_string());
        self.call_encoded(method, encoded.unwrap_or_else(|error| panic!("{method}: {error}")).into()).await
    }

    pub async fn call_encoded(&self, method: &str, request: Vec<u8>) -> Reply {
        Reply::decode(self.send(method, request.into()).await, self.method(method).output())
    }

    /// Leaves the response encoded.
    pub async fn send(&self, method: &str, request: Bytes) -> Answer {
        self.link.client().call(&client::path_of(&self.method(method)), request, &self.metadata).await.unwrap()
    }

    /// Follows `next_page_token` to the end, and gives each page's elements of the repeated field `list`.
    pub async fn pages(&self, method: &str, mut request: Value, list: &str) -> Vec<Vec<Value>> {
        let mut pages = Vec::new();
        while pages.len() < 10_000 {
            let page = self.call(method, request.clone()).await.ok();
            pages.push(page[list].as_array().cloned().unwrap_or_default());
            match page.get("next_page_token") {
                Some(token) => request["page_token"] = token.clone(),
                None => return pages,
            }
        }
        panic!("{method} never gave its last page");
    }

    pub fn method(&self, name: &str) -> MethodDescriptor {
        let mut methods = self.link.methods();
        methods.retain(|method| client::is_named(method, name));
        assert_eq!(methods.len(), 1, "`{name}` must name exactly one method");
        methods.remove(0)
    }
}
