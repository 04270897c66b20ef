//! Calls to one case's methods, as plain maps.

use std::cell::{Cell, RefCell};

use prost::Message;

use super::server::Server;
use super::world::Answer;
use crate::case::{BATCHED, Call};
use crate::schema::Schema;
use crate::site::Site;
use crate::value::{Map, Value};
use crate::wire;

/// No generated list has as many items.
const MOST_PAGES: usize = 50;

pub struct Connection<'a> {
    pub server: &'a Server,
    pub schema: &'a Schema,
    pub site: Site,
    pub calls: &'a Cell<u64>,
    /// The message of the last call's refusal, for reports.
    pub message: RefCell<String>,
}

/// How a call is sent.
#[derive(Default, Clone, Copy)]
pub struct Manner {
    pub keyed: bool,
    pub capped: bool,
}

impl Connection<'_> {
    /// Sends a call whose request has real etags. A paged query is followed to its end.
    pub async fn send(&self, call: &Call, manner: Manner) -> Answer {
        let method = &self.schema.methods[&call.method];
        let mut request = call.request.as_map().clone();
        if !method.request.has("page_token") {
            return self.once(call, &request, manner).await.map(Value::Map);
        }
        let limit = method.steps[0].query.limit.unwrap_or(100);
        let size = request.get("page_size").map_or(limit, |size| limit.min(size.as_int() as usize));
        let mut items = Vec::new();
        for _ in 0..MOST_PAGES {
            let mut page = self.once(call, &request, manner).await?;
            let (token, found) = (page.remove("next_page_token"), page.get("items").map_or(&[][..], Value::as_list));
            if found.len() > size || (token.is_some() && found.len() < size) {
                return Err(format!("a page of {} items, where {size} were asked for", found.len()));
            }
            items.extend_from_slice(found);
            match token {
                Some(token) => request.insert("page_token", token),
                None if items.is_empty() => return Ok(Value::Map(Map::new())),
                None => return Ok(Value::Map(Map::from([("items", Value::List(items))]))),
            };
        }
        Err("pages without end".into())
    }

    /// Sends a single write as the one element of its batched twin, and answers as the single write would.
    pub async fn send_batched(&self, call: &Call) -> Answer {
        let request = Map::from([("requests", Value::List(vec![call.request.clone()]))]);
        let twin = Call { method: call.method + BATCHED, ..call.clone() };
        let response = self.once(&twin, &request, Manner::default()).await?;
        let only = |name| response.get(name).map_or(&[][..], Value::as_list);
        match (only("statuses"), only("books")) {
            ([status], [_]) if status.as_text() != "OK" => Err(status.as_text().into()),
            ([_], [_]) if self.schema.methods[&call.method].outputs.is_empty() => Ok(Value::Map(Map::new())),
            ([_], [book]) => Ok(book.clone()),
            _ => Err("a batch of one without one status and one item".into()),
        }
    }

    async fn once(&self, call: &Call, request: &Map, manner: Manner) -> Result<Map, String> {
        let method = &self.schema.methods[&call.method];
        let path = format!("/s{}.M{}/{}", self.site.slot, call.method, if manner.capped { "Capped" } else { "Call" });
        let mut metadata = vec![("authorization".into(), self.server.authorization(self.site.run, call.caller))];
        if manner.keyed {
            metadata.push(("idempotency-key".into(), call.id.to_string()));
        }
        self.calls.set(self.calls.get() + 1);
        let client = &self.server.clients[call.id % self.server.clients.len()];
        let request = self.site.to_real(self.schema, request);
        let answer = client.call(&path, wire::encode(&method.request, &request).into(), &metadata).await;
        let result = answer.map_err(|error| error.to_string())?.result;
        self.message.replace(result.as_ref().err().map_or("", tonic::Status::message).into());
        match result {
            Ok(response) => Ok(self.site.to_model(self.schema, &wire::decode(&method.response, &response))),
            Err(status) => match tonic_types::pb::Status::decode(status.details()) {
                Ok(details) if details.code != 0 => Err(wire::reason(&details)),
                _ => Err(format!("{:?}: {}", status.code(), status.message())),
            },
        }
    }
}
