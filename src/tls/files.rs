//! Reads certificates and keys in PEM, DER and PKCS#12. Errors never quote a file's content.

use std::{fs, path::Path};

use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};

use super::key_formats::{decrypt, decrypt_traditional, is_encrypted, pkcs12};
use crate::config::{ConfigError, Secret, TlsConfig};

const PEM_MARKER: &str = "-----BEGIN ";

pub(super) type Chain = Vec<CertificateDer<'static>>;
pub(super) type Key = PrivateKeyDer<'static>;

enum Content {
    Pem(String),
    Binary(Vec<u8>),
}

pub(super) fn certificates(file: &str, folder: &Path) -> Result<Chain, String> {
    read(file, folder)?.certificates()
}

/// The client's certificate chain and key, if it has them.
pub(super) fn identity(
    tls: &TlsConfig,
    folder: &Path,
) -> Result<Option<(Chain, Key)>, ConfigError> {
    let at = |key| move |cause| ConfigError::new(key, cause);
    let password = tls.key_pass.as_ref().map(Secret::reveal);
    let Some(crt_file) = &tls.crt_file else {
        // Vector's `amqp` source takes PKCS#12 as `key_file`.
        let key = tls.key_file.as_ref().map(|file| read(file, folder));
        return match key.transpose().map_err(at("key_file"))? {
            Some(Content::Binary(archive)) => {
                pkcs12(&archive, password).map(Some).map_err(at("key_file"))
            }
            None if password.is_none() => Ok(None),
            _ => Err(ConfigError::new("crt_file", "a key needs its certificate; add `crt_file`")),
        };
    };
    let content = read(crt_file, folder).map_err(at("crt_file"))?;
    let key = match (&tls.key_file, &content) {
        (None, Content::Binary(archive)) => {
            return pkcs12(archive, password).map(Some).map_err(at("crt_file"));
        }
        (None, Content::Pem(_)) => content.key(password),
        (Some(key_file), _) => read(key_file, folder).and_then(|content| content.key(password)),
    };
    Ok(Some((content.certificates().map_err(at("crt_file"))?, key.map_err(at("key_file"))?)))
}

fn read(file: &str, folder: &Path) -> Result<Content, String> {
    if file.contains(PEM_MARKER) {
        return Ok(Content::Pem(file.into()));
    }
    let path = folder.join(file);
    let bytes =
        fs::read(&path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    let text = String::from_utf8_lossy(&bytes);
    Ok(match text.find(PEM_MARKER) {
        Some(start) => Content::Pem(text[start..].into()),
        None => Content::Binary(bytes),
    })
}

impl Content {
    fn certificates(&self) -> Result<Chain, String> {
        match self {
            Self::Binary(der) => Ok(vec![der.clone().into()]),
            Self::Pem(text) => match CertificateDer::pem_slice_iter(text.as_bytes())
                .collect::<Result<Chain, _>>()
            {
                Ok(chain) if !chain.is_empty() => Ok(chain),
                _ => Err("the file has no whole `CERTIFICATE` section".into()),
            },
        }
    }

    fn key(&self, password: Option<&str>) -> Result<Key, String> {
        let not_found =
            || "found no private key in PEM or DER; name its file in `key_file`".to_owned();
        match self {
            Self::Binary(der) if is_encrypted(der) => decrypt(der, password),
            Self::Binary(der) => Key::try_from(der.clone()).map_err(|_| not_found()),
            Self::Pem(text) => {
                let sections = pem::parse_many(text).map_err(|_| not_found())?;
                let section = sections
                    .iter()
                    .find(|section| section.tag().ends_with("PRIVATE KEY"))
                    .ok_or_else(not_found)?;
                match (section.tag(), section.headers().get("DEK-Info")) {
                    ("ENCRYPTED PRIVATE KEY", _) => decrypt(section.contents(), password),
                    (_, Some(cipher)) => decrypt_traditional(cipher, section.contents(), password),
                    _ => Key::try_from(section.contents().to_vec()).map_err(|_| not_found()),
                }
            }
        }
    }
}
