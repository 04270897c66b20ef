//! Encrypts and authenticates the tokens that callers carry, and the changes that sidecars pass each other.

use std::cell::RefCell;
use std::path::Path;

use aws_lc_rs::aead::{AES_256_GCM_SIV, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use aws_lc_rs::hkdf::{HKDF_SHA256, Salt};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

use crate::{Settings, without_bom};

const MIN_SECRET_BYTES: usize = 32;
const TAG_BYTES: usize = 16;

/// AES-256-GCM-SIV with random nonces. Plain GCM is good for only 2^32 seals under one key; this mode derives a key
/// from each nonce, and a repeated nonce shows no more than whether two tokens are equal.
pub struct Sealer {
    current: LessSafeKey,
    /// These open tokens and seal none, so that replicas can change secrets one at a time.
    others: Vec<LessSafeKey>,
}

impl Sealer {
    pub fn new(settings: &Settings, base: &Path) -> Result<Self, String> {
        let file = settings.secret_file.as_ref().ok_or(
            "auth.secret_file is missing: it seals page and session tokens. Make one with `openssl rand -base64 32`",
        )?;
        let others = settings.other_secret_files.iter().map(|file| read_key(&base.join(file)));
        Ok(Self {
            current: read_key(&base.join(file)).map_err(|why| format!("auth.secret_file: {why}"))?,
            others: others.collect::<Result<_, _>>().map_err(|why| format!("auth.other_secret_files: {why}"))?,
        })
    }

    /// A sealer whose tokens end with it.
    pub fn random() -> Self {
        Self { current: derive_key(&random_bytes::<MIN_SECRET_BYTES>()), others: Vec::new() }
    }

    /// A URL-safe token that opens only with the same `context`, which it does not carry.
    pub fn seal(&self, context: &[u8], plain: &[u8]) -> String {
        BASE64_URL_SAFE_NO_PAD.encode(self.seal_bytes(context, plain))
    }

    pub fn open(&self, context: &[u8], token: &str) -> Option<Vec<u8>> {
        self.open_bytes(context, &BASE64_URL_SAFE_NO_PAD.decode(token).ok()?)
    }

    pub fn seal_bytes(&self, context: &[u8], plain: &[u8]) -> Vec<u8> {
        let nonce = next_nonce();
        let mut sealed = Vec::with_capacity(plain.len() + TAG_BYTES + NONCE_LEN);
        sealed.extend_from_slice(plain);
        self.current
            .seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), bound_to(context), &mut sealed)
            .expect("the cipher takes up to 64 GB");
        sealed.extend_from_slice(&nonce);
        sealed
    }

    pub fn open_bytes(&self, context: &[u8], bytes: &[u8]) -> Option<Vec<u8>> {
        let (sealed, nonce) = bytes.split_last_chunk::<NONCE_LEN>()?;
        std::iter::once(&self.current).chain(&self.others).find_map(|key| {
            let mut plain = sealed.to_vec();
            let nonce = Nonce::assume_unique_for_key(*nonce);
            let length = key.open_in_place(nonce, bound_to(context), &mut plain).ok()?.len();
            plain.truncate(length);
            Some(plain)
        })
    }
}

/// Built for fuzzing, a token opens in any context, so that a target can change what one holds.
fn bound_to(context: &[u8]) -> Aad<&[u8]> {
    Aad::from(if cfg!(fuzzing) { &[] } else { context })
}

fn read_key(file: &Path) -> Result<LessSafeKey, String> {
    let bytes = crate::file::read(file).map_err(|error| format!("cannot read {}: {error}", file.display()))?;
    // Replicas must agree on a text secret however an editor saved it. Raw random bytes are all significant.
    let secret = str::from_utf8(&bytes).map_or(&bytes[..], |text| without_bom(text).trim().as_bytes());
    if secret.len() < MIN_SECRET_BYTES {
        return Err(format!(
            "{} holds {} bytes, and a secret needs {MIN_SECRET_BYTES}. Make one with `openssl rand -base64 32`",
            file.display(),
            secret.len()
        ));
    }
    Ok(derive_key(secret))
}

