//! A real gateway over a real engine, in this process.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use leadkey_auth::{DevIssuer, Identity, Sealer};
use leadkey_budget::Budgets;
use leadkey_cache::Cache;
use leadkey_catalog::TableNames;
use leadkey_engine::Engine;
use leadkey_error::Reason;
use leadkey_feed as feed;
use leadkey_feed::FeedSource;
use leadkey_gateway::{Call, Gateway, Parts, Reply};
use leadkey_schema::{Method, Schema};
use leadkey_store::{TableAdmin, TableDefinition};
use prost_reflect::DynamicMessage;
use tempfile::TempDir;
use tokio::runtime::Runtime;

use crate::protos::Proto;

/// After this many inputs the stage is built anew, so that what they stored does not slow the rest.
const INPUTS: u32 = 3000;

pub struct Stage {
    gateways: RefCell<HashMap<PathBuf, Arc<Gateway>>>,
    pub runtime: Runtime,
    pub engine: Arc<Engine>,
    pub folder: TempDir,
    issuer: DevIssuer,
    identity: Arc<Identity>,
    inputs: Cell<u32>,
}

pub fn engine_settings() -> leadkey_engine::Settings {
    leadkey_engine::Settings { memory_mb: 32, disk_reserve_mb: Some(0), ..Default::default() }
}

pub fn runtime() -> Runtime {
    tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap()
}

impl Stage {
    pub fn new() -> Self {
        let (folder, issuer) = (TempDir::new().unwrap(), DevIssuer::random());
        Self {
            gateways: RefCell::default(),
            runtime: runtime(),
            engine: Arc::new(Engine::open(folder.path().join("engine"), engine_settings()).unwrap()),
            folder,
            identity: Identity::development(&issuer),
            issuer,
            inputs: Cell::new(0),
        }
    }

    pub fn for_input() -> Rc<Self> {
        thread_local!(static CURRENT: RefCell<Rc<Stage>> = RefCell::new(Rc::new(Stage::new())));
        CURRENT.with_borrow_mut(|stage| {
            if stage.inputs.replace(stage.inputs.get() + 1) == INPUTS {
                stage.gateways.borrow().values().for_each(|gateway| stage.retire(gateway));
                *stage = Rc::new(Self::new());
            }
            stage.clone()
        })
    }

    /// Creates the table unless it exists, under a name that no other definition has.
    pub fn table(&self, definition: &TableDefinition, owner: &str) -> TableDefinition {
        let hash = xxhash_rust::xxh3::xxh3_64(format!("{owner}{definition:?}").as_bytes());
        let table = TableDefinition { name: format!("t{hash:x}").into(), ..definition.clone() };
        self.runtime.block_on(async {
            if self.engine.describe_table(&table.name).await.unwrap().is_none() {
                self.engine.create_table(&table).await.unwrap();
            }
        });
        table
    }

    pub fn gateway_of(&self, proto: &Proto) -> Arc<Gateway> {
        let build = || self.gateway(proto.schema().clone(), &proto.text);
        self.gateways.borrow_mut().entry(proto.path.clone()).or_insert_with(build).clone()
    }

    /// Gateways with the same `owner` share their tables.
    pub fn gateway(&self, schema: Arc<Schema>, owner: &str) -> Arc<Gateway> {
        let deployed = |table: &TableDefinition| (table.name.to_string(), self.table(table, owner).name.to_string());
        let tables = BTreeMap::from_iter(schema.table_definitions().iter().map(deployed));
        let settings = feed::Settings { bookmark_interval: Duration::from_nanos(1), ..Default::default() };
        let _entered = self.runtime.enter();
        Gateway::new(Parts {
            tenure: Default::default(),
            tables: TableNames::new(&schema, &tables).unwrap(),
            schema,
            store: self.engine.clone(),
            identity: self.identity.clone(),
            budgets: Budgets::new(&Default::default(), self.folder.path()).unwrap(),
            sealer: Arc::new(Sealer::random()),
            cache: Cache::new(Default::default()),
            large: Default::default(),
            responses: Default::default(),
            feed: Some(FeedSource { changes: self.engine.clone(), link: None, settings }),
            writes: Default::default(),
        })
    }

    /// As a reload does. Until the task that follows a table ends, it holds the gateway's parts.
    pub fn retire(&self, gateway: &Gateway) {
        gateway.end_streams("reload");
        self.runtime.block_on(tokio::task::yield_now());
    }

    /// With every scope. Without a tenant, for one that is new, so that an input does not depend on earlier ones.
    pub fn authorization(&self, schema: &Schema, tenant: Option<&str>) -> String {
        let (scopes, new) = (schema.scopes(), format!("t{}", self.inputs.get()));
        let scopes = Vec::from_iter(scopes.iter().map(|scope| scope.as_str()));
        format!("Bearer {}", self.issuer.token(tenant.or(Some(&new)), "1", &scopes, Duration::from_hours(24)))
    }

    /// The reply is valid protobuf. Of a watch, it is the first response.
    pub fn call(&self, gateway: &Arc<Gateway>, method: &Method, call: Call<'_>) -> Reply {
        let id = gateway.method(&format!("/{}", method.name)).unwrap();
        let reply = self.runtime.block_on(async {
            if !gateway.is_watch(id) {
                return gateway.call(id, call).await;
            }
            match gateway.watch(id, call).await {
                (_, Some(mut stream)) => stream.next().await.map(|responses| responses.concat().into()).into(),
                (refusal, None) => refusal,
            }
        });
        if let Ok(response) = &reply.result {
            DynamicMessage::decode(method.descriptor.output(), response.clone()).unwrap();
        }
        reply
    }

    /// As [`Self::call`], where the gateway wrote all that is stored: it can read it all, and the store refuses nothing.
    pub fn call_soundly(&self, gateway: &Arc<Gateway>, method: &Method, body: Vec<u8>, authorization: &str) {
        let call = Call { body: body.into(), authorization: Some(authorization), ..Call::default() };
        let Err(error) = self.call(gateway, method, call).result else { return };
        let lacks_objects = !gateway.schema().tables_with_large_fields().is_empty();
        let is_fault = match error.reason() {
            Reason::BadStoredItem | Reason::OutcomeUnknown | Reason::Conflict | Reason::BadToken => true,
            Reason::BackendUnavailable => !lacks_objects,
            _ => false,
        };
        assert!(!is_fault, "{}: {error}", method.name);
    }
}
