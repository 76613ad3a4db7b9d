//! Keys that need more than parsing: encrypted ones, and PKCS#12 files.

use p12_keystore::{KeyStore, Pkcs12ImportPolicy};
use pkcs8::EncryptedPrivateKeyInfoRef;
use rustls::pki_types::PrivatePkcs8KeyDer;

use super::files::{Chain, Key};

pub(super) fn is_encrypted(der: &[u8]) -> bool {
    EncryptedPrivateKeyInfoRef::try_from(der).is_ok()
}

pub(super) fn decrypt_traditional(
    dek_info: &str,
    encrypted: &[u8],
    password: Option<&str>,
) -> Result<Key, String> {
    super::openssl_key::decrypt(dek_info, encrypted, needed(password)?)
}

fn needed(password: Option<&str>) -> Result<&str, String> {
    password.ok_or_else(|| "the key is encrypted; add `key_pass`".into())
}

pub(super) fn decrypt(der: &[u8], password: Option<&str>) -> Result<Key, String> {
    let password = needed(password)?;
    let key =
        EncryptedPrivateKeyInfoRef::try_from(der).and_then(|encrypted| encrypted.decrypt(password));
    let key = key.map_err(|error| format!("cannot decrypt the key ({error}); check `key_pass`"))?;
    Ok(PrivatePkcs8KeyDer::from(key.as_bytes().to_vec()).into())
}

pub(super) fn pkcs12(archive: &[u8], password: Option<&str>) -> Result<(Chain, Key), String> {
    let store = KeyStore::from_pkcs12(archive, password.unwrap_or_default(), Pkcs12ImportPolicy::Strict)
        .map_err(|error| format!("cannot open it as PKCS#12 ({error}); check `key_pass`, or give DER as both `crt_file` and `key_file`"))?;
    let (_, entry) =
        store.private_key_chain().ok_or("the PKCS#12 file has no key with a certificate")?;
    let chain = entry.certs().iter().map(|certificate| certificate.as_der().to_vec().into());
    Ok((chain.collect(), PrivatePkcs8KeyDer::from(entry.key().as_der().to_vec()).into()))
}
