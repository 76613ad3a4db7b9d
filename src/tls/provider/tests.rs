//! Our client against a server with rustls's own provider, in memory.

use std::{
    io::{Read, Write},
    process::Command,
    sync::Arc,
};

use rustls::{
    ClientConfig, ClientConnection, Connection, Error, PeerMisbehaved, RootCertStore, ServerConfig,
    ServerConnection, SignatureAlgorithm,
    crypto::{CryptoProvider, aws_lc_rs::default_provider},
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::WebPkiClientVerifier,
};

use super::provider;

const KEY_TYPES: [&str; 5] = [
    "rsa:2048",
    "ed25519",
    "ec -pkeyopt ec_paramgen_curve:P-256",
    "ec -pkeyopt ec_paramgen_curve:P-384",
    "ec -pkeyopt ec_paramgen_curve:P-521",
];

/// A self-signed certificate and its key.
struct Identity(CertificateDer<'static>, PrivateKeyDer<'static>);

fn identity(key_type: &str) -> Identity {
    let arguments = format!(
        "req -x509 -newkey {key_type} -nodes -keyout - -subj /CN=test \
         -addext subjectAltName=DNS:localhost -addext basicConstraints=critical,CA:FALSE"
    );
    let pem = Command::new("openssl").args(arguments.split(' ')).output().unwrap().stdout;
    Identity(PemObject::from_pem_slice(&pem).unwrap(), PemObject::from_pem_slice(&pem).unwrap())
}

/// Each side has `identity`, and checks the other's.
fn connect(server: CryptoProvider, Identity(certificate, key): &Identity) -> [Connection; 2] {
    let (mut roots, server) = (RootCertStore::empty(), Arc::new(server));
    roots.add(certificate.clone()).unwrap();
    let verifier =
        WebPkiClientVerifier::builder_with_provider(roots.clone().into(), server.clone());
    let versions = [server.cipher_suites[0].version()];
    let server = ServerConfig::builder_with_provider(server).with_protocol_versions(&versions);
    let server = server.unwrap().with_client_cert_verifier(verifier.build().unwrap());
    let server = server.with_single_cert(vec![certificate.clone()], key.clone_key()).unwrap();
    let client = ClientConfig::builder_with_provider(provider().into());
    let client =
        client.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots);
    let client = client.with_client_auth_cert(vec![certificate.clone()], key.clone_key()).unwrap();

    let name = "localhost".try_into().unwrap();
    let mut client = Connection::from(ClientConnection::new(client.into(), name).unwrap());
    let mut server = Connection::from(ServerConnection::new(server.into()).unwrap());
    while client.wants_write() || server.wants_write() {
        receive(&mut server, &sent(&mut client)).unwrap();
        receive(&mut client, &sent(&mut server)).unwrap();
    }
    assert!(!client.is_handshaking() && server.peer_certificates().is_some());
    [client, server]
}

fn sent(from: &mut Connection) -> Vec<u8> {
    let mut wire = Vec::new();
    while from.wants_write() {
        from.write_tls(&mut wire).unwrap();
    }
    wire
}

fn receive(to: &mut Connection, mut wire: &[u8]) -> Result<Vec<u8>, Error> {
    let mut plaintext = Vec::new();
    while !wire.is_empty() {
        to.read_tls(&mut wire).unwrap();
        let length = to.process_new_packets()?.plaintext_bytes_to_read();
        to.reader().take(length as u64).read_to_end(&mut plaintext).unwrap();
    }
    Ok(plaintext)
}

#[test]
fn it_offers_what_rustlss_own_provider_does() {
    let offer = |provider: CryptoProvider| {
        let verification = provider.signature_verification_algorithms;
        let limits = provider.cipher_suites.iter().map(|suite| match suite {
            rustls::SupportedCipherSuite::Tls12(it) => it.common.confidentiality_limit,
            rustls::SupportedCipherSuite::Tls13(it) => it.common.confidentiality_limit,
        });
        (
            Vec::from_iter(provider.cipher_suites.iter().map(|it| it.suite()).zip(limits)),
            Vec::from_iter(provider.kx_groups.iter().map(|group| group.name())),
            format!("{:?}", verification.mapping),
        )
    };
    assert_eq!(offer(provider()), offer(default_provider()));
}