fn derive_key(secret: &[u8]) -> LessSafeKey {
    let extracted = Salt::new(HKDF_SHA256, b"leadkey").extract(secret);
    let key = extracted.expand(&[b"sealed tokens v1"], &AES_256_GCM_SIV).expect("32 bytes is within HKDF's range");
    LessSafeKey::new(UnboundKey::from(key))
}

pub fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    aws_lc_rs::rand::fill(&mut bytes).expect("the system has a source of randomness");
    bytes
}

/// Random rather than counted, since a counter would show one tenant how busy the others are.
fn next_nonce() -> [u8; NONCE_LEN] {
    thread_local!(static SPARE: RefCell<Vec<[u8; NONCE_LEN]>> = const { RefCell::new(Vec::new()) });
    SPARE.with_borrow_mut(|spare| {
        loop {
            if let Some(nonce) = spare.pop() {
                return nonce;
            }
            // One draw from the generator costs more than a seal, whatever its size.
            spare.extend_from_slice(random_bytes::<{ NONCE_LEN * 128 }>().as_chunks().0);
        }
    })
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    const OLD: &[u8] = b"an old secret, thirty-two bytes.";
    const NEW: &[u8] = b"a newer secret of the same size.";

    fn sealer(current: &[u8], other: Option<&[u8]>) -> Result<Sealer, String> {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("current"), current).unwrap();
        let mut settings = Settings { secret_file: Some("current".into()), ..Settings::default() };
        if let Some(other) = other {
            std::fs::write(folder.path().join("other"), other).unwrap();
            settings.other_secret_files.push("other".into());
        }
        Sealer::new(&settings, folder.path())
    }

    #[test]
    fn a_token_opens_only_unchanged_and_in_its_own_context() {
        let sealer = Sealer::random();
        let token = sealer.seal(b"acme", b"cursor");
        assert_eq!(sealer.open(b"acme", &token).unwrap(), b"cursor");
        assert_eq!(sealer.open(b"globex", &token), None);
        assert_eq!(Sealer::random().open(b"acme", &token), None);
        for at in 0..token.len() {
            let mut changed = token.clone();
            changed.replace_range(at..=at, if &token[at..=at] == "A" { "B" } else { "A" });
            assert_eq!(sealer.open(b"acme", &changed), None);
            assert_eq!(sealer.open(b"acme", &token[..at]), None);
        }
    }

    #[test]
    fn equal_contents_never_seal_alike() {
        let sealer = Sealer::random();
        assert_eq!((0..1000).map(|_| sealer.seal(b"", b"")).collect::<HashSet<_>>().len(), 1000);
    }

    #[test]
    fn replicas_on_either_side_of_a_rotation_open_each_others_tokens() {
        let (before, after) = (sealer(OLD, Some(NEW)).unwrap(), sealer(NEW, Some(OLD)).unwrap());
        assert_eq!(after.open(b"", &before.seal(b"", b"x")).unwrap(), b"x");
        assert_eq!(before.open(b"", &after.seal(b"", b"x")).unwrap(), b"x");
        assert_eq!(sealer(NEW, None).unwrap().open(b"", &before.seal(b"", b"x")), None);
    }

    #[test]
    fn a_secret_is_the_same_with_a_bom_and_a_line_end() {
        let saved = sealer(&[b"\xEF\xBB\xBF", OLD, b"\r\n"].concat(), None).unwrap();
        assert_eq!(saved.open(b"", &sealer(OLD, None).unwrap().seal(b"", b"x")).unwrap(), b"x");
    }

    #[test]
    fn a_short_secret_is_refused() {
        assert!(sealer(b"hunter2\n", None).err().unwrap().contains("holds 7 bytes"));
    }
}
