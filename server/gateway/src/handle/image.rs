//! The tenant guard for changes. A feed has every tenant's items, and a stream sees one only from here.

use leadkey_error::Result;
use leadkey_feed::Image;
use leadkey_store::Item;

use super::Range;
use super::guard::check_owner;
use crate::context::Context;

/// The image's record, unless it is another tenant's.
pub(crate) fn visible_record<'a>(context: &Context, image: &'a Image) -> Result<Option<&'a Item>> {
    let entity = &context.schema()[image.entity];
    let owner = Range::owner(context, entity);
    check_owner(context, entity, owner)?;
    image.record_for(owner)
}