#[test]
fn every_suite_carries_data_with_every_key_and_refuses_a_changed_record() {
    let mut random = fastrand::Rng::with_seed(7);
    for (index, identity) in KEY_TYPES.map(identity).iter().enumerate() {
        let kind = if index == 0 { SignatureAlgorithm::RSA } else { SignatureAlgorithm::ECDSA };
        let suites = default_provider().cipher_suites.into_iter();
        for suite in suites.filter(|suite| suite.usable_for_signature_algorithm(kind)) {
            let server = CryptoProvider { cipher_suites: vec![suite], ..default_provider() };
            let [mut client, mut server] = connect(server, identity);
            for length in [1, 16_384, random.usize(1..50_000)] {
                let mut data = vec![0; length];
                random.fill(&mut data);
                client.writer().write_all(&data).unwrap();
                assert_eq!(receive(&mut server, &sent(&mut client)).unwrap(), data);
                server.writer().write_all(&data).unwrap();
                assert_eq!(receive(&mut client, &sent(&mut server)).unwrap(), data);
            }
            server.writer().write_all(b"an order").unwrap();
            let mut record = sent(&mut server);
            let after_header = random.usize(5..record.len());
            record[after_header] ^= 1;
            assert_eq!(receive(&mut client, &record), Err(Error::DecryptError), "{suite:?}");
        }
    }
}

#[test]
fn a_record_too_short_for_its_tag_is_refused() {
    let identity = identity(KEY_TYPES[0]);
    let suites = default_provider().cipher_suites.into_iter();
    for suite in suites.filter(|it| it.usable_for_signature_algorithm(SignatureAlgorithm::RSA)) {
        let server = CryptoProvider { cipher_suites: vec![suite], ..default_provider() };
        let [mut client, _] = connect(server, &identity);
        assert_eq!(receive(&mut client, &[23, 3, 3, 0, 1, 0]), Err(Error::DecryptError));
    }
}

#[test]
fn every_group_agrees_on_a_secret_and_refuses_a_bad_share() {
    let identity = identity(KEY_TYPES[2]);
    for (ours, theirs) in provider().kx_groups.into_iter().zip(default_provider().kx_groups) {
        let server = CryptoProvider { kx_groups: vec![theirs], ..default_provider() };
        let [client, _] = connect(server, &identity);
        assert_eq!(client.negotiated_key_exchange_group().unwrap().name(), ours.name());

        let good = theirs.start_and_complete(ours.start().unwrap().pub_key()).unwrap().pub_key;
        for bad in [&[], &good[1..], &[&good[..], &[0]].concat(), &vec![0; good.len()]] {
            let error = ours.start().unwrap().complete(bad).err();
            assert_eq!(error, Some(PeerMisbehaved::InvalidKeyShare.into()), "{ours:?}");
        }
    }
}

#[test]
fn a_key_signs_in_each_of_its_schemes() {
    let verification = default_provider().signature_verification_algorithms;
    let schemes_by_key = KEY_TYPES.map(|key_type| {
        let Identity(certificate, key) = identity(key_type);
        let certificate = webpki::EndEntityCert::try_from(&certificate).unwrap();
        let key = provider().key_provider.load_private_key(key).unwrap();
        let signs = |(scheme, algorithms): &&(_, &[_])| {
            let Some(signer) = key.choose_scheme(&[*scheme]) else { return false };
            let signature = signer.sign(b"message").unwrap();
            certificate.verify_signature(algorithms[0], b"message", &signature).unwrap();
            true
        };
        verification.mapping.iter().filter(signs).count()
    });
    assert_eq!(schemes_by_key, [6, 1, 1, 1, 1]);
}

#[test]
fn an_ml_dsa_key_signs() {
    use aws_lc_rs::signature::{KeyPair, ML_DSA_65_SIGNING, PqdsaKeyPair};

    let pair = PqdsaKeyPair::generate(&ML_DSA_65_SIGNING).unwrap();
    let der = PrivateKeyDer::Pkcs8(pair.to_pkcs8v1().unwrap().as_ref().to_vec().into());
    let theirs = default_provider().key_provider.load_private_key(der.clone_key()).unwrap();
    let key = provider().key_provider.load_private_key(der).unwrap();
    assert_eq!(key.public_key(), theirs.public_key());
    let signer = key.choose_scheme(&[rustls::SignatureScheme::ML_DSA_65]).unwrap();
    let (signature, public_key) = (signer.sign(b"message").unwrap(), pair.public_key().as_ref());
    webpki::aws_lc_rs::ML_DSA_65.verify_signature(public_key, b"message", &signature).unwrap();
}
