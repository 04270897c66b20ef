//! Each method of [`Store`] as one request.

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use aws_sdk_dynamodb::types::ReturnConsumedCapacity::Indexes;
use aws_sdk_dynamodb::types::{ConsumedCapacity, Get, KeysAndAttributes, PutRequest, TransactGetItem, WriteRequest};
use leadkey_store::capacity::{read_units, write_units};
use leadkey_store::{
    Batch, Capacity, Error, Hits, Item, ItemKey, Metered, Page, Query, Result, Scan, Search, Store, Write,
};

use crate::capacity::Billed;
use crate::convert::{Attributes, attributes, items, optional_item, placeholders};
use crate::error::{classify, unbuilt};
use crate::{DynamoDb, write};
use leadkey_store::expression::Printer;

#[async_trait]
impl Store for DynamoDb {
    async fn get(&self, key: &ItemKey, consistent: bool) -> Result<Metered<Option<Item>>> {
        let _place = self.places.take().await?;
        let table = key.table.as_str();
        let request = self.client().get_item().table_name(table).set_key(Some(attributes(&key.key)));
        let request = request.consistent_read(consistent).return_consumed_capacity(Indexes);
        let output = request.send().await.map_err(|error| classify(error, table))?;
        let value = optional_item(output.item)?;
        let capacity = Billed::read(table, None).or(output.consumed_capacity, || get_units(value.as_ref(), consistent));
        Ok(Metered { value, capacity })
    }

    async fn batch_get(&self, table: &str, keys: &[Item], consistent: bool) -> Result<Metered<Batch>> {
        let _place = self.places.take().await?;
        let wanted = KeysAndAttributes::builder().set_keys(Some(keys.iter().map(attributes).collect()));
        let wanted = wanted.consistent_read(consistent).build().map_err(unbuilt)?;
        let request = self.client().batch_get_item().request_items(table, wanted).return_consumed_capacity(Indexes);
        let output = request.send().await.map_err(|error| classify(error, table))?;
        let value = Batch {
            items: items(output.responses.into_iter().flatten().flat_map(|(_, found)| found))?,
            unprocessed: items(output.unprocessed_keys.into_iter().flatten().flat_map(|(_, left)| left.keys))?,
        };
        let capacity = Billed::read(table, None).or(output.consumed_capacity.unwrap_or_default(), || {
            let processed = keys.len().saturating_sub(value.unprocessed.len());
            (0..processed).map(|at| get_units(value.items.get(at), consistent)).sum()
        });
        Ok(Metered { value, capacity })
    }

    async fn transact_get(&self, keys: &[ItemKey]) -> Result<Metered<Vec<Option<Item>>>> {
        let _place = self.places.take().await?;
        let mut request = self.client().transact_get_items().return_consumed_capacity(Indexes);
        for key in keys {
            let get = Get::builder().table_name(key.table.as_str()).set_key(Some(attributes(&key.key)));
            request = request.transact_items(TransactGetItem::builder().get(get.build().map_err(unbuilt)?).build());
        }
        let tables = table_names(keys.iter());
        let output = request.send().await.map_err(|error| classify(error, &tables))?;
        let found = output.responses.into_iter().flatten().map(|response| optional_item(response.item));
        let value = found.collect::<Result<Vec<_>>>()?;
        if value.len() != keys.len() {
            return Err(Error::Failed(format!("DynamoDB answered {} of {} keys", value.len(), keys.len())));
        }
        let reported = Billed::read(&tables, None).reported(output.consumed_capacity.unwrap_or_default());
        let capacity = reported.unwrap_or_else(|| {
            doubled(keys.iter().zip(&value).map(|(key, item)| (key, get_units(item.as_ref(), true), 0.0)))
        });
        Ok(Metered { value, capacity })
    }

    async fn query(&self, query: &Query) -> Result<Metered<Page>> {
        let _place = self.places.take().await?;
        let (table, index) = (query.table.as_str(), query.index.as_deref());
        let mut printer = Printer::default();
        let key_condition = printer.key_condition(query);
        let (names, values) = placeholders(&printer);
        let request = (self.client().query().table_name(table).set_index_name(index.map(str::to_owned)))
            .key_condition_expression(key_condition)
            .set_expression_attribute_names(names)
            .set_expression_attribute_values(values)
            .scan_index_forward(!query.descending)
            .consistent_read(query.consistent)
            .limit(saturated(query.limit))
            .set_exclusive_start_key(query.after.as_ref().map(attributes))
            .return_consumed_capacity(Indexes);
        let output = request.send().await.map_err(|error| classify(error, table))?;
        let billed = Billed::read(table, index);
        page(output.items, output.last_evaluated_key, output.consumed_capacity, billed, query.consistent)
    }

