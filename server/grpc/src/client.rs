//! A client that learns a server's methods by reflection and speaks JSON, for `leadkey call` and for tests.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use prost::Message;
use prost_reflect::{DescriptorPool, DynamicMessage, MessageDescriptor, MethodDescriptor};
use tonic::client::Grpc;
use tonic::metadata::{AsciiMetadataKey, AsciiMetadataValue};
use tonic::transport::{Channel, ClientTlsConfig, Endpoint};
use tonic::{Code, Request, Response, Status, Streaming};
use tonic_reflection::pb::v1::ServerReflectionRequest;
use tonic_reflection::pb::v1::server_reflection_client::ServerReflectionClient;
use tonic_reflection::pb::v1::server_reflection_request::MessageRequest as Question;
use tonic_reflection::pb::v1::server_reflection_response::MessageResponse as Reflected;

use crate::codec::Raw;
use crate::dev::{TOKEN_PATH, TokenRequest};
use crate::reflection::BUILT_IN;
use crate::{Address, masks};

const ERROR_INFO: &str = "google.rpc.ErrorInfo";

pub type Error = Box<dyn std::error::Error + Send + Sync>;

#[derive(Clone)]
pub struct Client(Channel);

pub struct Answer<T = Bytes> {
    pub result: Result<T, Status>,
    /// Every `leadkey-` entry.
    pub metadata: BTreeMap<String, String>,
}

impl<T> Answer<T> {
    fn new(outcome: Result<Response<T>, Status>) -> Self {
        let headers = outcome.as_ref().map_or_else(Status::metadata, Response::metadata).clone().into_headers();
        let ours = headers.iter().filter(|(name, _)| name.as_str().starts_with("leadkey-"));
        let metadata = ours.filter_map(|(name, value)| Some((name.to_string(), value.to_str().ok()?.into()))).collect();
        Self { result: outcome.map(Response::into_inner), metadata }
    }
}

fn request(message: Bytes, metadata: &[(String, String)]) -> Result<Request<Bytes>, Error> {
    let mut request = Request::new(message);
    for (name, value) in metadata {
        let bad = || bad_metadata(name);
        let name = name.parse::<AsciiMetadataKey>().map_err(|_| bad())?;
        request.metadata_mut().append(name, AsciiMetadataValue::try_from(value.as_bytes()).map_err(|_| bad())?);
    }
    Ok(request)
}

impl Client {
    pub async fn connect(address: &Address, tls: Option<ClientTlsConfig>) -> Result<Self, Error> {
        let mut endpoint = Endpoint::from_shared(match address {
            Address::Tcp(host) => format!("{}://{host}", if tls.is_some() { "https" } else { "http" }),
            Address::Unix(_) => address.to_string(),
        })?;
        if let Address::Unix(_) = address {
            endpoint = endpoint.origin(http::Uri::from_static("http://localhost"));
        }
        if let Some(tls) = tls {
            endpoint = endpoint.tls_config(tls)?;
        }
        Ok(Self(endpoint.connect_timeout(Duration::from_secs(5)).connect().await?))
    }

    pub fn channel(&self) -> Channel {
        self.0.clone()
    }

    /// Every method of every service, built-in ones aside.
    pub async fn methods(&self) -> Result<Vec<MethodDescriptor>, Error> {
        let Reflected::ListServicesResponse(list) = self.reflect(Question::ListServices(String::new())).await? else {
            return Err("the server does not list its services".into());
        };
        let names =
            Vec::from_iter(list.service.into_iter().map(|it| it.name).filter(|name| !name.starts_with("grpc.")));
        let mut pool = DescriptorPool::new();
        for name in &names {
            if pool.get_service_by_name(name).is_none()
                && let Reflected::FileDescriptorResponse(files) =
                    self.reflect(Question::FileContainingSymbol(name.clone())).await?
            {
                // A FileDescriptorSet, built without decoding the files so that their options survive.
                let mut set = Vec::new();
                prost::encoding::bytes::encode_repeated(1, &files.file_descriptor_proto, &mut set);
                pool.decode_file_descriptor_set(set.as_slice())?;
            }
        }
        learn_error_details(&mut pool)?;
        let services = names.iter().filter_map(|name| pool.get_service_by_name(name));
        Ok(services.flat_map(|service| Vec::from_iter(service.methods())).collect())
    }

    async fn reflect(&self, question: Question) -> Result<Reflected, Error> {
        let request = ServerReflectionRequest { host: String::new(), message_request: Some(question) };
        let mut client = ServerReflectionClient::new(self.channel()).max_decoding_message_size(usize::MAX);
        let failed = |status: Status| format!("reflection failed: {}", status.message());
        let responses = client.server_reflection_info(futures_util::stream::iter([request])).await.map_err(failed)?;
        let response = responses.into_inner().message().await.map_err(failed)?;
        Ok(response.and_then(|response| response.message_response).ok_or("reflection gave no answer")?)
    }

