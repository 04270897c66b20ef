//! The tenant guard for changes. A feed has every tenant's items, and a stream sees one only from here.

use leadkey_error::Result;
use leadkey_feed::Image;
use leadkey_planner::guard::{check_owner, listed_owner};
use leadkey_store::Item;

use crate::context::Context;

/// The image's record, unless it is another tenant's.
pub(crate) fn visible_record<'a>(context: &Context, image: &'a Image) -> Result<Option<&'a Item>> {
    let entity = &context.schema()[image.entity];
    let owner = listed_owner(&context.invocation(), entity);
    check_owner(&context.invocation(), entity, owner)?;
    image.record_for(owner)
}
