//! Server reflection over the schema in force.
//!
//! tonic's own service is fixed when it is built, and drops custom options by re-encoding the descriptors.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use http::Uri;
use hyper::body::Incoming;
use leadkey_gateway::Gateway;
use prost_reflect::{DescriptorPool, FileDescriptor};
use tonic::body::Body;
use tonic::{Code, Request, Response, Status, Streaming};
use tonic_reflection::pb::v1::server_reflection_request::MessageRequest as Question;
use tonic_reflection::pb::v1::server_reflection_response::MessageResponse as Answer;
use tonic_reflection::pb::v1::server_reflection_server::{ServerReflection, ServerReflectionServer};
use tonic_reflection::pb::{v1 as pb, v1alpha};
use tower::ServiceExt;

use crate::Server;
use crate::health::BUILT_IN_MESSAGE_BYTES;

const V1: &str = "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo";
pub(crate) const PATHS: [&str; 2] = [V1, "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"];

/// Health, reflection, and the error details that clients look up to print a refusal.
pub(crate) static BUILT_IN: LazyLock<DescriptorPool> = LazyLock::new(|| {
    let mut pool = DescriptorPool::global();
    let health = tonic_health::pb::FILE_DESCRIPTOR_SET;
    for files in [health, pb::FILE_DESCRIPTOR_SET, v1alpha::FILE_DESCRIPTOR_SET, tonic_types::pb::FILE_DESCRIPTOR_SET] {
        if let Err(error) = pool.decode_file_descriptor_set(files) {
            tracing::error!(%error, "a built-in descriptor is missing from reflection");
        }
    }
    pool
});

pub(crate) async fn serve(server: Arc<Server>, mut request: http::Request<Incoming>) -> http::Response<Body> {
    // The two versions differ in name alone.
    *request.uri_mut() = Uri::from_static(V1);
    let service = ServerReflectionServer::new(Mirror(server)).max_decoding_message_size(BUILT_IN_MESSAGE_BYTES);
    let Ok(response) = service.oneshot(request).await;
    response
}

struct Mirror(Arc<Server>);

#[tonic::async_trait]
impl ServerReflection for Mirror {
    type ServerReflectionInfoStream = BoxStream<'static, Result<pb::ServerReflectionResponse, Status>>;

    async fn server_reflection_info(
        &self,
        requests: Request<Streaming<pb::ServerReflectionRequest>>,
    ) -> Result<Response<Self::ServerReflectionInfoStream>, Status> {
        let server = self.0.clone();
        let responses = requests.into_inner().map(move |request| {
            let request = request?;
            let found = request.message_request.as_ref().and_then(|question| answer(&server.gateway(), question));
            let missing = || pb::ErrorResponse { error_code: Code::NotFound as i32, error_message: "not found".into() };
            Ok(pb::ServerReflectionResponse {
                valid_host: request.host.clone(),
                message_response: Some(found.unwrap_or_else(|| Answer::ErrorResponse(missing()))),
                original_request: Some(request),
            })
        });
        Ok(Response::new(responses.boxed()))
    }
}

fn answer(gateway: &Gateway, question: &Question) -> Option<Answer> {
    let schema = gateway.schema();
    let mut pools = [&schema.pool, &BUILT_IN].into_iter();
    match question {
        Question::ListServices(_) => {
            let served = schema.methods.iter().map(|method| method.descriptor.parent_service().clone());
            let names: BTreeSet<_> = served.chain(BUILT_IN.services()).map(|it| it.full_name().to_owned()).collect();
            let service = names.into_iter().map(|name| pb::ServiceResponse { name }).collect();
            Some(Answer::ListServicesResponse(pb::ListServiceResponse { service }))
        }
        Question::FileByFilename(name) => pools.find_map(|pool| pool.get_file_by_name(name)).map(with_imports),
        Question::FileContainingSymbol(symbol) => pools.find_map(|pool| file_of(pool, symbol)).map(with_imports),
        Question::FileContainingExtension(wanted) => {
            let extended = schema.pool.get_message_by_name(&wanted.containing_type)?;
            Some(with_imports(extended.get_extension(wanted.extension_number.try_into().ok()?)?.parent_file()))
        }
        Question::AllExtensionNumbersOfType(name) => {
            let extended = pools.find_map(|pool| pool.get_message_by_name(name))?;
            Some(Answer::AllExtensionNumbersResponse(pb::ExtensionNumberResponse {
                base_type_name: name.clone(),
                extension_number: extended.extensions().map(|extension| extension.number() as i32).collect(),
            }))
        }
    }
}

fn file_of(pool: &DescriptorPool, symbol: &str) -> Option<FileDescriptor> {
    let named = (pool.get_service_by_name(symbol).map(|service| service.parent_file()))
        .or_else(|| pool.get_message_by_name(symbol).map(|message| message.parent_file()))
        .or_else(|| pool.get_enum_by_name(symbol).map(|choices| choices.parent_file()))
        .or_else(|| pool.get_extension_by_name(symbol).map(|extension| extension.parent_file()));
    named.or_else(|| {
        let (parent, member) = symbol.rsplit_once('.')?;
        match pool.get_service_by_name(parent) {
            Some(service) => service.methods().any(|method| method.name() == member).then(|| service.parent_file()),
            None => Some(pool.get_message_by_name(parent)?.get_field_by_name(member)?.parent_file()),
        }
    })
}

/// The file, then everything that it imports.
fn with_imports(file: FileDescriptor) -> Answer {
    let (mut pending, mut seen, mut file_descriptor_proto) = (vec![file], BTreeSet::new(), Vec::new());
    while let Some(file) = pending.pop() {
        if seen.insert(file.name().to_owned()) {
            file_descriptor_proto.push(file.encode_to_vec());
            pending.extend(file.dependencies());
        }
    }
    Answer::FileDescriptorResponse(pb::FileDescriptorResponse { file_descriptor_proto })
}
