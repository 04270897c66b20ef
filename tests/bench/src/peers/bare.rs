//! The least that a gRPC server on tonic can do: no token is checked, and each reply is made once and then looked up.

use std::convert::Infallible;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use aws_sdk_dynamodb::config::retry::RetryConfig;
use aws_sdk_dynamodb::config::{BehaviorVersion, Credentials, Region, StalledStreamProtectionConfig};
use aws_sdk_dynamodb::types::AttributeValue::{N, S};
use aws_sdk_dynamodb::types::ReturnConsumedCapacity::Indexes;
use aws_sdk_dynamodb::types::ReturnValue;
use aws_sdk_dynamodb::{Client, Config};
use bytes::{Buf, BufMut, Bytes};
use prost::Message as _;
use tokio::net::TcpListener;
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};
use tonic::server::Grpc;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tonic::{Request, Response, Status};
use tower::service_fn;

use crate::data::{Data, Message, TABLE, sort_key};

const DATA: Data = Data::STANDARD;

struct Bare {
    replies: moka::sync::Cache<Vec<u8>, Bytes>,
    dynamodb: Option<Client>,
}

pub async fn serve(listener: TcpListener, dynamodb: Option<String>) -> Result<()> {
    let bare = Arc::new(Bare { replies: moka::sync::Cache::new(1 << 20), dynamodb: dynamodb.map(client) });
    let service = service_fn(move |request: http::Request<tonic::body::Body>| {
        let (bare, updates) = (bare.clone(), request.uri().path().ends_with("CountView"));
        let method = service_fn(move |request: Request<Bytes>| {
            let bare = bare.clone();
            async move {
                let reply = bare.answer(request.get_ref(), updates).await;
                reply.map(Response::new).map_err(|error| Status::internal(error.to_string()))
            }
        });
        async move { Ok::<_, Infallible>(Grpc::new(Raw).unary(method, request).await) }
    });
    let connections = TcpIncoming::from(listener).with_nodelay(Some(true));
    Ok(Server::builder().serve_with_incoming(service, connections).await?)
}

impl Bare {
    async fn answer(&self, request: &[u8], updates: bool) -> Result<Bytes> {
        if let Some(client) = &self.dynamodb {
            // Boxed, so that the future of a bare call stays small.
            Box::pin(forward(client, request, updates)).await?;
        }
        if let Some(reply) = self.replies.get(request) {
            return Ok(reply);
        }
        let message = match named(request)? {
            (doc, false) => DATA.stored(doc),
            (doc, true) => {
                Message { docs: DATA.folder_docs(doc).map(|doc| DATA.stored(doc)).collect(), ..Message::default() }
            }
        };
        let reply = Bytes::from(message.encode_to_vec());
        self.replies.insert(request.into(), reply.clone());
        Ok(reply)
    }
}

/// The document that a request names, and whether it asks for its whole folder.
fn named(request: &[u8]) -> Result<(u64, bool)> {
    let Message { folder, id, .. } = Message::decode(request)?;
    let name = if id.is_empty() { &folder } else { &id };
    Ok((name.get(1..).context("no folder")?.parse()?, id.is_empty()))
}

/// The items that come back are dropped: turning them into the reply is work that only Leadkey does.
async fn forward(client: &Client, request: &[u8], updates: bool) -> Result<()> {
    let (doc, lists) = named(request)?;
    let (partition, sort) = (S(DATA.partition_key(doc)), S(sort_key(doc)));
    let found = if lists {
        let query = (client.query().table_name(TABLE).limit(50).return_consumed_capacity(Indexes))
            .key_condition_expression("PK = :folder AND begins_with(SK, :docs)")
            .expression_attribute_values(":folder", partition)
            .expression_attribute_values(":docs", S("DOC#".into()));
        query.send().await?.count == 50
    } else if updates {
        let update = (client.update_item().table_name(TABLE).key("PK", partition).key("SK", sort))
            .update_expression("SET etag = :etag ADD #views :one")
            .condition_expression("attribute_exists(PK)")
            .expression_attribute_names("#views", "views")
            .expression_attribute_values(":one", N("1".into()))
            .expression_attribute_values(":etag", S(format!("{:022}", fastrand::u64(..))));
        update.return_values(ReturnValue::AllNew).return_consumed_capacity(Indexes).send().await?.attributes.is_some()
    } else {
        let get = client.get_item().table_name(TABLE).key("PK", partition).key("SK", sort);
        get.return_consumed_capacity(Indexes).send().await?.item.is_some()
    };
    ensure!(found, "DynamoDB lacks document {doc}");
    Ok(())
}

fn client(endpoint: String) -> Client {
    let config = (Config::builder().behavior_version(BehaviorVersion::latest()).endpoint_url(endpoint))
        .region(Region::from_static("us-east-1"))
        .credentials_provider(Credentials::new("dummy", "dummy", None, None, "benchmark"))
        .retry_config(RetryConfig::disabled())
        .stalled_stream_protection(StalledStreamProtectionConfig::disabled());
    Client::from_conf(config.build())
}

/// Messages as their bytes.
#[derive(Clone, Copy)]
struct Raw;

impl Codec for Raw {
    type Encode = Bytes;
    type Decode = Bytes;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for Raw {
    type Item = Bytes;
    type Error = Status;

    fn encode(&mut self, message: Bytes, output: &mut EncodeBuf<'_>) -> Result<(), Status> {
        output.put_slice(&message);
        Ok(())
    }
}

impl Decoder for Raw {
    type Item = Bytes;
    type Error = Status;

    fn decode(&mut self, input: &mut DecodeBuf<'_>) -> Result<Option<Bytes>, Status> {
        Ok(Some(input.copy_to_bytes(input.remaining())))
    }
}
