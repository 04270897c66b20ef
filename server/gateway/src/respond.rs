//! Puts records into a response.

use leadkey_blobs::off_thread;
use leadkey_error::{Error, Reason, Result};
use leadkey_planner::respond;
use leadkey_schema::Output;
use leadkey_store::Item;
use prost::encoding::{WireType, encode_key, encode_varint, encoded_len_varint, key_len};

use crate::context::Context;
use crate::large::{Opener, Wanted};

const COPIES_IN_THE_TIME_OF_A_HASH: usize = 16;

/// A response as it is built. It has a hole for each packed value, so that its size is known before any is fetched.
#[derive(Default)]
pub(crate) struct Response {
    pub encoded: Vec<u8>,
    /// Where in `encoded` each of `wanted` goes.
    holes: Vec<usize>,
    wanted: Vec<Wanted>,
    /// Of the packed values, at their full size.
    pub wanted_bytes: usize,
}

impl Response {
    /// Once it is finished.
    pub fn size(&self) -> usize {
        self.encoded.len() + self.wanted_bytes
    }

    pub fn has_holes(&self) -> bool {
        !self.holes.is_empty()
    }

    /// Appends a record in its place, without the fields that are omitted or that the caller may not see.
    pub fn push(&mut self, context: &Context, output: &Output, record: &Item) -> Result<()> {
        self.push_beside(context, output, record, |_| {})
    }

    /// `others` writes the other fields of the message that wraps the record, where one does.
    pub fn push_beside(
        &mut self,
        context: &Context,
        output: &Output,
        record: &Item,
        others: impl FnOnce(&mut Vec<u8>),
    ) -> Result<()> {
        if context.route().returns_large {
            return self.push_with_holes(context, output, record, others);
        }
        Ok(respond::push(&context.invocation(), output, record, others, &mut self.encoded)?)
    }

    /// Appends a step's record, if the response has a place for it.
    pub fn push_step(&mut self, context: &Context, step: usize, record: &Item) -> Result<()> {
        context.method().response.outputs_of(step).try_for_each(|output| self.push(context, output, record))
    }

    fn push_with_holes(
        &mut self,
        context: &Context,
        output: &Output,
        record: &Item,
        others: impl FnOnce(&mut Vec<u8>),
    ) -> Result<()> {
        let (entity, mut wanted) = (&context.schema()[output.entity], Vec::new());
        for (at, ..) in entity.large_fields().filter(|(at, ..)| context.invocation().shows(entity, *at)) {
            wanted.extend(Wanted::in_record(context, (entity.id, at), record)?);
        }
        let (mut fields, mut beside) = (Vec::new(), Vec::new());
        let is_packed = |at| wanted.iter().any(|one: &Wanted| one.field.1 == at);
        respond::encode(&context.invocation(), output, record, is_packed, &mut fields)?;
        let number_of = |one: &Wanted| entity.fields[one.field.1].number;
        let framed = |number, length: usize| key_len(number) + encoded_len_varint(length as u64) + length;
        let length = fields.len() + wanted.iter().map(|one| framed(number_of(one), one.packed.size)).sum::<usize>();
        match (output.number, output.member) {
            (None, _) => {}
            (Some(number), None) => self.begin_field(number, length),
            (Some(number), Some(member)) => {
                others(&mut beside);
                self.begin_field(number, framed(member, length) + beside.len());
                self.begin_field(member, length);
            }
        }
        self.encoded.extend(fields);
        for one in wanted {
            self.begin_field(number_of(&one), one.packed.size);
            self.holes.push(self.encoded.len());
            self.wanted_bytes += one.packed.size;
            self.wanted.push(one);
        }
        self.encoded.extend(beside);
        Ok(())
    }

    fn begin_field(&mut self, number: u32, length: usize) {
        encode_key(number, WireType::LengthDelimited, &mut self.encoded);
        encode_varint(length as u64, &mut self.encoded);
    }

    /// A batch may name one large item many times, so its response is not bounded by what it reads.
    pub fn check_size(&self) -> Result<()> {
        check_response_size(self.size())
    }

    /// Opens the packed values, and puts them in their holes.
    pub async fn finish(self, context: &Context, opener: &mut Opener) -> Result<Vec<u8>> {
        if !self.has_holes() {
            return Ok(self.encoded);
        }
        // Boxed, so that other calls do not carry its state.
        Box::pin(async move {
            self.check_size()?;
            self.fill_holes(context, opener).await
        })
        .await
    }

    /// As [`Self::finish`], however large the response.
    pub async fn fill_holes(self, context: &Context, opener: &mut Opener) -> Result<Vec<u8>> {
        let values = opener.open(context, &self.wanted).await?;
        let (size, Self { encoded, holes, .. }) = (self.size(), self);
        let whole = off_thread(size / COPIES_IN_THE_TIME_OF_A_HASH, move || {
            let (mut whole, mut copied) = (Vec::with_capacity(size), 0);
            for (hole, value) in holes.into_iter().zip(values) {
                whole.extend_from_slice(&encoded[copied..hole]);
                whole.extend_from_slice(&value);
                copied = hole;
            }
            whole.extend_from_slice(&encoded[copied..]);
            whole
        });
        Ok(whole.await)
    }
}

pub(crate) fn check_response_size(bytes: usize) -> Result<()> {
    const MAX_MB: usize = 64;
    if bytes <= MAX_MB << 20 {
        return Ok(());
    }
    Err(Error::new(Reason::BadRequest, format!("the response would pass {MAX_MB} MB; ask for fewer items at once")))
}
