//! The signatures that a server may make, and the keys that a client may sign with.

use std::sync::Arc;

use aws_lc_rs::{
    error::Unspecified,
    rand::SystemRandom,
    signature::{
        self, EcdsaKeyPair, Ed25519KeyPair, KeyPair, PqdsaKeyPair, RsaEncoding, RsaKeyPair,
    },
};
use rustls::{
    Error, SignatureAlgorithm, SignatureScheme,
    SignatureScheme::*,
    crypto::{KeyProvider, WebPkiSupportedAlgorithms},
    pki_types::{PrivateKeyDer, SubjectPublicKeyInfoDer, alg_id},
    sign::{Signer, SigningKey, public_key_to_spki},
};
use webpki::aws_lc_rs as verify;

pub(super) static ELLIPTIC_SCHEMES: &[SignatureScheme] =
    &[ED25519, ECDSA_NISTP521_SHA512, ECDSA_NISTP384_SHA384, ECDSA_NISTP256_SHA256];

pub(super) static RSA_SCHEMES: &[SignatureScheme] = &[
    RSA_PSS_SHA512,
    RSA_PSS_SHA384,
    RSA_PSS_SHA256,
    RSA_PKCS1_SHA512,
    RSA_PKCS1_SHA384,
    RSA_PKCS1_SHA256,
];

/// TLS 1.3 uses only a scheme's first algorithm. In TLS 1.2, a scheme does not fix the curve.
#[rustfmt::skip]
pub(super) static VERIFICATION: WebPkiSupportedAlgorithms = WebPkiSupportedAlgorithms {
    all: webpki::ALL_VERIFICATION_ALGS,
    mapping: &[
        (ECDSA_NISTP384_SHA384, &[verify::ECDSA_P384_SHA384, verify::ECDSA_P256_SHA384, verify::ECDSA_P521_SHA384]),
        (ECDSA_NISTP256_SHA256, &[verify::ECDSA_P256_SHA256, verify::ECDSA_P384_SHA256, verify::ECDSA_P521_SHA256]),
        (ECDSA_NISTP521_SHA512, &[verify::ECDSA_P521_SHA512, verify::ECDSA_P384_SHA512, verify::ECDSA_P256_SHA512]),
        (ED25519, &[verify::ED25519]),
        (RSA_PSS_SHA512, &[verify::RSA_PSS_2048_8192_SHA512_LEGACY_KEY]),
        (RSA_PSS_SHA384, &[verify::RSA_PSS_2048_8192_SHA384_LEGACY_KEY]),
        (RSA_PSS_SHA256, &[verify::RSA_PSS_2048_8192_SHA256_LEGACY_KEY]),
        (RSA_PKCS1_SHA512, &[verify::RSA_PKCS1_2048_8192_SHA512]),
        (RSA_PKCS1_SHA384, &[verify::RSA_PKCS1_2048_8192_SHA384]),
        (RSA_PKCS1_SHA256, &[verify::RSA_PKCS1_2048_8192_SHA256]),
        (ML_DSA_44, &[verify::ML_DSA_44]),
        (ML_DSA_65, &[verify::ML_DSA_65]),
        (ML_DSA_87, &[verify::ML_DSA_87]),
    ],
};

#[derive(Debug)]
pub(super) struct KeyLoader;

#[derive(Clone, Debug)]
enum Key {
    Rsa(Arc<RsaKeyPair>),
    Ecdsa(Arc<EcdsaKeyPair>, SignatureScheme, alg_id::AlgorithmIdentifier),
    Ed25519(Arc<Ed25519KeyPair>),
    MlDsa(Arc<PqdsaKeyPair>, SignatureScheme, alg_id::AlgorithmIdentifier),
}

#[derive(Debug)]
struct KeyAndScheme(Key, SignatureScheme);

