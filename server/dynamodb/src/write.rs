//! Single writes and the actions of a transaction.

use aws_sdk_dynamodb::Client;
use aws_sdk_dynamodb::types::ReturnConsumedCapacity::Indexes;
use aws_sdk_dynamodb::types::{
    ConditionCheck, Delete, Put, ReturnValue, ReturnValuesOnConditionCheckFailure, TransactWriteItem, Update,
};
use leadkey_store::capacity::write_units;
use leadkey_store::{Change, Error, Item, Metered, Result, Write};

use crate::capacity::Billed;
use crate::convert::{attributes, optional_item, placeholders};
use crate::error::{classify, unbuilt};
use leadkey_store::expression::Printer;

/// Sets what every kind of write has in common. The SDK's seven builders share these methods, but no trait.
macro_rules! conditional {
    ($builder:expr, $write:expr, $printer:expr) => {{
        let builder = $builder;
        let condition = $write.condition.as_ref().map(|condition| $printer.condition(condition));
        let (names, values) = placeholders(&$printer);
        let on_failure = condition.is_some().then_some(ReturnValuesOnConditionCheckFailure::AllOld);
        builder
            .table_name($write.target.table.as_str())
            .set_condition_expression(condition)
            .set_expression_attribute_names(names)
            .set_expression_attribute_values(values)
            .set_return_values_on_condition_check_failure(on_failure)
    }};
}

pub async fn send(client: &Client, write: &Write) -> Result<Metered<Option<Item>>> {
    let table = write.target.table.as_str();
    let key = || Some(attributes(&write.target.key));
    let mut printer = Printer::default();
    let (returned, report) = match &write.change {
        Change::Put(item) => {
            let request = conditional!(client.put_item().set_item(Some(attributes(item))), write, printer);
            let output = request.return_consumed_capacity(Indexes).send().await.map_err(|e| classify(e, table))?;
            (None, output.consumed_capacity)
        }
        Change::Update(actions) => {
            let request = client.update_item().set_key(key()).update_expression(printer.update(actions));
            let request = conditional!(request, write, printer).return_values(ReturnValue::AllNew);
            let output = request.return_consumed_capacity(Indexes).send().await.map_err(|e| classify(e, table))?;
            (output.attributes, output.consumed_capacity)
        }
        Change::Delete => {
            let request = conditional!(client.delete_item().set_key(key()), write, printer);
            let request = request.return_values(ReturnValue::AllOld);
            let output = request.return_consumed_capacity(Indexes).send().await.map_err(|e| classify(e, table))?;
            (output.attributes, output.consumed_capacity)
        }
        Change::Check => return Err(Error::Invalid("a condition check belongs in a transaction".into())),
    };
    // The write was applied, which every other error would deny.
    let value = optional_item(returned).map_err(|unreadable| Error::Unknown(unreadable.to_string()))?;
    let capacity = Billed::write(table).or(report, || known_units(write, value.as_ref()));
    Ok(Metered { value, capacity })
}

/// The units of a write, as far as the request and the item that came back show them.
pub fn known_units(write: &Write, returned: Option<&Item>) -> f64 {
    write_units(match &write.change {
        Change::Put(item) => item.size(),
        _ => returned.map_or(0, Item::size),
    })
}

pub fn action(write: &Write) -> Result<TransactWriteItem> {
    let key = || Some(attributes(&write.target.key));
    let mut printer = Printer::default();
    let action = TransactWriteItem::builder();
    let action = match &write.change {
        Change::Put(item) => {
            let put = Put::builder().set_item(Some(attributes(item)));
            conditional!(put, write, printer).build().map(|put| action.put(put))
        }
        Change::Update(actions) => {
            let update = Update::builder().set_key(key()).update_expression(printer.update(actions));
            conditional!(update, write, printer).build().map(|update| action.update(update))
        }
        Change::Delete => {
            conditional!(Delete::builder().set_key(key()), write, printer).build().map(|delete| action.delete(delete))
        }
        Change::Check => {
            let check = ConditionCheck::builder().set_key(key());
            conditional!(check, write, printer).build().map(|check| action.condition_check(check))
        }
    };
    Ok(action.map_err(unbuilt)?.build())
}
