//! Stands in for `key_formats` in a build without that feature.

use super::files::{Chain, Key};

const MISSING: &str =
    "this build reads no encrypted key or PKCS#12 file; turn on the cargo feature `key-formats`";

pub(super) fn is_encrypted(der: &[u8]) -> bool {
    Key::try_from(der.to_vec()).is_err()
}

pub(super) fn decrypt_traditional(_: &str, _: &[u8], _: Option<&str>) -> Result<Key, String> {
    Err(MISSING.into())
}

pub(super) fn decrypt(_: &[u8], _: Option<&str>) -> Result<Key, String> {
    Err(MISSING.into())
}

pub(super) fn pkcs12(_: &[u8], _: Option<&str>) -> Result<(Chain, Key), String> {
    Err(MISSING.into())
}
