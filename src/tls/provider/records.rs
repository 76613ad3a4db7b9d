//! Seals and opens records: RFC 8446 section 5.2 for TLS 1.3, and RFCs 5288 and 7905 for TLS 1.2.

use aws_lc_rs::aead::{self, Aad, LessSafeKey, UnboundKey};
use rustls::{
    ConnectionTrafficSecrets, ContentType, Error, ProtocolVersion,
    crypto::cipher::{
        AeadKey, InboundOpaqueMessage, InboundPlainMessage, Iv, KeyBlockShape, MessageDecrypter,
        MessageEncrypter, NONCE_LEN, Nonce, OutboundOpaqueMessage, OutboundPlainMessage,
        PrefixedPayload, Tls12AeadAlgorithm, Tls13AeadAlgorithm, UnsupportedOperationError,
        make_tls12_aad, make_tls13_aad,
    },
};

const TAG_BYTES: usize = 16;
const MAX_PLAINTEXT_BYTES: usize = 1 << 14;

pub(super) struct Aead {
    pub algorithm: &'static aead::Algorithm,
    /// How much of the nonce a TLS 1.2 record carries.
    pub explicit_nonce_bytes: usize,
}

struct Tls13Key {
    key: LessSafeKey,
    iv: Iv,
}

struct Tls12Key {
    key: LessSafeKey,
    iv: Iv,
    explicit_nonce_bytes: usize,
}

impl Aead {
    fn key(&self, key: &AeadKey) -> LessSafeKey {
        let key = UnboundKey::new(self.algorithm, key.as_ref());
        LessSafeKey::new(key.expect("rustls makes keys of the length that it is told"))
    }

    fn tls12_key(&self, key: &AeadKey, fixed: &[u8], explicit: &[u8]) -> Box<Tls12Key> {
        let (iv, explicit_nonce_bytes) = ([fixed, explicit].concat(), self.explicit_nonce_bytes);
        Box::new(Tls12Key { key: self.key(key), iv: Iv::copy(&iv), explicit_nonce_bytes })
    }
}

impl Tls13AeadAlgorithm for Aead {
    fn encrypter(&self, key: AeadKey, iv: Iv) -> Box<dyn MessageEncrypter> {
        Box::new(Tls13Key { key: self.key(&key), iv })
    }

    fn decrypter(&self, key: AeadKey, iv: Iv) -> Box<dyn MessageDecrypter> {
        Box::new(Tls13Key { key: self.key(&key), iv })
    }

    fn key_len(&self) -> usize {
        self.algorithm.key_len()
    }

    fn extract_keys(
        &self,
        _: AeadKey,
        _: Iv,
    ) -> Result<ConnectionTrafficSecrets, UnsupportedOperationError> {
        Err(UnsupportedOperationError)
    }
}

impl Tls12AeadAlgorithm for Aead {
    fn encrypter(&self, key: AeadKey, iv: &[u8], explicit: &[u8]) -> Box<dyn MessageEncrypter> {
        self.tls12_key(&key, iv, explicit)
    }

    fn decrypter(&self, key: AeadKey, iv: &[u8]) -> Box<dyn MessageDecrypter> {
        self.tls12_key(&key, iv, &[0; NONCE_LEN][..self.explicit_nonce_bytes])
    }

    fn key_block_shape(&self) -> KeyBlockShape {
        KeyBlockShape {
            enc_key_len: self.algorithm.key_len(),
            fixed_iv_len: NONCE_LEN - self.explicit_nonce_bytes,
            explicit_nonce_len: self.explicit_nonce_bytes,
        }
    }

    fn extract_keys(
        &self,
        _: AeadKey,
        _: &[u8],
        _: &[u8],
    ) -> Result<ConnectionTrafficSecrets, UnsupportedOperationError> {
        Err(UnsupportedOperationError)
    }
}

impl MessageEncrypter for Tls13Key {
    fn encrypt(
        &mut self,
        message: OutboundPlainMessage<'_>,
        sequence: u64,
    ) -> Result<OutboundOpaqueMessage, Error> {
        let length = self.encrypted_payload_len(message.payload.len());
        let mut payload = PrefixedPayload::with_capacity(length);
        payload.extend_from_chunks(&message.payload);
        payload.extend_from_slice(&[message.typ.into()]);
        seal(&self.key, Nonce::new(&self.iv, sequence), &make_tls13_aad(length), &mut payload, 0)?;
        // Every record of TLS 1.3 poses as application data of TLS 1.2.
        let (kind, version) = (ContentType::ApplicationData, ProtocolVersion::TLSv1_2);
        Ok(OutboundOpaqueMessage::new(kind, version, payload))
    }

