//! What each answer of a receiver causes.

use tonic_types::{ErrorDetails, StatusExt};

use super::*;

#[test]
fn passing_failures_are_retried() {
    for status in [Some(429), Some(502), Some(503), Some(504), None] {
        let receiver =
            Receiver::start(move |n, _| if n == 0 { answer(status?, &[], "") } else { accept() });
        let (queue, mut process) = send_lines(&["a", "b"], &receiver, json!({}));
        receiver.wait_for_logs(2);
        process.stop();
        assert_eq!(receiver.logs(), ["a", "b"], "{status:?}");
        queue.assert_left(0);
    }
}

#[test]
fn retry_after_is_honoured_in_seconds_and_as_a_date() {
    let receiver = Receiver::start(|n, _| {
        let date = jiff::Timestamp::now() + Duration::from_secs(3);
        match n {
            0 => answer(429, &[("retry-after", "2")], ""),
            1 => answer(
                503,
                &[("retry-after", &date.strftime("%a, %d %b %Y %T GMT").to_string())],
                "",
            ),
            _ => accept(),
        }
    });
    let _running = send_lines(&["a"], &receiver, json!({}));
    for pair in receiver.wait_for_requests(3).windows(2) {
        assert!(pair[1].time - pair[0].time >= Duration::from_secs(2));
    }
}

#[test]
fn a_wrong_setting_pauses_with_a_remedy_and_drains_nothing() {
    const HTML: &[(&str, &str)] = &[("content-type", "text/html; charset=utf-8")];
    const JSON: &[(&str, &str)] = &[("content-type", "application/json")];
    type Script = fn() -> Option<Answer>;
    let cases: [(Script, _); 10] = [
        (
            || answer(401, &[], "bad token canary-1"),
            "401 Unauthorized: bad token ***; check the login",
        ),
        (|| answer(403, &[], ""), "403 Forbidden; check the login"),
        (|| answer(404, HTML, "<html>"), "/v1/logs answered 404 Not Found; check `endpoint`"),
        (|| answer(500, HTML, "<html>"), "500 Internal Server Error; check `endpoint`"),
        (|| answer(500, &[], "database is down"), "database is down; check `endpoint`"),
        (|| answer(400, JSON, r#"{"error":"no handler"}"#), "with no events fails too"),
        (|| answer(307, &[("location", "/elsewhere")], ""), "redirects are not followed"),
        (|| answer(400, &[], "Client sent an HTTP request to an HTTPS server."), "its scheme"),
        (|| answer(200, HTML, "<html>Log in</html>"), "200 OK, but with a web page"),
        (|| answer(200, &[], "<html>Log in</html>"), "200 OK, but with a web page"),
    ];
    for (script, message) in cases {
        let receiver = Receiver::start(move |_, _| script());
        let options = json!({"headers": {"Authorization": "Bearer canary-1"}});
        let (queue, mut process) = send_lines(&["a"], &receiver, options);
        process.wait_for_log(message);
        let requests = receiver.wait_for_requests(2);
        process.kill();
        assert!(requests.iter().all(|request| request.target.starts_with("/v1/")));
        assert!(!process.log().contains("canary"));
        queue.assert_left(1);
    }
}

#[test]
fn only_the_event_that_the_receiver_cannot_take_is_refused() {
    const STATUS: &str = "\x08\x03\x12\x07too old";
    for (status, body) in [(400, STATUS), (413, STATUS), (422, STATUS), (400, "too old")] {
        let receiver = Receiver::start(move |_, request| {
            let is_bad = request.logs().contains(&"bad".into());
            if is_bad { answer(status, &[], body) } else { accept() }
        });
        let options = json!({"compression": "gzip"});
        let (queue, mut process) = send_lines(&["a", "bad", "b", "c"], &receiver, options);
        assert_eq!(sorted(receiver.wait_for_logs(3)), ["a", "b", "c"]);
        let [event] = &refused(&process, 1)[..] else { panic!("several events were refused") };
        assert_eq!(event["message"], "bad");
        assert!(event["refuse_error"].as_str().unwrap().ends_with(": too old"), "{event}");
        process.stop();
        queue.assert_left(0);
    }
}

#[test]
fn a_partial_success_that_is_accepted_is_reported_and_not_sent_again() {
    let json = r#"{"partialSuccess":{"rejectedLogRecords":"1","errorMessage":"one is too old"}}"#;
    for receiver in [
        Receiver::start(|_, _| reject_some(1, "one is too old")),
        Receiver::start(move |_, _| answer(200, &[("content-type", "application/json")], json)),
    ] {
        let (queue, mut process) =
            send_lines(&["a", "b"], &receiver, json!({"on_partial_success": "accept"}));
        process.wait_for_log("the receiver dropped some events: one is too old");
        process.stop();
        assert_eq!(receiver.requests().len(), 1);
        queue.assert_left(0);
    }
}

#[test]
fn a_success_that_rejects_every_event_is_a_refusal() {
    let receiver = Receiver::start(|_, request| reject_some(request.logs().len(), "too old"));
    let (_queue, process) = send_lines(&["a", "b"], &receiver, json!({}));
    let events = refused(&process, 2);
    assert_eq!([&events[0]["message"], &events[1]["message"]], ["a", "b"]);
}

#[test]
fn any_success_that_is_not_a_web_page_confirms() {
    let long = "x".repeat(5 << 20);
    for (status, label, body) in [
        (200, "text/html", ""),
        (200, "text/html", "OK"),
        (202, "text/plain", "OK"),
        (200, "application/json", r#"{"message":"stored"}"#),
        (200, "application/x-protobuf", &long),
    ] {
        let body = body.to_owned();
        let receiver =
            Receiver::start(move |_, _| answer(status, &[("content-type", label)], body.clone()));
        let (queue, mut process) = send_lines(&["a"], &receiver, json!({}));
        receiver.wait_for_requests(1);
        process.stop();
        assert_eq!(receiver.requests().len(), 1);
        queue.assert_left(0);
    }
}

#[test]
fn grpcs_retry_info_is_honoured() {
    let details = ErrorDetails::with_retry_info(Some(Duration::from_secs(2)));
    let status = tonic::Status::with_error_details(Code::ResourceExhausted, "slow down", details);
    let receiver = Receiver::over(Transport::Grpc, move |n, _| match n {
        0 => grpc_error(status.code(), status.message(), status.details()),
        1 => grpc_error(Code::Unavailable, "starting", b""),
        _ => accept(),
    });
    let _running = send_lines(&["a"], &receiver, json!({}));
    assert_eq!(receiver.wait_for_logs(1), ["a"]);
    let requests = receiver.requests();
    assert!(requests[1].time - requests[0].time >= Duration::from_secs(2));
}

#[test]
fn grpc_refuses_only_the_event_that_is_invalid_or_too_large() {
    for (code, message) in [
        (Code::InvalidArgument, "too old"),
        (Code::ResourceExhausted, "grpc: received message larger than max (9 vs. 4)"),
        (Code::ResourceExhausted, "Received message exceeds the maximum configured message size."),
    ] {
        let receiver = Receiver::over(Transport::Grpc, move |_, request| {
            if request.logs().contains(&"bad".into()) {
                grpc_error(code, message, b"")
            } else {
                accept()
            }
        });
        let (_queue, process) = send_lines(&["a", "bad", "b"], &receiver, json!({}));
        assert_eq!(sorted(receiver.wait_for_logs(2)), ["a", "b"]);
        let [event] = &refused(&process, 1)[..] else { panic!("several events were refused") };
        assert!(event["refuse_error"].as_str().unwrap().ends_with(message), "{event}");
    }
}