    /// Calls a path such as `/shop.v1.Shop/GetProduct` with an encoded message.
    pub async fn call(&self, path: &str, message: Bytes, metadata: &[(String, String)]) -> Result<Answer, Error> {
        let codec = Raw(message.len());
        Ok(Answer::new(self.ready().await?.unary(request(message, metadata)?, path.parse()?, codec).await))
    }

    /// As [`Self::call`], for a watch. Returns once the stream is open, or has been refused.
    pub async fn watch(
        &self,
        path: &str,
        message: Bytes,
        metadata: &[(String, String)],
    ) -> Result<Answer<Streaming<Bytes>>, Error> {
        let codec = Raw(message.len());
        Ok(Answer::new(self.ready().await?.server_streaming(request(message, metadata)?, path.parse()?, codec).await))
    }

    async fn ready(&self) -> Result<Grpc<Channel>, Error> {
        let mut grpc = Grpc::new(self.channel()).max_decoding_message_size(usize::MAX);
        grpc.ready().await?;
        Ok(grpc)
    }

    /// Asks a running `leadkey dev` to sign a token.
    pub async fn dev_token(&self, wanted: &TokenRequest) -> Result<String, Error> {
        match self.call(TOKEN_PATH, serde_json::to_vec(wanted)?.into(), &[]).await?.result {
            Ok(token) => Ok(String::from_utf8(token.into())?),
            Err(status) if status.code() == Code::Unimplemented => Err("only `leadkey dev` signs tokens".into()),
            Err(status) => Err(status.message().into()),
        }
    }
}

/// The statuses of a batch hold error details, which JSON can show only where their types are known.
pub fn learn_error_details(pool: &mut DescriptorPool) -> Result<(), Error> {
    if pool.get_message_by_name(ERROR_INFO).is_none()
        && let Some(details) = BUILT_IN.get_message_by_name(ERROR_INFO).map(|info| info.parent_file())
    {
        let files = details.dependencies().chain([details.clone()]);
        pool.add_file_descriptor_protos(files.map(|file| file.file_descriptor_proto().clone()))?;
    }
    Ok(())
}

pub fn path_of(method: &MethodDescriptor) -> String {
    format!("/{}/{}", method.parent_service().full_name(), method.name())
}

/// Whether `name` is `package.Service/Method`, `package.Service.Method`, or the end of either, such as `Method`.
pub fn is_named(method: &MethodDescriptor, name: &str) -> bool {
    let name = name.trim_start_matches('/').replace('/', ".");
    method.full_name().strip_suffix(&name).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}

/// Protobuf's JSON form to its binary form. What a field mask has between backticks is kept as it is.
pub fn encode(kind: MessageDescriptor, json: &str) -> serde_json::Result<Bytes> {
    if let Some(escaped) = masks::escape(&kind, json) {
        let mut message = DynamicMessage::deserialize(kind, escaped)?;
        masks::unescape(&mut message);
        return Ok(message.encode_to_vec().into());
    }
    let mut reader = serde_json::Deserializer::from_str(json);
    let message = DynamicMessage::deserialize(kind, &mut reader)?;
    reader.end()?;
    Ok(message.encode_to_vec().into())
}

/// As [`encode`], for JSON that a person gave.
pub fn encode_request(method: &MethodDescriptor, json: &str) -> Result<Bytes, Error> {
    encode(method.input(), json.trim_start_matches('\u{feff}')).map_err(|cause| {
        let is_mask = cause.to_string().contains("field mask");
        let hint =
            if is_mask { "; in JSON a mask is camelCase names and commas, such as \"name,createTime\"" } else { "" };
        format!("the request is not a {} in JSON: {cause}{hint}", method.input().full_name()).into()
    })
}

pub fn bad_metadata(name: &str) -> String {
    format!("`{name}` and its value are not valid gRPC metadata")
}

/// The name that the gRPC specification gives a code, such as `NOT_FOUND`.
pub fn code_name(code: Code) -> String {
    let mut name = String::new();
    for letter in format!("{code:?}").chars() {
        if letter.is_ascii_uppercase() && !name.is_empty() {
            name.push('_');
        }
        name.push(letter.to_ascii_uppercase());
    }
    name
}

/// The `google.rpc` details of a refusal.
pub fn details(status: &Status) -> Vec<DynamicMessage> {
    let attached = tonic_types::pb::Status::decode(status.details()).unwrap_or_default().details;
    let decoded = attached.into_iter().filter_map(|detail| {
        let kind = BUILT_IN.get_message_by_name(detail.type_url.rsplit('/').next()?)?;
        DynamicMessage::decode(kind, detail.value.as_slice()).ok()
    });
    decoded.collect()
}

/// Whether a sidecar that is still serving has ended a stream, and asks for it to be resumed.
pub fn asks_to_resume(status: &Status) -> bool {
    let info = tonic_types::StatusExt::get_details_error_info(status);
    info.is_some_and(|info| info.reason == "RESUME" && info.metadata.get("cause").is_some_and(|cause| cause != "drain"))
}
