//! Files that Confluent's registry has built in. A schema imports them with no reference.

/// The declarations in the file with this name.
pub(super) fn source(name: &str) -> Option<&'static str> {
    macro_rules! proto3 {
        ($package:literal, $body:literal) => {
            concat!("syntax = 'proto3'; package ", $package, "; ", $body)
        };
    }
    Some(match name {
        // It declares only custom options, which are ignored.
        "confluent/meta.proto" => proto3!("confluent", ""),
        "confluent/type/decimal.proto" => proto3!(
            "confluent.type",
            "message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }"
        ),
        "google/type/date.proto" => {
            proto3!(
                "google.type",
                "message Date { int32 year = 1; int32 month = 2; int32 day = 3; }"
            )
        }
        "google/type/decimal.proto" => {
            proto3!("google.type", "message Decimal { string value = 1; }")
        }
        "google/type/latlng.proto" => {
            proto3!("google.type", "message LatLng { double latitude = 1; double longitude = 2; }")
        }
        "google/type/money.proto" => proto3!(
            "google.type",
            "message Money { string currency_code = 1; int64 units = 2; int32 nanos = 3; }"
        ),
        "google/type/timeofday.proto" => proto3!(
            "google.type",
            "message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; }"
        ),
        _ => return None,
    })
}
