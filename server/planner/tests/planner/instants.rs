//! A refusal rests on items that were all so at one instant.

use leadkey_error::Reason;
use leadkey_planner::guard::Address;
use leadkey_planner::{Items, Next, Reads};
use leadkey_store::Item;
use serde_json::json;

use super::{item, plan, schema};

fn note(count: u32) -> Option<Item> {
    Some(item(json!({"PK": {"S": "acme#N#1"}, "type": {"S": "note"}, "count": {"N": count.to_string()}})))
}

fn line(number: u32) -> Option<Item> {
    Some(item(json!({"PK": {"S": format!("acme#L#1#{number}")}})))
}

fn add_line(items: &Items, reads: Reads) -> Next {
    plan(&schema(), "AddLine", &json!({"id": "1"}), items, reads).unwrap()
}

/// Reads the note at a count of 1, and then finds that line 2 exists.
fn after_two_reads() -> (Items, Vec<Address>) {
    let mut items = Items::default();
    for found in [note(1), line(2)] {
        let Next::Read(mut addresses) = add_line(&items, Reads::All) else { panic!("it needs an item") };
        items.insert(addresses.remove(0), found);
    }
    let Next::ReadTogether(addresses, _) = add_line(&items, Reads::All) else { panic!("two reads prove no refusal") };
    (items, addresses)
}

#[test]
fn a_number_that_was_taken_between_two_reads_gives_way_to_the_next() {
    let (mut items, addresses) = after_two_reads();
    items.insert_snapshot(addresses, vec![note(2), line(2)]);
    let Next::Commit(commit) = add_line(&items, Reads::Fewest) else { panic!("line 3 is free") };
    assert_eq!(Some(&commit.actions[1].address.key().key), line(3).as_ref());
}

#[test]
fn a_number_that_is_taken_at_one_instant_is_refused() {
    let (mut items, addresses) = after_two_reads();
    items.insert_snapshot(addresses, vec![note(1), line(2)]);
    assert!(matches!(add_line(&items, Reads::Fewest), Next::Refuse(error) if error.reason() == Reason::AlreadyExists));
}

#[test]
fn a_refusal_that_no_other_step_can_come_before_needs_no_other_item() {
    let mut items = Items::default();
    let Next::Read(mut addresses) = add_line(&items, Reads::Fewest) else { panic!("it needs the note") };
    items.insert(addresses.remove(0), None);
    assert!(matches!(add_line(&items, Reads::Fewest), Next::Refuse(error) if error.reason() == Reason::NotFound));
}
