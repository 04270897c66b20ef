//! Protobuf into items and back, for every schema in the repository: by the codec alone, and in calls to a gateway.

use leadkey_schema::types::ScopeSet;
use leadkey_schema::{Blame, Entity, Schema};
use leadkey_store::Item;
use prost::Message;
use prost_reflect::{DynamicMessage, MessageDescriptor};

use crate::input::Input;
use crate::protos::{PROTOS, Proto};
use crate::requests;
use crate::stage::Stage;

const MOST_CALLS: usize = 8;

pub fn seeds() -> Vec<Vec<u8>> {
    let of_proto = |(at, proto): (usize, &Proto)| {
        let methods = 0..proto.text.matches("rpc ").count() as u8;
        let calls = methods.map(move |method| vec![at as u8, 0, 0, 0, 1, 0, method, 0, method, 0]);
        calls.chain([1, 2].map(|mode| vec![at as u8, mode, 0, 0, 0, 0]))
    };
    PROTOS.iter().enumerate().flat_map(of_proto).collect()
}

pub fn run(bytes: &[u8]) {
    let mut input = Input(bytes);
    let (proto, mode) = (input.pick(&PROTOS), input.below(3));
    if mode == 0 {
        return calls(proto, input);
    }
    let schema = proto.schema();
    let entity = input.pick(&schema.entities);
    let descriptor = entity.descriptor.clone();
    let codec = Codec { schema, entity, descriptor };
    if mode == 1 { codec.check_request(input) } else { codec.check_stored(input) }
}

fn calls(proto: &Proto, mut input: Input) {
    let stage = Stage::for_input();
    let (gateway, schema) = (stage.gateway_of(proto), proto.schema());
    let authorization = stage.authorization(schema, None);
    for _ in 0..MOST_CALLS.min(input.0.len().div_ceil(2)) {
        let (method, length) = (input.pick(&schema.methods), input.byte());
        let body = requests::message(&method.descriptor.input(), &mut Input(input.take(length.into())), 0);
        stage.call_soundly(&gateway, method, body, &authorization);
    }
}

struct Codec<'a> {
    schema: &'a Schema,
    entity: &'a Entity,
    descriptor: MessageDescriptor,
}

impl Codec<'_> {
    fn decode(&self, encoded: &[u8]) -> Option<Item> {
        let item = self.schema.messages.decode(self.entity.message, encoded);
        item.inspect_err(|fault| assert_eq!(fault.blame(), Blame::Request)).ok()
    }

    fn encode(&self, item: &Item) -> Result<Vec<u8>, Blame> {
        let mut encoded = Vec::new();
        self.schema.messages.encode(self.entity.message, item, ScopeSet::ALL, &mut encoded).map_err(|it| it.blame())?;
        Ok(encoded)
    }

    /// What is accepted can be given back, and means what it means to prost-reflect.
    fn check_request(&self, mut input: Input) {
        let sent = requests::message(&self.descriptor, &mut input, 0);
        let Some(item) = self.decode(&sent) else { return };
        let returned = self.encode(&item).unwrap();
        assert_eq!(self.encode(&self.decode(&returned).unwrap()).unwrap(), returned, "{item:?}");
        if let Ok(understood) = DynamicMessage::decode(self.descriptor.clone(), &sent[..]) {
            let respelt = self.decode(&understood.encode_to_vec());
            let is_same = respelt.as_ref().is_some_and(|respelt| self.encode(respelt).unwrap() == returned);
            assert!(is_same, "{sent:?} is {item:?}, and to prost-reflect {respelt:?}");
        }
    }

    /// Whatever another program stored gives valid protobuf, or is blamed on the item.
    fn check_stored(&self, mut input: Input) {
        let mut item = Item::new();
        while !input.0.is_empty() {
            item.insert(input.pick(&self.entity.fields).attribute.clone(), input.value(0));
        }
        match self.encode(&item) {
            Ok(encoded) => drop(DynamicMessage::decode(self.descriptor.clone(), &encoded[..]).unwrap()),
            Err(blame) => assert_eq!(blame, Blame::StoredItem),
        }
    }
}
