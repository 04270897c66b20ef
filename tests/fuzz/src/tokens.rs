//! Page, session and resume tokens in real calls: as any text, and as any contents under a true seal.
//! Whatever one holds, the call ends, and shows nothing of another tenant.

use std::sync::Arc;

use leadkey_error::Reason;
use leadkey_gateway::{Call, Gateway, Reply};
use leadkey_schema::Method;
use prost::Message;
use prost_reflect::DynamicMessage;
use serde_json::{Value as Json, json};

use crate::input::Input;
use crate::protos::Proto;
use crate::stage::Stage;

/// In every item of the other tenant.
const FOREIGN: &str = "foreign";
const READS: &str = "patterns/reads.proto";
const BOARD: &str = "watch/board.proto";
const SESSION: &str = "session";

/// A schema, a method, and where its token goes.
const USES: [(&str, &str, &str); 10] = [
    (READS, "ListRows", "page_token"),
    (READS, "ListRowsNow", "page_token"),
    (READS, "ListByRank", "page_token"),
    (READS, "ListByRandomShard", "page_token"),
    (READS, "ListParts", "page_token"),
    (READS, "ListHits", "page_token"),
    (READS, "GetFamily", "page_token"),
    (BOARD, "List", SESSION),
    (BOARD, "Watch", "resume_token"),
    (BOARD, "WatchBoth", "resume_token"),
];

struct Tenants {
    stage: Stage,
    own: String,
    session: Option<String>,
}

thread_local!(static TENANTS: Tenants = Tenants::new());

impl Tenants {
    fn new() -> Self {
        let mut tenants = Self { stage: Stage::new(), own: String::new(), session: None };
        for (tenant, text) in [("other", FOREIGN), ("own", "own")] {
            tenants.own = tenants.stage.authorization(Proto::named(BOARD).schema(), Some(tenant));
            for rank in 0..6 {
                let id = format!("{text}{rank}");
                let writes = [
                    (READS, "PutRows", json!({ "rows": [{ "id": id, "rank": rank }] })),
                    (READS, "CreateHit", json!({ "id": id })),
                    (BOARD, "Put", json!({ "note": { "id": id } })),
                ];
                for (proto, method, request) in writes {
                    let reply = tenants.call(proto, method, request, None);
                    tenants.session = reply.result.map(|_| reply.session).unwrap();
                }
            }
        }
        tenants
    }

    fn gateway(&self, proto: &str) -> Arc<Gateway> {
        self.stage.gateway_of(Proto::named(proto))
    }

    fn call(&self, proto: &str, name: &str, request: Json, session: Option<&str>) -> Reply {
        let method = method(proto, name);
        let body = DynamicMessage::deserialize(method.descriptor.input(), request).unwrap().encode_to_vec().into();
        let call = Call { body, authorization: Some(&self.own), session, ..Call::default() };
        self.stage.call(&self.gateway(proto), method, call)
    }

    fn present(&self, (proto, name, place): (&str, &str, &str), token: &str) -> Reply {
        match place {
            SESSION => self.call(proto, name, json!({}), Some(token)),
            "page_token" => self.call(proto, name, json!({ place: token, "page_size": 2 }), None),
            _ => self.call(proto, name, json!({ place: token, "start_time": "2020-01-01T00:00:00Z" }), None),
        }
    }

    fn issued(&self, used @ (proto, name, place): (&str, &str, &str)) -> String {
        let response = self.present(used, "").result.unwrap();
        let response = DynamicMessage::decode(method(proto, name).descriptor.output(), response).unwrap();
        let field = response.get_field_by_name(place).or_else(|| response.get_field_by_name("next_page_token"));
        field.and_then(|token| token.as_str().map(String::from)).or(self.session.clone()).unwrap()
    }
}

fn method(proto: &str, name: &str) -> &'static Method {
    Proto::named(proto).schema().methods.iter().find(|method| method.descriptor.name() == name).unwrap()
}

pub fn seeds() -> Vec<Vec<u8>> {
    TENANTS.with(|tenants| {
        let of_use = |(at, used): (usize, (&str, _, _))| {
            let token = tenants.issued(used);
            let contents = tenants.gateway(used.0).parts().sealer.open(&[], &token);
            assert_eq!(contents.is_some(), cfg!(fuzzing), "only a build for fuzzing opens a token in any context");
            [[&[at as u8, 0], token.as_bytes()].concat(), [vec![at as u8, 1], contents.unwrap_or_default()].concat()]
        };
        USES.into_iter().enumerate().flat_map(of_use).collect()
    })
}

pub fn run(bytes: &[u8]) {
    let mut input = Input(bytes);
    let (used, is_sealed) = (*input.pick(&USES), input.below(8) > 0);
    TENANTS.with(|tenants| {
        let token = match is_sealed {
            true => tenants.gateway(used.0).parts().sealer.seal(&[], input.rest()),
            false => String::from_utf8_lossy(input.rest()).into(),
        };
        match tenants.present(used, &token).result {
            Ok(response) => assert!(!String::from_utf8_lossy(&response).contains(FOREIGN)),
            Err(error) => {
                let expected = [Reason::BadPageToken, Reason::BadResumeToken, Reason::ChangesGone, Reason::BadRequest];
                assert!(used.2 != SESSION && expected.contains(&error.reason()), "{error}");
            }
        }
    });
}