impl KeyProvider for KeyLoader {
    fn load_private_key(&self, key: PrivateKeyDer<'static>) -> Result<Arc<dyn SigningKey>, Error> {
        let der = key.secret_der();
        let rsa = RsaKeyPair::from_pkcs8(der).or_else(|_| RsaKeyPair::from_der(der));
        let curves = [
            (&signature::ECDSA_P256_SHA256_ASN1_SIGNING, ECDSA_NISTP256_SHA256, alg_id::ECDSA_P256),
            (&signature::ECDSA_P384_SHA384_ASN1_SIGNING, ECDSA_NISTP384_SHA384, alg_id::ECDSA_P384),
            (&signature::ECDSA_P521_SHA512_ASN1_SIGNING, ECDSA_NISTP521_SHA512, alg_id::ECDSA_P521),
        ];
        let ecdsa = curves.into_iter().find_map(|(algorithm, scheme, id)| {
            let pair = EcdsaKeyPair::from_private_key_der(algorithm, der).ok()?;
            Some(Key::Ecdsa(pair.into(), scheme, id))
        });
        let ed25519 = Ed25519KeyPair::from_pkcs8(der).ok().map(|pair| Key::Ed25519(pair.into()));
        let strengths = [
            (&signature::ML_DSA_44_SIGNING, ML_DSA_44, alg_id::ML_DSA_44),
            (&signature::ML_DSA_65_SIGNING, ML_DSA_65, alg_id::ML_DSA_65),
            (&signature::ML_DSA_87_SIGNING, ML_DSA_87, alg_id::ML_DSA_87),
        ];
        let ml_dsa = strengths.into_iter().find_map(|(algorithm, scheme, id)| {
            Some(Key::MlDsa(PqdsaKeyPair::from_pkcs8(algorithm, der).ok()?.into(), scheme, id))
        });
        match rsa.ok().map(|pair| Key::Rsa(pair.into())).or(ecdsa).or(ed25519).or(ml_dsa) {
            Some(key) => Ok(Arc::new(key)),
            None => Err(Error::General("expected an RSA, ECDSA, Ed25519 or ML-DSA key".into())),
        }
    }
}

impl SigningKey for Key {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        let own = match self {
            Self::Rsa(_) => RSA_SCHEMES,
            Self::Ecdsa(_, scheme, _) | Self::MlDsa(_, scheme, _) => std::slice::from_ref(scheme),
            Self::Ed25519(_) => &[ED25519],
        };
        let scheme = own.iter().find(|scheme| offered.contains(scheme))?;
        Some(Box::new(KeyAndScheme(self.clone(), *scheme)))
    }

    /// With this, rustls checks that the key is the certificate's.
    fn public_key(&self) -> Option<SubjectPublicKeyInfoDer<'_>> {
        Some(match self {
            Self::Rsa(pair) => public_key_to_spki(&alg_id::RSA_ENCRYPTION, pair.public_key()),
            Self::Ecdsa(pair, _, id) => public_key_to_spki(id, pair.public_key()),
            Self::MlDsa(pair, _, id) => public_key_to_spki(id, pair.public_key()),
            Self::Ed25519(pair) => public_key_to_spki(&alg_id::ED25519, pair.public_key()),
        })
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        match self {
            Self::Rsa(_) => SignatureAlgorithm::RSA,
            Self::Ecdsa(..) => SignatureAlgorithm::ECDSA,
            Self::Ed25519(_) => SignatureAlgorithm::ED25519,
            // These numbers belong to TLS 1.2, which has none for ML-DSA.
            Self::MlDsa(..) => SignatureAlgorithm::Unknown(0),
        }
    }
}

impl Signer for KeyAndScheme {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, Error> {
        let random = SystemRandom::new();
        let signed = match &self.0 {
            Key::Rsa(pair) => rsa_encoding(self.1).and_then(|encoding| {
                let mut signature = vec![0; pair.public_modulus_len()];
                pair.sign(encoding, &random, message, &mut signature).map(|()| signature)
            }),
            Key::Ecdsa(pair, ..) => pair.sign(&random, message).map(|it| it.as_ref().to_vec()),
            Key::MlDsa(pair, ..) => {
                let mut signature = vec![0; pair.algorithm().signature_len()];
                pair.sign(message, &mut signature).map(|_| signature)
            }
            Key::Ed25519(pair) => pair.try_sign(message).map(|it| it.as_ref().to_vec()),
        };
        signed.map_err(|_| Error::General("cannot sign with the client's key".into()))
    }

    fn scheme(&self) -> SignatureScheme {
        self.1
    }
}

fn rsa_encoding(scheme: SignatureScheme) -> Result<&'static dyn RsaEncoding, Unspecified> {
    Ok(match scheme {
        RSA_PSS_SHA512 => &signature::RSA_PSS_SHA512,
        RSA_PSS_SHA384 => &signature::RSA_PSS_SHA384,
        RSA_PSS_SHA256 => &signature::RSA_PSS_SHA256,
        RSA_PKCS1_SHA512 => &signature::RSA_PKCS1_SHA512,
        RSA_PKCS1_SHA384 => &signature::RSA_PKCS1_SHA384,
        RSA_PKCS1_SHA256 => &signature::RSA_PKCS1_SHA256,
        _ => return Err(Unspecified),
    })
}
