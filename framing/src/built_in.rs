//! The built-in framers. To add one, give it a file and an entry here.

use crate::{
    CharacterDelimitedOptions, ChunkedGelfOptions, LengthDelimitedOptions, NewlineDelimitedOptions,
    OctetCountingOptions, VarintLengthDelimitedOptions, character_delimited,
    chunked_gelf::ChunkedGelf, declare::declare_framers, length_delimited::LengthDelimited,
    newline_delimited::NewlineDelimited, octet_counting::OctetCounting,
    varint_length_delimited::VarintLengthDelimited, whole_body::WholeBody,
};

declare_framers! {
    /// The body is one frame.
    #[default]
    "bytes": Bytes => Box::new(WholeBody),

    /// Each line that is not blank is a frame.
    "newline_delimited": NewlineDelimited(options: NewlineDelimitedOptions)
        => Box::new(NewlineDelimited::new(options)?),

    /// A character stands between frames.
    "character_delimited": CharacterDelimited(options: CharacterDelimitedOptions)
        => character_delimited::build(options)?,

    /// Each frame follows its length, an integer of a fixed size.
    "length_delimited": LengthDelimited(options: LengthDelimitedOptions)
        => Box::new(LengthDelimited::new(options)?),

    /// Each frame follows its length, a protobuf varint.
    "varint_length_delimited": VarintLengthDelimited(options: VarintLengthDelimitedOptions)
        => Box::new(VarintLengthDelimited::new(options)?),

    /// Each frame follows its length in decimal, and a space.
    "octet_counting": OctetCounting(options: OctetCountingOptions)
        => Box::new(OctetCounting::new(options)?),

    /// The GELF chunks in several messages are joined into a frame.
    "chunked_gelf": ChunkedGelf(options: ChunkedGelfOptions)
        => Box::new(ChunkedGelf::new(options)?),
}
