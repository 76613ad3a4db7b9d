//! Passwords, tokens and certificates that are replaced while the source runs.

use std::{
    fs, thread,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde_json::json;
use sha2::{Digest, Sha256};
use url::Url;

use crate::support::{
    Launch, Protocol, Proxy, Queue, amqps_port, broker_url, for_each_protocol, pipeline, tls_file,
};

for_each_protocol!(
    the_password_is_read_at_each_connection,
    a_new_token_keeps_the_connection_open_past_the_old_ones_expiry,
    certificates_are_read_at_each_connection,
);

/// The key with which `scripts/broker` has the broker check tokens.
const SIGNING_KEY: &[u8] = b"a key for tests, which is no secret";

fn without_password(url: &str) -> String {
    let mut url = Url::parse(url).unwrap();
    url.set_password(None).unwrap();
    url.into()
}

/// A JSON Web Token, signed with HMAC-SHA256.
fn token(expiry: SystemTime) -> String {
    let expiry = expiry.duration_since(UNIX_EPOCH).unwrap().as_secs();
    let claims = json!({"sub": "ann", "aud": "rabbitmq", "exp": expiry, "scope": "rabbitmq.read:*/* rabbitmq.configure:*/*"});
    let parts = [json!({"alg": "HS256", "typ": "JWT", "kid": "test"}), claims];
    let signed = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let hash = |pad: u8, text: &[u8]| {
        let key: [u8; 64] = std::array::from_fn(|at| SIGNING_KEY.get(at).unwrap_or(&0) ^ pad);
        Sha256::digest([&key, text].concat())
    };
    let signature = hash(0x5c, &hash(0x36, signed.as_bytes()));
    format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature))
}

fn the_password_is_read_at_each_connection(protocol: Protocol) {
    let (queue, proxy) = (Queue::classic(), Proxy::start());
    proxy.refuse();
    let settings =
        json!({"connection_string": without_password(&proxy.url()), "password_file": "secret"});
    let launch = Launch::run(pipeline(protocol.source(&queue, settings)));
    let mut process = launch.file("secret", "canary").start();
    process.wait_for_log("will try again");
    fs::write(process.folder.path().join("secret"), "\u{feff}guest\r\n").unwrap();
    proxy.forward();
    queue.publish_numbered(0..3);
    process.wait_for_numbers(0..3);
    process.stop();
    assert!(!process.log().contains("canary"));
}

/// Over AMQP 0-9-1 the broker checks the token when the source moves to a larger prefetch.
fn a_new_token_keeps_the_connection_open_past_the_old_ones_expiry(protocol: Protocol) {
    let (queues, url) = ([Queue::quorum(), Queue::quorum()], without_password(&broker_url()));
    let expiry = SystemTime::now() + Duration::from_secs(15);
    let [mut renewed, neglected] = queues.each_ref().map(|queue| {
        let settings = json!({"connection_string": url, "password_file": "token"});
        let launch = Launch::run(pipeline(protocol.source(queue, settings)));
        launch.file("token", token(expiry)).start()
    });
    queues.iter().for_each(|queue| queue.wait_for_consumers(1));
    let new_token = token(expiry + Duration::from_secs(600));
    fs::write(renewed.folder.path().join("token"), &new_token).unwrap();
    let left = expiry.duration_since(SystemTime::now()).unwrap_or_default();
    thread::sleep(left + Duration::from_secs(2));
    queues.iter().for_each(|queue| queue.publish_numbered(0..1000));
    neglected.wait_for_log("connecting again");
    renewed.wait_for_numbers(0..1000);
    renewed.stop();
    assert!(!renewed.log().contains("WARN") && !renewed.log().contains(&new_token[40..]));
}

fn certificates_are_read_at_each_connection(protocol: Protocol) {
    let queue = Queue::classic();
    let url = format!("amqps://guest:guest@localhost:{}", amqps_port());
    let settings = json!({"connection_string": url, "tls": {"ca_file": "ca"}});
    let launch = Launch::run(pipeline(protocol.source(&queue, settings)));
    let mut process = launch.file("ca", fs::read(tls_file("ca.pem")).unwrap()).start();
    queue.wait_for_consumers(1);
    let file = process.folder.path().join("ca");
    let replace_with = |name| fs::copy(tls_file(name), &file).unwrap();

    fs::remove_file(&file).unwrap();
    queue.delete();
    process.wait_for_log("the earlier certificates are used");
    replace_with("other-ca.pem");
    process.wait_for_log("UnknownIssuer");
    replace_with("ca.pem");
    queue.declare();
    queue.publish_numbered(0..3);
    process.wait_for_numbers(0..3);
    process.stop();
}
