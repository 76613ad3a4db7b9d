use amqp_source_codecs::decoding::PrometheusDecoder;
use serde_json::json;

use crate::{assert_events, check_mutations, support};

const TEXT: &str = r#"# HELP jobs_total Jobs\ndone
# TYPE jobs_total counter
jobs_total{queue="a\"b\n",} 7 1741083072000
# A comment.
# TYPE wait histogram
wait_bucket{le="+Inf",q="a"} 4
wait_bucket{q="b",le="+Inf"} 1e+00
wait_bucket{q="a",le="0.5"} 3
wait_sum{q="a"} 1.5
wait_count{q="a"} 4
# TYPE size summary
size{quantile="0.5"} NaN
size_sum 0
size_count 0
{"cpu.load", "host.name" = ""} -Inf
"#;

#[test]
fn samples_join_into_the_type_of_their_family() {
    let expected = json!([
        {"name": "jobs_total", "type": "sum", "temporality": "cumulative", "value": 7, "description": "Jobs\ndone",
         "attributes": {"queue": "a\"b\n"}, "timestamp": "2025-03-04T10:11:12Z"},
        {"name": "wait", "type": "histogram", "count": 4, "sum": 1.5, "explicit_bounds": [0.5], "bucket_counts": [3, 1],
         "attributes": {"q": "a"}},
        {"name": "wait", "count": 1, "bucket_counts": [1], "attributes": {"q": "b"}},
        {"name": "size", "type": "summary", "count": 0, "quantiles": [{"quantile": 0.5, "value": "NaN"}]},
        {"name": "cpu.load", "type": "gauge", "value": "-Infinity", "attributes": {"host.name": ""}},
    ]);
    assert_events(&PrometheusDecoder::default(), &TEXT.replace('\n', "\r\n"), expected);
}

#[test]
fn openmetrics_has_seconds_and_keeps_its_exemplars_in_the_copy() {
    let text =
        "# TYPE jobs counter\njobs_total 1 1741083072.5 # {id=\"a\"} 1\njobs_created 5\n# EOF\n";
    let expected = json!([{"type": "sum", "timestamp": "2025-03-04T10:11:12.500Z"}, {"name": "jobs_created", "type": "gauge"}]);
    assert_events(&PrometheusDecoder::default(), text, expected);
    assert!(support::events(&PrometheusDecoder::default(), text)[0].raw().is_some());
}

#[test]
fn samples_that_make_no_histogram_stay_single() {
    let text = "# TYPE h histogram\nh_bucket{le=\"1\"} 5\nh_bucket{le=\"+Inf\"} 4";
    let expected = json!([{"name": "h_bucket", "value": 5, "attributes": {"le": "1"}}, {"type": "gauge", "value": 4}]);
    assert_events(&PrometheusDecoder::default(), text, expected);
}

#[test]
fn a_bad_line_is_kept_with_the_place_of_its_fault() {
    for (line, cause) in [
        ("a.b 1", "byte 0: expected a name"),
        ("a{b=1} 1", "byte 4: expected a double quote"),
        ("a{b=\"1} 1", "byte 4: the quote is not closed"),
        ("a{b=\"1\",b=\"2\"} 1", "given twice"),
        ("a{", "byte 2: expected a name"),
        ("a", "byte 1: expected a number"),
        ("a 1 2 3", "byte 6: expected the end"),
    ] {
        let error = support::error(&PrometheusDecoder::default(), line);
        assert!(error.contains(cause), "{error}");
    }
    check_mutations(&PrometheusDecoder::default(), &[TEXT.into()]);
}
