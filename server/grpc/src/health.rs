//! `grpc.health.v1.Health`, for the server as a whole and for each of the schema's services.

use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use hyper::body::Incoming;
use tonic::body::Body;
use tonic::{Request, Response, Status};
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_server::{Health, HealthServer};
use tonic_health::pb::{HealthCheckRequest, HealthCheckResponse};
use tower::ServiceExt;

use crate::Server;

pub(crate) const PREFIX: &str = "/grpc.health.v1.Health/";
/// The largest request to health or reflection.
pub(crate) const BUILT_IN_MESSAGE_BYTES: usize = 16 << 10;

pub(crate) async fn serve(server: Arc<Server>, request: http::Request<Incoming>) -> http::Response<Body> {
    let service = HealthServer::new(Checks(server)).max_decoding_message_size(BUILT_IN_MESSAGE_BYTES);
    let Ok(response) = service.oneshot(request).await;
    response
}

struct Checks(Arc<Server>);

impl Checks {
    fn status(&self, service: &str) -> ServingStatus {
        let gateway = self.0.gateway();
        let mut served = gateway.schema().methods.iter().map(|method| method.descriptor.parent_service());
        if !service.is_empty() && !served.any(|served| served.full_name() == service) {
            ServingStatus::ServiceUnknown
        } else if self.0.is_draining() {
            ServingStatus::NotServing
        } else {
            ServingStatus::Serving
        }
    }
}

fn answer(status: ServingStatus) -> HealthCheckResponse {
    HealthCheckResponse { status: status.into() }
}

#[tonic::async_trait]
impl Health for Checks {
    async fn check(&self, request: Request<HealthCheckRequest>) -> Result<Response<HealthCheckResponse>, Status> {
        match self.status(&request.get_ref().service) {
            ServingStatus::ServiceUnknown => Err(Status::not_found("the schema has no such service")),
            status => Ok(Response::new(answer(status))),
        }
    }

    type WatchStream = BoxStream<'static, Result<HealthCheckResponse, Status>>;

    /// Ends when the drain begins, so that no watcher holds it up.
    async fn watch(&self, request: Request<HealthCheckRequest>) -> Result<Response<Self::WatchStream>, Status> {
        let now = stream::iter([self.status(&request.get_ref().service)]);
        let draining = stream::once(self.0.draining.clone().cancelled_owned()).map(|()| ServingStatus::NotServing);
        Ok(Response::new(now.chain(draining).map(answer).map(Ok).boxed()))
    }
}
