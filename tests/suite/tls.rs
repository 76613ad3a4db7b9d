//! TLS against the broker, with the certificates that `scripts/broker` makes.

use std::{fs, net::TcpListener, sync::mpsc, thread};

use rustls::server::Acceptor;
use serde_json::{Value, json};

use crate::support::{
    Launch, PATIENCE, Protocol, Queue, amqps_port, broker_url, for_each_protocol, merged, pipeline,
    tls_file,
};

for_each_protocol!(
    a_private_authority_is_trusted,
    the_systems_roots_are_the_default,
    a_wrong_authority_a_wrong_name_and_an_expired_certificate_fail,
    server_name_is_the_name_to_verify,
    verify_hostname_turns_off_only_the_check_of_the_name,
    verify_certificate_turns_off_every_check,
    a_client_certificate_in_any_form_logs_in,
    alpn_protocols_and_server_name_reach_the_server,
    a_scheme_that_does_not_fit_the_port_is_named,
);

fn url(host: &str) -> String {
    format!("amqps://guest:guest@{host}:{}", amqps_port())
}

fn external_url() -> String {
    format!("amqps://localhost:{}?auth_mechanism=external", amqps_port())
}

/// These settings, and trust in the authority that signed the broker's certificate.
fn trusting(settings: Value) -> Value {
    merged(json!({"ca_file": tls_file("ca.pem")}), settings)
}

struct Client(Protocol, Queue);

impl Client {
    fn new(protocol: Protocol) -> Self {
        Self(protocol, Queue::classic())
    }

    fn launch(&self, url: &str, tls: Value) -> Launch {
        Launch::run(pipeline(self.0.source(&self.1, json!({"connection_string": url, "tls": tls}))))
    }

    #[track_caller]
    fn consumes(&self, launch: Launch) {
        self.1.publish_padded(0..3, 200_000);
        let mut process = launch.start();
        process.wait_for_numbers(0..3);
        process.stop();
        self.1.assert_left(0);
    }

    #[track_caller]
    fn connects(&self, url: &str, tls: Value) {
        self.consumes(self.launch(url, tls));
    }

    #[track_caller]
    fn fails(&self, url: &str, tls: Value, cause: &str) -> String {
        let log = self.launch(url, tls).start().failure();
        assert!(log.contains(cause), "{log}");
        log
    }
}

fn a_private_authority_is_trusted(protocol: Protocol) {
    let client = Client::new(protocol);
    client.connects(&url("localhost"), trusting(json!({})));

    let pem = fs::read_to_string(tls_file("ca.pem")).unwrap();
    client.connects(&url("localhost"), json!({"ca_file": pem}));
    let from_windows = format!("\u{feff}{}", pem.replace('\n', "\r\n"));
    let launch = client.launch(&url("localhost"), json!({"ca_file": "ca.crt"}));
    client.consumes(launch.file("ca.crt", from_windows));
}

fn the_systems_roots_are_the_default(protocol: Protocol) {
    let client = Client::new(protocol);
    let with_roots =
        |file, tls| client.launch(&url("localhost"), tls).env("SSL_CERT_FILE", tls_file(file));
    client.consumes(with_roots("ca.pem", Value::Null));
    assert!(with_roots("other-ca.pem", Value::Null).start().failure().contains("UnknownIssuer"));

    // `ca_file` replaces them.
    let replaced = with_roots("ca.pem", json!({"ca_file": tls_file("other-ca.pem")}));
    assert!(replaced.start().failure().contains("UnknownIssuer"));
}

fn a_wrong_authority_a_wrong_name_and_an_expired_certificate_fail(protocol: Protocol) {
    let client = Client::new(protocol);
    client.fails(&url("localhost"), json!({"ca_file": tls_file("other-ca.pem")}), "UnknownIssuer");
    client.fails(&url("127.0.0.1"), trusting(json!({})), "not valid for name");
    client.fails(&url("localhost"), trusting(json!({"server_name": "expired.test"})), "expired:");
}

fn server_name_is_the_name_to_verify(protocol: Protocol) {
    let client = Client::new(protocol);
    client.connects(&url("127.0.0.1"), trusting(json!({"server_name": "broker.test"})));
    let other_name = trusting(json!({"server_name": "other.test"}));
    client.fails(&url("localhost"), other_name, "not valid for name");
}

fn verify_hostname_turns_off_only_the_check_of_the_name(protocol: Protocol) {
    let (client, url) = (Client::new(protocol), url("127.0.0.1"));
    let any_name = |settings| merged(trusting(json!({"verify_hostname": false})), settings);
    client.connects(&url, any_name(json!({})));
    client.fails(&url, any_name(json!({"ca_file": tls_file("other-ca.pem")})), "UnknownIssuer");
    client.fails(&url, any_name(json!({"server_name": "expired.test"})), "expired:");
}