    async fn scan(&self, scan: &Scan) -> Result<Metered<Page>> {
        let _place = self.places.take().await?;
        let (table, index) = (scan.table.as_str(), scan.index.as_deref());
        let mut request = (self.client().scan().table_name(table).set_index_name(index.map(str::to_owned)))
            .consistent_read(scan.consistent)
            .limit(saturated(scan.limit))
            .set_exclusive_start_key(scan.after.as_ref().map(attributes))
            .return_consumed_capacity(Indexes);
        if (scan.segment, scan.segments) != (0, 1) {
            request = request.segment(saturated(scan.segment)).total_segments(saturated(scan.segments));
        }
        let output = request.send().await.map_err(|error| classify(error, table))?;
        let billed = Billed::read(table, index);
        page(output.items, output.last_evaluated_key, output.consumed_capacity, billed, scan.consistent)
    }

    async fn is_empty(&self, table: &str) -> Result<bool> {
        let _place = self.places.take().await?;
        let request = self.client().scan().table_name(table).consistent_read(true).limit(1);
        let counted = request.select(aws_sdk_dynamodb::types::Select::Count).send().await;
        let counted = counted.map_err(|error| classify(error, table))?;
        Ok(counted.count == 0 && counted.last_evaluated_key.is_none())
    }

    async fn search(&self, search: &Search) -> Result<Metered<Hits>> {
        let _place = self.places.take().await?;
        crate::vector::search(self.searches.as_ref().unwrap_or(self.client()), search).await
    }

    async fn write(&self, write: Arc<Write>) -> Result<Metered<Option<Item>>> {
        let _place = self.places.take().await?;
        write::send(self.client(), &write).await
    }

    async fn transact(&self, writes: Arc<[Write]>, token: &str) -> Result<Metered<()>> {
        let _place = self.places.take().await?;
        let actions = writes.iter().map(write::action).collect::<Result<_>>()?;
        let request = self.client().transact_write_items().set_transact_items(Some(actions));
        let request = request.client_request_token(token).return_consumed_capacity(Indexes);
        let tables = table_names(writes.iter().map(|write| &write.target));
        let output = request.send().await.map_err(|error| classify(error, &tables))?;
        let reported = Billed::write(&tables).reported(output.consumed_capacity.unwrap_or_default());
        let capacity = reported
            .unwrap_or_else(|| doubled(writes.iter().map(|each| (&each.target, 0.0, write::known_units(each, None)))));
        Ok(Metered { value: (), capacity })
    }

    async fn batch_put(&self, table: &str, given: &[Item]) -> Result<Metered<Vec<Item>>> {
        let _place = self.places.take().await?;
        let put = |item| {
            let put = PutRequest::builder().set_item(Some(attributes(item))).build().map_err(unbuilt)?;
            Ok(WriteRequest::builder().put_request(put).build())
        };
        let puts = given.iter().map(put).collect::<Result<_>>()?;
        let request = self.client().batch_write_item().request_items(table, puts).return_consumed_capacity(Indexes);
        let output = request.send().await.map_err(|error| classify(error, table))?;
        let left = output.unprocessed_items.into_iter().flatten().flat_map(|(_, left)| left);
        let value = items(left.filter_map(|request| Some(request.put_request?.item)))
            .map_err(|unreadable| Error::Unknown(unreadable.to_string()))?;
        let units = |items: &[Item]| items.iter().map(|item| write_units(item.size())).sum::<f64>();
        let capacity =
            Billed::write(table).or(output.consumed_capacity.unwrap_or_default(), || units(given) - units(&value));
        Ok(Metered { value, capacity })
    }
}

fn page(
    found: Option<Vec<Attributes>>,
    last: Option<Attributes>,
    report: Option<ConsumedCapacity>,
    billed: Billed<'_>,
    consistent: bool,
) -> Result<Metered<Page>> {
    let value = Page { items: items(found.unwrap_or_default())?, last: optional_item(last)? };
    let capacity = billed.or(report, || read_units(value.items.iter().map(Item::size).sum(), consistent));
    Ok(Metered { value, capacity })
}

fn get_units(item: Option<&Item>, consistent: bool) -> f64 {
    read_units(item.map_or(0, Item::size), consistent)
}

/// A transaction costs twice the read and write units of its parts.
fn doubled<'a>(parts: impl Iterator<Item = (&'a ItemKey, f64, f64)>) -> Capacity {
    let mut capacity = Capacity::default();
    parts.for_each(|(key, read, write)| capacity.add(&key.table, None, 2.0 * read, 2.0 * write));
    capacity
}

/// For an error: DynamoDB does not say which table of a transaction is missing.
fn table_names<'a>(keys: impl Iterator<Item = &'a ItemKey>) -> String {
    Vec::from_iter(BTreeSet::from_iter(keys.map(|key| key.table.as_str()))).join("` or `")
}

fn saturated(number: u32) -> i32 {
    number.try_into().unwrap_or(i32::MAX)
}
