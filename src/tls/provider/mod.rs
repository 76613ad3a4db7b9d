//! Connects a rustls client to the cryptography of aws-lc-rs.
//!
//! rustls 0.23 has its own such provider, but only behind a cargo feature. With that feature on, a
//! host that has chosen `ring` panics in `ClientConfig::builder`. This one needs no feature and is
//! tested against that one. It can go with rustls 0.24, whose providers are separate crates.

mod hash;
mod key_exchange;
mod records;
mod signatures;

use aws_lc_rs::aead::{AES_128_GCM, AES_256_GCM, CHACHA20_POLY1305};
use hash::{SHA256, SHA384};
use records::Aead;
use rustls::{
    CipherSuite, SupportedCipherSuite, Tls12CipherSuite, Tls13CipherSuite,
    crypto::{
        CipherSuiteCommon, CryptoProvider, GetRandomFailed, KeyExchangeAlgorithm, SecureRandom,
        tls12::PrfUsingHmac, tls13::HkdfUsingHmac,
    },
};
use signatures::{ELLIPTIC_SCHEMES, RSA_SCHEMES};

/// RFC 8446, section 5.5, allows about this many records under one AES-GCM key.
const MAX_GCM_RECORDS: u64 = 1 << 24;

/// The key block of TLS 1.2 has a 4-byte salt for AES-GCM, and each record the rest of its nonce.
static AES_128: Aead = Aead { algorithm: &AES_128_GCM, explicit_nonce_bytes: 8 };
static AES_256: Aead = Aead { algorithm: &AES_256_GCM, explicit_nonce_bytes: 8 };
static CHACHA20: Aead = Aead { algorithm: &CHACHA20_POLY1305, explicit_nonce_bytes: 0 };

macro_rules! common {
    ($suite:ident, $hash:ident, $limit:expr) => {
        CipherSuiteCommon {
            suite: CipherSuite::$suite,
            hash_provider: &$hash,
            confidentiality_limit: $limit,
        }
    };
}

macro_rules! tls13 {
    ($suite:ident, $aead:ident, $hash:ident, $limit:expr) => {
        SupportedCipherSuite::Tls13(&Tls13CipherSuite {
            common: common!($suite, $hash, $limit),
            hkdf_provider: &HkdfUsingHmac(&$hash),
            aead_alg: &$aead,
            quic: None,
        })
    };
}

macro_rules! tls12 {
    ($suite:ident, $schemes:ident, $aead:ident, $hash:ident, $limit:expr) => {
        SupportedCipherSuite::Tls12(&Tls12CipherSuite {
            common: common!($suite, $hash, $limit),
            kx: KeyExchangeAlgorithm::ECDHE,
            sign: $schemes,
            prf_provider: &PrfUsingHmac(&$hash),
            aead_alg: &$aead,
        })
    };
}

#[rustfmt::skip]
static SUITES: [SupportedCipherSuite; 9] = [
    tls13!(TLS13_AES_256_GCM_SHA384, AES_256, SHA384, MAX_GCM_RECORDS),
    tls13!(TLS13_AES_128_GCM_SHA256, AES_128, SHA256, MAX_GCM_RECORDS),
    tls13!(TLS13_CHACHA20_POLY1305_SHA256, CHACHA20, SHA256, u64::MAX),
    tls12!(TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384, ELLIPTIC_SCHEMES, AES_256, SHA384, MAX_GCM_RECORDS),
    tls12!(TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256, ELLIPTIC_SCHEMES, AES_128, SHA256, MAX_GCM_RECORDS),
    tls12!(TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256, ELLIPTIC_SCHEMES, CHACHA20, SHA256, u64::MAX),
    tls12!(TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384, RSA_SCHEMES, AES_256, SHA384, MAX_GCM_RECORDS),
    tls12!(TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256, RSA_SCHEMES, AES_128, SHA256, MAX_GCM_RECORDS),
    tls12!(TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256, RSA_SCHEMES, CHACHA20, SHA256, u64::MAX),
];

/// It serves only a client.
pub(super) fn provider() -> CryptoProvider {
    CryptoProvider {
        cipher_suites: SUITES.into(),
        kx_groups: key_exchange::GROUPS.into(),
        signature_verification_algorithms: signatures::VERIFICATION,
        secure_random: &Random,
        key_provider: &signatures::KeyLoader,
    }
}

#[derive(Debug)]
struct Random;

impl SecureRandom for Random {
    fn fill(&self, bytes: &mut [u8]) -> Result<(), GetRandomFailed> {
        aws_lc_rs::rand::fill(bytes).map_err(|_| GetRandomFailed)
    }
}

#[cfg(test)]
mod tests;