    fn encrypted_payload_len(&self, plaintext_bytes: usize) -> usize {
        plaintext_bytes + size_of::<u8>() + TAG_BYTES
    }
}

impl MessageDecrypter for Tls13Key {
    fn decrypt<'a>(
        &mut self,
        mut message: InboundOpaqueMessage<'a>,
        sequence: u64,
    ) -> Result<InboundPlainMessage<'a>, Error> {
        let length = message.payload.len();
        let plaintext_bytes = length.checked_sub(TAG_BYTES).ok_or(Error::DecryptError)?;
        let nonce = Nonce::new(&self.iv, sequence);
        open(&self.key, nonce, &make_tls13_aad(length), &mut message.payload)?;
        message.payload.truncate(plaintext_bytes);
        message.into_tls13_unpadded_message()
    }
}

impl MessageEncrypter for Tls12Key {
    fn encrypt(
        &mut self,
        message: OutboundPlainMessage<'_>,
        sequence: u64,
    ) -> Result<OutboundOpaqueMessage, Error> {
        let (nonce, length) = (Nonce::new(&self.iv, sequence), message.payload.len());
        let mut payload = PrefixedPayload::with_capacity(self.encrypted_payload_len(length));
        payload.extend_from_slice(&nonce.0[NONCE_LEN - self.explicit_nonce_bytes..]);
        payload.extend_from_chunks(&message.payload);
        let header = make_tls12_aad(sequence, message.typ, message.version, length);
        seal(&self.key, nonce, &header, &mut payload, self.explicit_nonce_bytes)?;
        Ok(OutboundOpaqueMessage::new(message.typ, message.version, payload))
    }

    fn encrypted_payload_len(&self, plaintext_bytes: usize) -> usize {
        self.explicit_nonce_bytes + plaintext_bytes + TAG_BYTES
    }
}

impl MessageDecrypter for Tls12Key {
    fn decrypt<'a>(
        &mut self,
        mut message: InboundOpaqueMessage<'a>,
        sequence: u64,
    ) -> Result<InboundPlainMessage<'a>, Error> {
        let start = self.explicit_nonce_bytes;
        let length = message.payload.len().checked_sub(start + TAG_BYTES);
        let length = length.ok_or(Error::DecryptError)?;
        let header = make_tls12_aad(sequence, message.typ, message.version, length);
        let (explicit_nonce, sealed) = message.payload.split_at_mut(start);
        // An explicit nonce replaces all the bytes that the sequence number changes.
        let mut nonce = Nonce::new(&self.iv, sequence);
        nonce.0[NONCE_LEN - start..].copy_from_slice(explicit_nonce);
        open(&self.key, nonce, &header, sealed)?;
        if length > MAX_PLAINTEXT_BYTES {
            return Err(Error::PeerSentOversizedRecord);
        }
        Ok(message.into_plain_message_range(start..start + length))
    }
}

/// Encrypts `payload` from `start` on, and appends the tag. rustls never repeats a sequence number.
fn seal(
    key: &LessSafeKey,
    nonce: Nonce,
    header: &[u8],
    payload: &mut PrefixedPayload,
    start: usize,
) -> Result<(), Error> {
    let (nonce, text) =
        (aead::Nonce::assume_unique_for_key(nonce.0), &mut payload.as_mut()[start..]);
    let tag = key.seal_in_place_separate_tag(nonce, Aad::from(header), text);
    payload.extend_from_slice(tag.map_err(|_| Error::EncryptError)?.as_ref());
    Ok(())
}

fn open(key: &LessSafeKey, nonce: Nonce, header: &[u8], sealed: &mut [u8]) -> Result<(), Error> {
    let nonce = aead::Nonce::assume_unique_for_key(nonce.0);
    key.open_in_place(nonce, Aad::from(header), sealed).map(drop).map_err(|_| Error::DecryptError)
}
