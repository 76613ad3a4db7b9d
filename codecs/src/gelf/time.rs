use crate::event::Timestamp;

/// Reads decimal seconds such as `1700000000.125` or `1.700000000125E9`, to the nanosecond.
/// By way of a float, most fractions would come out a little off.
pub(super) fn parse(number: &str) -> Option<Timestamp> {
    let (sign, number) = number.strip_prefix('-').map_or((1, number), |number| (-1, number));
    let (mantissa, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = whole.bytes().chain(fraction.bytes());
    if whole.is_empty() || !digits.clone().all(|digit| digit.is_ascii_digit()) {
        return None;
    }
    // The number of digits that stand before the point, once the unit is the nanosecond.
    let length = (whole.len() + 9).saturating_add_signed(exponent.parse::<i8>().ok()?.into());
    let mut digits = digits.chain(std::iter::repeat(b'0')).take(length);
    let nanos = digits.try_fold(0_i128, |nanos, digit| {
        nanos.checked_mul(10)?.checked_add((digit - b'0').into())
    })?;
    let seconds = i64::try_from(sign * nanos / 1_000_000_000).ok()?;
    Timestamp::new(seconds, (sign * nanos % 1_000_000_000) as i32).ok()
}
