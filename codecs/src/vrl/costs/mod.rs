//! What a call would cost, for the functions whose result or running time can be far out of
//! proportion to their arguments. A call cannot be interrupted, so it is refused beforehand.
//!
//! Each estimate errs on the high side, and takes no longer than one pass over the arguments.
//!
//! | Functions | Refused for |
//! | --- | --- |
//! | `parse_key_value`, `parse_logfmt` | Many keys that stand alone, from about 100 KB of plain words. Pairs and quoted values may be of any length. |
//! | `parse_yaml` | Aliases or tag prefixes that expand past the memory limit, or tens of thousands of `[` and `{` |
//! | `parse_json`, `parse_cbor`, `parse_ruby_hash`, `parse_xml`, `parse_influxdb`, `parse_regex_all` | About 400,000 objects, or 4,000,000 values |
//! | `split`, `chunks`, `parse_csv`, `parse_tokens`, `parse_query_string`, `parse_url` | About 4,000,000 values |
//! | `parse_xml`, `parse_cef`, `parse_duration`, `find`, `contains_all`, `encode_punycode`, `decode_punycode` | Input on which they take quadratic time, such as 11,000 attributes on one element |
//! | `replace`, `join`, `sieve`, `flatten`, `encode_key_value`, `encode_logfmt`, `unnest`, `format_number`, `zip`, `decode_lz4` | A result past the memory limit |
//!
//! The following limits give an ordinary error, which a program can catch:
//!
//! - `parse_xml`, `parse_ruby_hash`, `unflatten` and `set` past 100 levels, and `set` past an index
//!   of 1,000,000.
//! - `decode_gzip`, `decode_zlib`, `decode_zstd` and `decode_snappy` past 64 MiB, as `decode_lz4`
//!   does for a prepended size.
//! - `parse_grok` and `parse_groks` once a pattern has backtracked 10,000,000 times.

mod bombs;
mod documents;
mod key_value;
mod yaml;

use bombs::{inflates_within, within_depth, within_size};
use flate2::bufread::{MultiGzDecoder, ZlibDecoder};
use vrl::value::{ObjectMap, Value};

use super::budget::{Limit, MAX_BYTES, OBJECT_BYTES, VALUE_BYTES, within_memory};

/// Looks at a call's arguments, by name, before the function does.
pub(super) type Check = fn(&ObjectMap) -> Result<(), Limit>;

/// A step is about the time to look at one byte, so this many take about a second.
const MAX_STEPS: usize = 1_000_000_000;

pub(super) fn check_for(function: &str) -> Option<Check> {
    Some(match function {
        "chunks" => |call| within_values(input(call).len() / number(call, "chunk_size").max(1)),
        "contains_all" => {
            |call| within_steps(input(call).len(), elements(call, "substrings").len())
        }
        "decode_gzip" => |call| inflates_within(MultiGzDecoder::new(input(call))),
        "decode_lz4" => {
            |call| within_size(bombs::lz4_size(call)).and_then(|()| documents::lz4(call))
        }
        "decode_snappy" => |call| within_size(bombs::snappy_size(input(call))),
        "decode_zlib" => |call| inflates_within(ZlibDecoder::new(input(call))),
        "decode_zstd" => {
            |call| zstd::Decoder::with_buffer(input(call)).map_or(Ok(()), inflates_within)
        }
        "decode_punycode" | "encode_punycode" => punycode,
        "encode_key_value" | "encode_logfmt" | "flatten" => flatten,
        "find" => |call| within_steps(input(call).len(), length(call, "pattern") / 16),
        "format_number" => format_number,
        "join" => |call| within_copies(elements(call, "value").len(), length(call, "separator")),
        "parse_aws_cloudwatch_log_subscription_message" | "parse_json" => {
            |call| documents::json(input(call))
        }
        "parse_cbor" => |call| documents::cbor(input(call)),
        "parse_cef" => |call| documents::cef(input(call)),
        "parse_csv" => |call| within_pieces(call, bytes_of(call, "delimiter").unwrap_or(b",")),
        // For each unit, VRL copies the rest of the text into an error that it may not need.
        "parse_duration" => |call| within_steps(input(call).len(), input(call).len() / 8),
        "parse_influxdb" => |call| documents::influxdb(input(call)),
        "parse_key_value" | "parse_logfmt" => key_value::check,
        "parse_query_string" | "parse_url" => |call| within_pieces(call, b"&"),
        "parse_regex_all" => parse_regex_all,
        "parse_ruby_hash" => |call| {
            within_depth(bombs::bracket_depth(input(call)))
                .and_then(|()| documents::json(input(call)))
        },
        "parse_tokens" => |call| within_pieces(call, b" \t[\""),
        "parse_xml" => |call| {
            within_depth(bombs::xml_depth(input(call))).and_then(|()| documents::xml(input(call)))
        },
        "parse_yaml" => |call| yaml::check(input(call)),
        "replace" => replace,
        "set" => bombs::check_set,
        "sieve" => |call| {
            let longest = length(call, "replace_single").max(length(call, "replace_repeated"));
            within_copies(input(call).len(), longest)
        },
        "split" => split,
        "unflatten" => bombs::check_unflatten,
        "zip" => zip,
        _ => return None,
    })
}

