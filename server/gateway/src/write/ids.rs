//! The ids, etags and random choices of a write.

use aws_lc_rs::rand;
use compact_str::ToCompactString;
use leadkey_planner::Generator;
use leadkey_schema::types::IdFormat;
use leadkey_store::{Text, clock};
use ulid::Ulid;
use uuid::Builder;

pub(super) struct Random;

impl Generator for Random {
    /// The first random bits of an id that holds the time are the microsecond, so that ids sort by time more finely.
    fn unique_id(&mut self, format: IdFormat) -> Text {
        let mut random = [0; 16];
        if rand::fill(&mut random).is_err() {
            fastrand::fill(&mut random);
        }
        let now = clock::since_1970();
        let (millis, micros) = (now.as_millis() as u64, now.subsec_micros() % 1000);
        match format {
            IdFormat::UuidV4 => Builder::from_random_bytes(random).into_uuid().to_compact_string(),
            IdFormat::UuidV7 => {
                let mut rest = [0; 10];
                rest[..2].copy_from_slice(&((micros * 4096 / 1000) as u16).to_be_bytes());
                rest[2..].copy_from_slice(&random[..8]);
                Builder::from_unix_timestamp_millis(millis, &rest).into_uuid().to_compact_string()
            }
            IdFormat::Ulid | IdFormat::Unspecified => {
                let rest = u128::from(micros) << 70 | u128::from_le_bytes(random) >> (128 - 70);
                Text::from(&*Ulid::from_parts(millis, rest).array_to_str(&mut [0; ulid::ULID_LEN]))
            }
        }
    }

    fn random(&mut self) -> u32 {
        fastrand::u32(..)
    }
}
