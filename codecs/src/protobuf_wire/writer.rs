//! Writes Protocol Buffers' wire format.

const VARINT: u64 = 0;
const FIXED64: u64 = 1;
const SIZED: u64 = 2;
const FIXED32: u64 = 5;

/// The fields of one message.
#[derive(Debug, Default)]
pub(crate) struct Writer(Vec<u8>);

impl Writer {
    pub(crate) fn into_bytes(self) -> Vec<u8> {
        self.0
    }

    /// Adds fields that are already encoded.
    pub(crate) fn append(&mut self, fields: &[u8]) {
        self.0.extend_from_slice(fields);
    }

    pub(crate) fn varint(&mut self, number: u32, value: u64) {
        self.tag(number, VARINT);
        self.bare_varint(value);
    }

    pub(crate) fn zigzag(&mut self, number: u32, value: i32) {
        self.varint(number, ((value << 1) ^ (value >> 31)).cast_unsigned().into());
    }

    pub(crate) fn fixed32(&mut self, number: u32, value: u32) {
        self.tag(number, FIXED32);
        self.append(&value.to_le_bytes());
    }

    pub(crate) fn fixed64(&mut self, number: u32, value: u64) {
        self.tag(number, FIXED64);
        self.append(&value.to_le_bytes());
    }

    pub(crate) fn double(&mut self, number: u32, value: f64) {
        self.fixed64(number, value.to_bits());
    }

    pub(crate) fn bytes(&mut self, number: u32, value: &[u8]) {
        self.tag(number, SIZED);
        self.bare_varint(value.len() as u64);
        self.append(value);
    }

    /// Adds a message with the fields that `write` gives it.
    pub(crate) fn message<T>(&mut self, number: u32, write: impl FnOnce(&mut Self) -> T) -> T {
        // Most messages are short, so one byte is left for the length, and a long one is moved.
        self.bytes(number, &[]);
        let start = self.0.len();
        let result = write(self);
        let (end, length) = (self.0.len(), self.0.len() - start);
        if length < 0x80 {
            self.0[start - 1] = length as u8;
        } else {
            self.0[start - 1] = length as u8 | 0x80;
            self.bare_varint(length as u64 >> 7);
            let added = self.0.len() - end;
            self.0[start..].rotate_right(added);
        }
        result
    }

    fn tag(&mut self, number: u32, wire_type: u64) {
        self.bare_varint(u64::from(number) << 3 | wire_type);
    }

    fn bare_varint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.0.push(value as u8);
    }
}
