//! Items to and from the SDK's types.

use std::collections::HashMap;

use aws_sdk_dynamodb::primitives::Blob;
use aws_sdk_dynamodb::types::AttributeValue;
use leadkey_store::{Error, Item, Number, Result, Text, Value};

use leadkey_store::expression::Printer;

pub type Attributes = HashMap<String, AttributeValue>;

pub fn attributes(item: &Item) -> Attributes {
    item.iter().map(|(name, value)| (name.as_str().to_owned(), attribute(value))).collect()
}

pub fn attribute(value: &Value) -> AttributeValue {
    match value {
        Value::S(text) => AttributeValue::S(text.as_str().to_owned()),
        Value::N(number) => AttributeValue::N(number.to_string()),
        Value::B(bytes) => AttributeValue::B(Blob::from_maybe_shared(bytes.clone())),
        Value::Bool(flag) => AttributeValue::Bool(*flag),
        Value::Null => AttributeValue::Null(true),
        Value::L(list) => AttributeValue::L(list.iter().map(attribute).collect()),
        Value::M(map) => AttributeValue::M(attributes(map)),
        Value::Ss(set) => AttributeValue::Ss(set.iter().map(|text| text.as_str().to_owned()).collect()),
        Value::Ns(set) => AttributeValue::Ns(set.iter().map(Number::to_string).collect()),
        Value::Bs(set) => AttributeValue::Bs(set.iter().cloned().map(Blob::from_maybe_shared).collect()),
    }
}

/// The SDK has one `AttributeValue` for DynamoDB and another, of the same shape, for Streams.
macro_rules! from_attributes {
    () => {
        pub fn item(attributes: Attributes) -> Result<Item> {
            let mut converted = leadkey_store::ItemBuilder::with_capacity(attributes.len());
            for (name, attribute) in attributes {
                converted.push(Text::from(name), value(attribute)?);
            }
            Ok(converted.finish())
        }

        /// Some endpoints send an empty map for "none".
        pub fn optional_item(attributes: Option<Attributes>) -> Result<Option<Item>> {
            attributes.filter(|attributes| !attributes.is_empty()).map(item).transpose()
        }

        fn value(attribute: AttributeValue) -> Result<Value> {
            Ok(match attribute {
                AttributeValue::S(text) => Value::S(text.into()),
                AttributeValue::N(text) => Value::N(number(text)?),
                AttributeValue::B(blob) => Value::B(blob.into_bytes()),
                AttributeValue::Bool(flag) => Value::Bool(flag),
                AttributeValue::Null(_) => Value::Null,
                AttributeValue::L(list) => Value::L(list.into_iter().map(value).collect::<Result<_>>()?),
                AttributeValue::M(map) => Value::M(item(map)?),
                AttributeValue::Ss(set) => Value::Ss(set.into_iter().map(Text::from).collect()),
                AttributeValue::Ns(set) => Value::Ns(set.into_iter().map(number).collect::<Result<_>>()?),
                AttributeValue::Bs(set) => Value::Bs(set.into_iter().map(Blob::into_bytes).collect()),
                _ => {
                    return Err(Error::Failed(
                        "DynamoDB returned a value of a type that this version does not know".into(),
                    ))
                }
            })
        }
    };
}

from_attributes!();

pub mod streamed {
    use aws_sdk_dynamodbstreams::types::AttributeValue;

    use super::{Blob, Error, HashMap, Item, Result, Text, Value, number};

    type Attributes = HashMap<String, AttributeValue>;

    from_attributes!();
}

pub fn items(list: impl IntoIterator<Item = Attributes>) -> Result<Vec<Item>> {
    list.into_iter().map(item).collect()
}

fn number(text: String) -> Result<Number> {
    text.parse().map_err(|error| Error::Failed(format!("DynamoDB returned a number that {error}")))
}

/// What a printer's placeholders stand for. DynamoDB refuses an empty map of either.
pub fn placeholders(printer: &Printer<'_>) -> (Option<HashMap<String, String>>, Option<Attributes>) {
    let (names, values) = (printer.names(), printer.values());
    (
        (names.len() > 0).then(|| names.map(|(placeholder, name)| (placeholder, name.to_owned())).collect()),
        (values.len() > 0).then(|| values.map(|(placeholder, value)| (placeholder, attribute(value))).collect()),
    )
}