fn verify_certificate_turns_off_every_check(protocol: Protocol) {
    let tls = json!({"verify_certificate": false, "server_name": "expired.test"});
    Client::new(protocol).connects(&url("127.0.0.1"), tls);
}

fn a_client_certificate_in_any_form_logs_in(protocol: Protocol) {
    let client = Client::new(protocol);
    let (certificate, key) = (tls_file("client.pem"), tls_file("client.key"));
    for identity in encrypted_identities("secret") {
        client.connects(&external_url(), identity);
    }
    client.connects(&external_url(), trusting(json!({"crt_file": certificate, "key_file": key})));

    let [certificate, key] = [certificate, key].map(|file| fs::read(file).unwrap());
    let launch = client.launch(&external_url(), trusting(json!({"crt_file": "both.pem"})));
    client.consumes(launch.file("both.pem", [&key[..], &certificate].concat()));

    let der = |text: &[u8]| pem::parse(text).unwrap().into_contents();
    let tls = trusting(json!({"crt_file": "crt.der", "key_file": "key.der"}));
    let launch = client.launch(&external_url(), tls);
    client.consumes(launch.file("crt.der", der(&certificate)).file("key.der", der(&key)));
}

fn encrypted_identities(password: &str) -> [Value; 4] {
    let pem = |key| json!({"crt_file": tls_file("client.pem"), "key_file": tls_file(key)});
    let pkcs12 = |key: &str| json!({key: tls_file("client.p12")});
    [pem("client-encrypted.key"), pem("client-legacy.key"), pkcs12("crt_file"), pkcs12("key_file")]
        .map(|files| trusting(merged(files, json!({"key_pass": password}))))
}

#[test]
fn a_wrong_key_pass_is_named_and_not_printed() {
    let client = Client::new(Protocol::AMQP_091);
    for identity in encrypted_identities("canary-7731") {
        assert!(!client.fails(&external_url(), identity, "check `key_pass`").contains("canary"));
    }
}

#[test]
fn a_client_certificate_that_the_broker_refuses_ends_the_run() {
    let tls = json!({"crt_file": tls_file("other-ca.pem"), "key_file": tls_file("other-ca.key")});
    Client::new(Protocol::AMQP_091).fails(&external_url(), trusting(tls), "TLS failed");
}

#[test]
fn a_certificate_of_version_1_is_named_with_its_remedy() {
    // OpenSSL no longer makes these, so this is the client's certificate with another version.
    let mut der = pem::parse(fs::read(tls_file("client.pem")).unwrap()).unwrap().into_contents();
    let version = der.windows(5).position(|field| field == [0xa0, 3, 2, 1, 2]).unwrap();
    der[version + 4] = 0;
    let tls = trusting(json!({"crt_file": "old.der", "key_file": tls_file("client.key")}));
    let launch = Client::new(Protocol::AMQP_091).launch(&external_url(), tls);
    let log = launch.file("old.der", der).start().failure();
    assert!(log.contains("X.509 version 1") && log.contains("subjectAltName"), "{log}");
}

#[test]
fn amqplain_logs_in() {
    let url = broker_url() + "?auth_mechanism=amqplain";
    Client::new(Protocol::AMQP_091).connects(&url, Value::Null);
}

#[test]
fn tls_settings_with_a_plain_url_are_an_error() {
    Client::new(Protocol::AMQP_091).fails(&broker_url(), trusting(json!({})), "write `amqps://`");
}

fn alpn_protocols_and_server_name_reach_the_server(protocol: Protocol) {
    let (listener, (sender, hello)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let url = format!("amqps://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        let (mut socket, mut acceptor) = (listener.accept().unwrap().0, Acceptor::default());
        while acceptor.read_tls(&mut socket).unwrap() > 0 {
            if let Some(accepted) = acceptor.accept().map_err(|(error, _)| error).unwrap() {
                let hello = accepted.client_hello();
                let offered: Vec<_> = hello.alpn().unwrap().map(<[u8]>::to_vec).collect();
                return sender.send((hello.server_name().unwrap().to_owned(), offered)).unwrap();
            }
        }
    });
    let tls = trusting(json!({"alpn_protocols": ["amqp", "x"], "server_name": "broker.test"}));
    let client = Client::new(protocol);
    let _process = client.launch(&url, tls).start();
    let (name, offered) = hello.recv_timeout(PATIENCE).unwrap();
    assert_eq!((&*name, offered), ("broker.test", vec![b"amqp".to_vec(), b"x".to_vec()]));
}

fn a_scheme_that_does_not_fit_the_port_is_named(protocol: Protocol) {
    let client = Client::new(protocol);
    client.fails(&url("localhost").replace("amqps:", "amqp:"), Value::Null, "use `amqps://`");
    let at_plain_port = broker_url().replace("amqp:", "amqps:");
    client.fails(&at_plain_port, trusting(json!({})), "does not speak TLS");
}
