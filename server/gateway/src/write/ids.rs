//! The ids, etags and random choices of a write.

use aws_lc_rs::rand;
use leadkey_planner::Generator;
use leadkey_store::{Text, clock};
use ulid::Ulid;

pub(super) struct Random;

impl Generator for Random {
    /// A ULID whose first ten random bits are the microsecond, so that ids sort by time more finely.
    fn unique_id(&mut self) -> Text {
        let mut random = [0; 16];
        if rand::fill(&mut random).is_err() {
            fastrand::fill(&mut random);
        }
        let now = clock::since_1970();
        let rest = u128::from(now.subsec_micros() % 1000) << 70 | u128::from_le_bytes(random) >> (128 - 70);
        Text::from(&*Ulid::from_parts(now.as_millis() as u64, rest).array_to_str(&mut [0; ulid::ULID_LEN]))
    }

    fn random(&mut self) -> u32 {
        fastrand::u32(..)
    }
}
