use std::io::Write;

use flate2::{Compression, write::GzEncoder};

use super::{super::inbox::Inbox, *};
use crate::{broker::link::stream::read_for_fuzzing, config::StreamOffset};

fn entry(message: &[u8]) -> Vec<u8> {
    [&(message.len() as u32).to_be_bytes(), message].concat()
}

fn batch(compression: u8, count: u16, data: &[u8]) -> Vec<u8> {
    [&[BATCH | compression << 4][..], &count.to_be_bytes(), &[0; 4], &entry(data)].concat()
}

fn gzip(data: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(data).unwrap();
    encoder.finish().unwrap()
}

/// The header counts a filter of 3 bytes and a trailer of 2, which may or may not be sent.
fn chunk(kind: u8, offsets: Range<u64>, data: &[u8], is_whole: bool) -> Bytes {
    let header: [&[u8]; _] = [
        &[MAGIC << 4, kind, 0, 0],
        &((offsets.end - offsets.start) as u32).to_be_bytes(),
        &1500_i64.to_be_bytes(),
        &[0; 8],
        &offsets.start.to_be_bytes(),
        &crc32fast::hash(data).to_be_bytes(),
        &(data.len() as u32).to_be_bytes(),
        &[0, 0, 0, 2, 3, 0, 0, 0],
    ];
    let rest = if is_whole { [b"fff", data, b"tt"].concat() } else { data.into() };
    [header.concat(), rest].concat().into()
}

fn mixed_entries() -> Vec<u8> {
    let pair =
        [entry(b"\x00\x53\x75\xa0\x01b"), entry(b"\x00\x53\x77\xc0\x03\x02\x41\x42")].concat();
    [entry(b"a"), batch(0, 2, &pair), batch(1, 2, &gzip(&pair)), entry(b"")].concat()
}

fn records(bytes: Bytes, limit: usize) -> Vec<(u64, usize, bool)> {
    let mut chunk = Chunk::read(bytes).unwrap();
    let records = std::iter::from_fn(|| chunk.next(limit).unwrap());
    records.map(|record| (record.offset, record.bytes.len(), record.is_broken_batch)).collect()
}

#[test]
fn a_message_with_no_time_has_that_of_its_chunk() {
    let deliveries = read_for_fuzzing(&chunk(USER_DATA, 7..13, &mixed_entries(), true));
    let times = deliveries.iter().map(|delivery| delivery.metadata.timestamp.as_millisecond());
    assert_eq!(Vec::from_iter(times), [1500; 6]);
}

#[test]
fn entries_and_batches_are_read_with_or_without_the_filter_and_trailer() {
    for is_whole in [true, false] {
        let read = records(chunk(USER_DATA, 7..13, &mixed_entries(), is_whole), 100);
        let lengths = [1, 6, 8, 6, 8, 0];
        assert_eq!(
            read,
            Vec::from_iter((7..).zip(lengths).map(|(at, length)| (at, length, false)))
        );
    }
}

#[test]
fn a_wrong_crc_is_an_error_that_names_the_offset() {
    let mut bytes = chunk(USER_DATA, 7..8, &entry(b"a"), false).to_vec();
    *bytes.last_mut().unwrap() ^= 1;
    let error = Chunk::read(bytes.into()).unwrap_err();
    assert_eq!(error.to_string(), "the chunk at offset 7 is damaged: its CRC is wrong");
}

#[test]
fn a_batch_that_cannot_be_read_is_one_record_and_keeps_the_later_offsets_right() {
    let three = entry(&[0; 50]).repeat(3);
    for broken in [
        batch(1, 3, &gzip(&three)),
        batch(1, 3, b"no"),
        batch(7, 3, &three),
        batch(0, 3, &entry(b"a")),
    ] {
        let read =
            records(chunk(USER_DATA, 0..4, &[broken.clone(), entry(b"z")].concat(), false), 100);
        assert_eq!(read, [(2, broken.len(), true), (3, 1, false)]);
    }
}

#[test]
fn only_offsets_that_no_chunk_covers_count_as_removed() {
    let mut inbox = Inbox::new(1 << 20, 100);
    inbox.start_at(StreamOffset::Number(3));
    let two = entry(b"a").repeat(2);
    for (kind, offsets) in [(0, 0..2), (0, 2..4), (1, 4..6), (0, 6..8), (0, 6..8), (0, 20..22)] {
        inbox.push(chunk(kind, offsets, &two, true));
    }
    let offsets = Vec::from_iter(std::iter::from_fn(|| Some(inbox.next().unwrap()?.offset)));
    assert_eq!((offsets, inbox.take_removed()), (vec![3, 6, 7, 20, 21], 12));
}

#[test]
fn no_mutation_of_a_chunk_makes_the_reader_panic() {
    let (mut rng, sound) =
        (fastrand::Rng::with_seed(1), chunk(USER_DATA, 0..6, &mixed_entries(), true));
    assert_eq!(read_for_fuzzing(&sound).len(), 6);
    let mut survivors = 0;
    for _ in 0..20_000 {
        let mut bytes = sound.to_vec();
        for _ in 0..rng.usize(1..4) {
            let at = rng.usize(..bytes.len());
            match rng.u8(..8) {
                0 => bytes.truncate(at.max(1)),
                1 => bytes.insert(at, rng.u8(..)),
                2 => bytes[at] = 0xff,
                _ => bytes[at] = rng.u8(..),
            }
        }
        survivors += usize::from(!read_for_fuzzing(&bytes).is_empty());
    }
    assert!(survivors > 5000, "only {survivors} mutations got past the header");
}
