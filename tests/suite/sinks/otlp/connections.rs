//! Endpoints, TLS, proxies, secrets and `validate --connect`.

use std::{
    io::{self, BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    sync::mpsc,
    thread,
};

use super::*;

for_each_transport!(
    logins_and_headers_are_sent_on_one_connection,
    tls_sends_only_to_a_receiver_that_the_ca_vouches_for,
    https_goes_through_the_proxy_unless_the_host_is_exempt,
    the_other_protocols_port_gets_the_setting_that_mends_it,
    validate_tries_the_receiver_and_sends_no_event,
);

fn over_tls(receiver: &Receiver, ca: &str) -> Value {
    let tls = json!({"ca_file": tls_file(ca), "server_name": "broker.test"});
    json!({"endpoint": format!("https://127.0.0.1:{}", receiver.port), "tls": tls})
}

/// A proxy for one tunnel to `port`: its URL, and the head of the request that it got.
fn start_proxy(port: u16) -> (String, mpsc::Receiver<String>) {
    let (listener, (sender, heads)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let url = format!("http://ada:p%40ss@{}", listener.local_addr().unwrap());
    thread::spawn(move || -> io::Result<u64> {
        let mut client = listener.accept()?.0;
        let lines = BufReader::new(&client).lines().map_while(Result::ok);
        sender.send(Vec::from_iter(lines.take_while(|line| !line.is_empty())).join("\n")).unwrap();
        let mut server = TcpStream::connect(("127.0.0.1", port))?;
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        let (mut from_server, mut to_client) = (server.try_clone()?, client.try_clone()?);
        thread::spawn(move || io::copy(&mut from_server, &mut to_client));
        io::copy(&mut client, &mut server)
    });
    (url, heads)
}

fn logins_and_headers_are_sent_on_one_connection(transport: Transport) {
    let receiver = Receiver::over(transport, |_, _| accept());
    let endpoint = receiver.url().replace("//", "//ada:p%40ss@");
    let (queue, process) = send_lines(
        &["a"],
        &receiver,
        json!({"endpoint": endpoint, "headers": {"X-Key": "k\n"}, "max_in_flight": 1}),
    );
    receiver.wait_for_logs(1);
    queue.publish([r#""b""#]);
    for request in receiver.wait_for_requests(2) {
        assert_eq!(request.headers["authorization"], "Basic YWRhOnBAc3M=");
        assert_eq!((request.headers["x-key"].as_bytes(), request.connection), (&b"k"[..], 0));
    }
    assert!(!process.log().contains("p%40ss"));
}

#[test]
fn a_signals_own_endpoint_is_used_as_it_is_written_and_http_gets_no_proxy() {
    let [shared, own, proxy] = [(); 3].map(|()| Receiver::start(|_, _| accept()));
    let queue = Queue::classic();
    queue.publish([logs(Vec::new()).encode_to_vec(), traces(Vec::new()).encode_to_vec()]);
    let options = json!({"endpoint": shared.url() + "/otlp/?tenant=7", "logs_endpoint": own.url() + "/in/?a=b"});
    let launch = launch(&queue, "otlp", &shared, options);
    let _process = launch.env("http_proxy", proxy.url()).env("HTTPS_PROXY", proxy.url()).start();
    assert_eq!(own.wait_for_requests(1)[0].target, "/in/?a=b");
    assert_eq!(shared.wait_for_requests(1)[0].target, "/otlp/v1/traces?tenant=7");
    assert!(proxy.requests().is_empty());
}

fn tls_sends_only_to_a_receiver_that_the_ca_vouches_for(transport: Transport) {
    let (queue, receiver) = (Queue::classic(), Receiver::with_tls(transport));
    queue.publish(["hello"]);
    let start = |ca| {
        launch(&queue, "bytes", &receiver, over_tls(&receiver, ca))
            .env("NO_PROXY", "127.0.0.1")
            .start()
    };
    let mut process = start("other-ca.pem");
    process.wait_for_log("certificate");
    process.kill();
    assert!(receiver.requests().is_empty());

    let mut process = start("ca.pem");
    assert_eq!(receiver.wait_for_logs(1), ["hello"]);
    process.stop();
    queue.assert_left(0);
}

fn https_goes_through_the_proxy_unless_the_host_is_exempt(transport: Transport) {
    let (queue, receiver) = (Queue::classic(), Receiver::with_tls(transport));
    let (proxy, heads) = start_proxy(receiver.port);
    let send_one = |exempt| {
        let count = receiver.logs().len() + 1;
        queue.publish(["hello"]);
        let launch = launch(&queue, "bytes", &receiver, over_tls(&receiver, "ca.pem"));
        let mut process = launch.env("HTTPS_PROXY", &proxy).env("NO_PROXY", exempt).start();
        receiver.wait_for_logs(count);
        process.stop();
        heads.try_recv().ok()
    };
    assert_eq!(send_one("other.test, 127.0.0.0/8"), None);
    let head = send_one("other.test").unwrap();
    assert!(head.starts_with(&format!("CONNECT 127.0.0.1:{} ", receiver.port)), "{head}");
    assert!(head.contains("Proxy-Authorization: Basic YWRhOnBAc3M="), "{head}");
}

fn the_other_protocols_port_gets_the_setting_that_mends_it(transport: Transport) {
    let wrong = json!({"protocol": if transport == Transport::Http { "grpc" } else { "http" }});
    let remedy = format!("set `protocol: {}`", transport.name());
    let (plain, secure) =
        (Receiver::over(transport, |_, _| accept()), Receiver::with_tls(transport));
    for (receiver, options) in [(&plain, json!({})), (&secure, over_tls(&secure, "ca.pem"))] {
        let queue = Queue::classic();
        queue.publish(["hello"]);
        let launch = launch(&queue, "bytes", receiver, merged(options, wrong.clone()));
        launch.env("NO_PROXY", "127.0.0.1").start().wait_for_log(&remedy);
    }
}

fn validate_tries_the_receiver_and_sends_no_event(transport: Transport) {
    let queue = Queue::classic();
    queue.publish(["hello"]);
    let validate = |receiver: &Receiver| {
        let file = json!({"type": "file", "inputs": ["in"], "path": "copy"});
        let sinks = json!({"out": sink(receiver, json!({})), "copy": file});
        let pipeline = json!({"sources": {"in": queue.source(json!({}))}, "sinks": sinks});
        Launch::with_pipeline("validate", pipeline).args(["--connect"]).start()
    };
    let receiver =
        Receiver::over(transport, move |_, request| match request.target.contains("logs") {
            true => accept(),
            false => transport.fail(404, Code::Unimplemented, "no"),
        });
    let mut process = validate(&receiver);
    assert!(process.wait().success(), "{}", process.log());
    let findings = process.lines().join("\n");
    assert!(findings.contains("takes logs; metrics would be refused"), "{findings}");
    assert!(
        findings.contains("sink `copy`: a run creates")
            && !process.folder.path().join("copy").exists()
    );
    assert!(receiver.logs().is_empty());

    let receiver =
        Receiver::over(transport, move |_, _| transport.fail(401, Code::Unauthenticated, "who"));
    assert!(validate(&receiver).failure().contains("who; check the"));
    queue.assert_left(1);
}

#[test]
fn settings_that_cannot_work_are_named() {
    let (queue, receiver) = (Queue::classic(), Receiver::start(|_, _| accept()));
    for (options, fault) in [
        (json!({"endpoint": null}), "add the receiver's URL"),
        (json!({"max_in_flight": 0}), "expected 1 to 256"),
        (
            json!({"protocol": "grpc", "logs_endpoint": receiver.url() + "/v1/logs"}),
            "only a host and a port",
        ),
        (over_tls(&receiver, "ca.pem"), "`HTTPS_PROXY` must be an `http://` URL"),
    ] {
        let launch = launch(&queue, "json", &receiver, options).env("NO_PROXY", "other.test");
        let log = launch
            .env("HTTPS_PROXY", format!("socks5://127.0.0.1:{}", receiver.port))
            .start()
            .failure();
        assert!(log.contains(fault), "{log}");
    }
}

#[test]
fn a_token_in_the_user_name_is_hidden() {
    let receiver = Receiver::start(|_, _| answer(401, &[], "no user canary-1"));
    let endpoint = receiver.url().replace("//", "//canary-1@");
    let (_queue, process) = send_lines(&["a"], &receiver, json!({"endpoint": endpoint}));
    process.wait_for_log("no user ***");
    assert!(!process.log().contains("canary"));
}

#[test]
fn secrets_that_the_receiver_echoes_are_hidden() {
    let receiver = Receiver::start(|_, request| {
        let header = request.headers["authorization"].to_str().unwrap();
        answer(401, &[], format!("{} {header} canary-2 end canary-3", request.target))
    });
    let options = json!({
        "endpoint": receiver.url() + "/otlp/canary-4?key=canary+1%2F%3D",
        "headers": {"Authorization": "Token key=\"canary-2\", realm=prod", "Cookie": "id=canary-3; a=b"},
    });
    let (_queue, process) = send_lines(&["a"], &receiver, options);
    process.wait_for_log("/otlp/***/v1/logs?key=*** Token *** *** end");
    assert!(!process.log().contains("canary"));
}