/// An argument of the wrong type is left for the function to refuse.
fn bytes_of<'a>(call: &'a ObjectMap, keyword: &str) -> Option<&'a [u8]> {
    call.get(keyword)?.as_bytes().map(|bytes| &bytes[..])
}

fn input(call: &ObjectMap) -> &[u8] {
    bytes_of(call, "value").unwrap_or_default()
}

fn within_steps(times: usize, steps: usize) -> Result<(), Limit> {
    if times.saturating_mul(steps) > MAX_STEPS { Err(Limit::Work) } else { Ok(()) }
}

fn within_copies(count: usize, bytes: usize) -> Result<(), Limit> {
    within_memory(count.saturating_mul(bytes))
}

fn within_values(count: usize) -> Result<(), Limit> {
    within_copies(count, VALUE_BYTES)
}

/// For a function that makes a value at each of `separators`.
fn within_pieces(call: &ObjectMap, separators: &[u8]) -> Result<(), Limit> {
    within_values(input(call).len()).or_else(|_| within_values(count(input(call), separators)))
}

/// For a function that takes `bytes` for each match of its `pattern`.
fn within_matches(call: &ObjectMap, most: usize, bytes: usize) -> Result<(), Limit> {
    let text = input(call);
    within_copies(most.min(text.len() + 1), bytes).or_else(|_| {
        let enough = MAX_BYTES / bytes + 1;
        let matches = match (call.get("pattern"), bytes_of(call, "pattern")) {
            (Some(Value::Regex(regex)), _) => {
                regex.find_iter(&String::from_utf8_lossy(text)).take(enough).count()
            }
            (_, pattern) => {
                memchr::memmem::find_iter(text, pattern.unwrap_or_default()).take(enough).count()
            }
        };
        within_copies(matches, bytes)
    })
}

fn count(text: &[u8], wanted: &[u8]) -> usize {
    wanted.iter().map(|&byte| memchr::memchr_iter(byte, text).count()).sum()
}

fn length(call: &ObjectMap, keyword: &str) -> usize {
    bytes_of(call, keyword).map_or(0, <[u8]>::len)
}

fn elements<'a>(call: &'a ObjectMap, keyword: &str) -> &'a [Value] {
    call.get(keyword).and_then(Value::as_array).unwrap_or_default()
}

/// A number that is missing or negative sets no bound, as in VRL.
fn number(call: &ObjectMap, keyword: &str) -> usize {
    let number = call.get(keyword).and_then(Value::as_integer);
    number.and_then(|number| number.try_into().ok()).unwrap_or(usize::MAX)
}

fn split(call: &ObjectMap) -> Result<(), Limit> {
    within_matches(call, number(call, "limit"), VALUE_BYTES)
}

fn replace(call: &ObjectMap) -> Result<(), Limit> {
    let with = bytes_of(call, "with").unwrap_or_default();
    // Each `$` may stand for a whole match, and the matches together are at most the text.
    within_copies(count(with, b"$"), input(call).len())?;
    within_matches(call, number(call, "count"), with.len())
}

fn parse_regex_all(call: &ObjectMap) -> Result<(), Limit> {
    let groups = call.get("pattern").and_then(Value::as_regex).map_or(0, |it| it.captures_len());
    within_matches(call, usize::MAX, OBJECT_BYTES + 2 * groups * VALUE_BYTES)
}

fn format_number(call: &ObjectMap) -> Result<(), Limit> {
    // VRL takes a negative scale for a huge one.
    let has_scale = call.get("scale").is_some_and(Value::is_integer);
    within_memory(if has_scale { number(call, "scale") } else { 0 })
}

/// Each label takes the square of its length.
fn punycode(call: &ObjectMap) -> Result<(), Limit> {
    let longest = input(call).split(|&byte| byte == b'.').map(<[u8]>::len).max();
    within_steps(input(call).len(), longest.unwrap_or(0))
}

/// VRL never ends when it is given no arrays to zip.
fn zip(call: &ObjectMap) -> Result<(), Limit> {
    let is_empty = call.get("array_0").and_then(Value::as_array).is_some_and(<[_]>::is_empty);
    if is_empty && !call.contains_key("array_1") { Err(Limit::Memory) } else { Ok(()) }
}

/// Each value's name repeats the names of all that it is nested in.
fn flatten(call: &ObjectMap) -> Result<(), Limit> {
    fn names(value: &Value, prefix: usize, separator: usize) -> usize {
        let under = |value, name: usize| names(value, prefix + name + separator, separator);
        let inner = match value {
            Value::Object(members) => members
                .iter()
                .map(|(name, value)| under(value, name.len()))
                .fold(0, usize::saturating_add),
            Value::Array(elements) => {
                elements.iter().map(|value| under(value, 1)).fold(0, usize::saturating_add)
            }
            _ => 0,
        };
        inner.saturating_add(prefix)
    }
    let separators = ["separator", "key_value_delimiter", "field_delimiter"];
    let separator = separators.iter().map(|keyword| length(call, keyword)).sum::<usize>().max(1);
    within_memory(call.get("value").map_or(0, |value| names(value, 0, separator)))
}
