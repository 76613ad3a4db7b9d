//! The client's side of ECDHE, and of its post-quantum hybrid with ML-KEM.

use aws_lc_rs::{
    agreement::{self, EphemeralPrivateKey, PublicKey, UnparsedPublicKey},
    kem::{DecapsulationKey, ML_KEM_768},
    rand::SystemRandom,
};
use rustls::{
    Error, NamedGroup, PeerMisbehaved, ProtocolVersion,
    crypto::{ActiveKeyExchange, SharedSecret, SupportedKxGroup},
};

/// In the order of preference.
pub(super) static GROUPS: [&dyn SupportedKxGroup; 4] = [
    &Hybrid,
    &Curve(NamedGroup::secp384r1, &agreement::ECDH_P384),
    &X25519,
    &Curve(NamedGroup::secp256r1, &agreement::ECDH_P256),
];

static X25519: Curve = Curve(NamedGroup::X25519, &agreement::X25519);

const ML_KEM_CIPHERTEXT_BYTES: usize = 1088;
const UNCOMPRESSED_POINT: u8 = 4;
const INVALID_SHARE: Error = Error::PeerMisbehaved(PeerMisbehaved::InvalidKeyShare);

#[derive(Debug)]
struct Curve(NamedGroup, &'static agreement::Algorithm);

struct CurveExchange {
    group: NamedGroup,
    private_key: EphemeralPrivateKey,
    share: PublicKey,
}

/// `X25519MLKEM768`. Its shares and its secret have the part of ML-KEM first.
#[derive(Debug)]
struct Hybrid;

struct HybridExchange {
    kem_key: DecapsulationKey,
    curve: Box<dyn ActiveKeyExchange>,
    share: Vec<u8>,
}

impl SupportedKxGroup for Curve {
    fn start(&self) -> Result<Box<dyn ActiveKeyExchange>, Error> {
        let private_key =
            EphemeralPrivateKey::generate(self.1, &SystemRandom::new()).map_err(no_key)?;
        let share = private_key.compute_public_key().map_err(no_key)?;
        Ok(Box::new(CurveExchange { group: self.0, private_key, share }))
    }

    fn name(&self) -> NamedGroup {
        self.0
    }
}

impl ActiveKeyExchange for CurveExchange {
    fn complete(self: Box<Self>, peer_share: &[u8]) -> Result<SharedSecret, Error> {
        // aws-lc-rs takes a key in several encodings, and TLS allows only one.
        let has_form =
            self.group == NamedGroup::X25519 || peer_share.first() == Some(&UNCOMPRESSED_POINT);
        if !has_form || peer_share.len() != self.pub_key().len() {
            return Err(INVALID_SHARE);
        }
        let peer_key = UnparsedPublicKey::new(self.private_key.algorithm(), peer_share);
        agreement::agree_ephemeral(self.private_key, peer_key, INVALID_SHARE, |it| Ok(it.into()))
    }

    fn pub_key(&self) -> &[u8] {
        self.share.as_ref()
    }

    fn group(&self) -> NamedGroup {
        self.group
    }
}

impl SupportedKxGroup for Hybrid {
    fn start(&self) -> Result<Box<dyn ActiveKeyExchange>, Error> {
        let (kem_key, curve) =
            (DecapsulationKey::generate(&ML_KEM_768).map_err(no_key)?, X25519.start()?);
        let kem_share =
            kem_key.encapsulation_key().and_then(|it| it.key_bytes()).map_err(no_key)?;
        let share = [kem_share.as_ref(), curve.pub_key()].concat();
        Ok(Box::new(HybridExchange { kem_key, curve, share }))
    }

    fn name(&self) -> NamedGroup {
        NamedGroup::X25519MLKEM768
    }

    fn usable_for_version(&self, version: ProtocolVersion) -> bool {
        version == ProtocolVersion::TLSv1_3
    }
}

impl ActiveKeyExchange for HybridExchange {
    fn complete(self: Box<Self>, peer_share: &[u8]) -> Result<SharedSecret, Error> {
        let (ciphertext, curve_share) =
            peer_share.split_at_checked(ML_KEM_CIPHERTEXT_BYTES).ok_or(INVALID_SHARE)?;
        let curve_secret = self.curve.complete(curve_share)?;
        let kem_secret = self.kem_key.decapsulate(ciphertext.into()).map_err(|_| INVALID_SHARE)?;
        Ok([kem_secret.as_ref(), curve_secret.secret_bytes()].concat().into())
    }

    /// A server that lacks ML-KEM can take this share, and needs no further round trip.
    fn hybrid_component(&self) -> Option<(NamedGroup, &[u8])> {
        Some((self.curve.group(), self.curve.pub_key()))
    }

    fn complete_hybrid_component(
        self: Box<Self>,
        peer_share: &[u8],
    ) -> Result<SharedSecret, Error> {
        self.curve.complete(peer_share)
    }

    fn pub_key(&self) -> &[u8] {
        &self.share
    }

    fn group(&self) -> NamedGroup {
        Hybrid.name()
    }
}

fn no_key(_: aws_lc_rs::error::Unspecified) -> Error {
    Error::FailedToGetRandomBytes
}
