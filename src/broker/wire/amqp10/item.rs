//! Cuts AMQP's type encoding into items, with no recursion, copy or allocation.
//!
//! The upper half of a format code gives the item's width, so an item can be passed over without
//! looking into it.

pub(crate) const DESCRIBED: u8 = 0x00;
const NULL: u8 = 0x40;

/// One encoded value.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Item<'a> {
    pub code: u8,
    /// What follows the code and the size.
    pub content: &'a [u8],
}

/// Items that follow one another. The iterator ends at the first one that is malformed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Items<'a> {
    pub rest: &'a [u8],
    /// In an array, the code that all elements share.
    shared_code: Option<u8>,
}

/// The inside of a list, map or array.
pub(crate) struct Members<'a> {
    /// As the producer declared it.
    pub count: usize,
    /// An array's, if its elements are described.
    pub descriptor: Option<Item<'a>>,
    pub items: Items<'a>,
}

impl<'a> Items<'a> {
    pub(crate) fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes, shared_code: None }
    }

    /// The next item, and all of its encoding.
    pub(crate) fn next_encoded(&mut self) -> Option<(Item<'a>, &'a [u8])> {
        let before = self.rest;
        let item = self.next()?;
        Some((item, &before[..before.len() - self.rest.len()]))
    }

    /// The descriptor and the value of the next item, if that is a described one.
    #[inline]
    pub(crate) fn next_described(&mut self) -> Option<(Item<'a>, Item<'a>)> {
        let mut inner = Self::new(self.rest.strip_prefix(&[DESCRIBED])?);
        let described = (inner.next()?, inner.next()?);
        self.rest = inner.rest;
        Some(described)
    }
}

impl<'a> Iterator for Items<'a> {
    type Item = Item<'a>;

    #[inline]
    fn next(&mut self) -> Option<Item<'a>> {
        let mut rest = self.rest;
        let code = self.shared_code.or_else(|| rest.split_off_first().copied())?;
        let content = match code {
            DESCRIBED => described_content(&mut rest)?,
            _ => content(code, &mut rest)?,
        };
        self.rest = rest;
        Some(Item { code, content })
    }
}

impl<'a> Item<'a> {
    pub(crate) fn is_null(self) -> bool {
        self.code == NULL
    }

    pub(crate) fn is_true(self) -> bool {
        matches!((self.code, self.content), (0x41, _) | (0x56, [1..=u8::MAX]))
    }

    pub(crate) fn is_map(self) -> bool {
        matches!(self.code, 0xc1 | 0xd1)
    }

    /// Whether this is a list or an array.
    pub(crate) fn is_sequence(self) -> bool {
        matches!(self.code, 0x45 | 0xc0 | 0xd0 | 0xe0 | 0xf0)
    }

    pub(crate) fn unsigned(self) -> Option<u64> {
        matches!(self.code, 0x43 | 0x44 | 0x50 | 0x52 | 0x53 | 0x60 | 0x70 | 0x80)
            .then(|| big_endian(self.content) as u64)
    }

    pub(crate) fn signed(self) -> Option<i64> {
        let unused_bits = 64_usize.checked_sub(8 * self.content.len())?;
        matches!(self.code, 0x51 | 0x54 | 0x55 | 0x61 | 0x71 | 0x81 | 0x83)
            .then(|| (big_endian(self.content) as i64) << unused_bits >> unused_bits)
    }

    /// The bytes of a string or symbol, which may not be UTF-8.
    pub(crate) fn text(self) -> Option<&'a [u8]> {
        matches!(self.code, 0xa1 | 0xb1 | 0xa3 | 0xb3).then_some(self.content)
    }

    pub(crate) fn binary(self) -> Option<&'a [u8]> {
        matches!(self.code, 0xa0 | 0xb0).then_some(self.content)
    }

    /// Whether this descriptor is that code or that name.
    #[inline]
    pub(crate) fn names(self, code: u64, name: &str) -> bool {
        self.unsigned() == Some(code) || self.text() == Some(name.as_bytes())
    }

    /// The descriptor and the value.
    pub(crate) fn described(self) -> Option<(Self, Self)> {
        let mut items = (self.code == DESCRIBED).then(|| Items::new(self.content))?;
        items.next().zip(items.next())
    }

    #[inline]
    pub(crate) fn members(self) -> Option<Members<'a>> {
        let mut items = Items::new(self.content);
        let count = match self.code {
            0x45 => 0,
            0xc0 | 0xc1 | 0xe0 => size::<1>(&mut items.rest)?,
            0xd0 | 0xd1 | 0xf0 => size::<4>(&mut items.rest)?,
            _ => return None,
        };
        let mut descriptor = None;
        if self.code >= 0xe0 && count > 0 {
            if let [DESCRIBED, rest @ ..] = items.rest {
                items.rest = rest;
                descriptor = Some(items.next()?);
            }
            items.shared_code = Some(*items.rest.split_off_first()?);
        }
        Some(Members { count, descriptor, items })
    }

    /// The first `N` fields of a list. Those that it leaves out are null.
    #[inline]
    pub(crate) fn fields<const N: usize>(self) -> Option<[Self; N]> {
        let Members { count, mut items, .. } = self.members()?;
        let mut fields = [Self { code: NULL, content: &[] }; N];
        for field in fields.iter_mut().take(count) {
            *field = items.next()?;
        }
        Some(fields)
    }
}

#[inline]
pub(crate) fn big_endian(bytes: &[u8]) -> u128 {
    bytes.iter().fold(0, |number, byte| number << 8 | u128::from(*byte))
}

#[inline]
fn content<'a>(code: u8, rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = match code >> 4 {
        0x4 => 0,
        width @ 0x5..=0x9 => 1 << (width - 0x5),
        0xa | 0xc | 0xe => size::<1>(rest)?,
        0xb | 0xd | 0xf => size::<4>(rest)?,
        _ => return None,
    };
    rest.split_off(..length)
}

/// A descriptor and a value, each of which may be described in turn.
fn described_content<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (start, mut wanted) = (*rest, 2_usize);
    while wanted > 0 {
        match *rest.split_off_first()? {
            DESCRIBED => wanted += 1,
            code => wanted -= content(code, rest).map(|_| 1)?,
        }
    }
    Some(&start[..start.len() - rest.len()])
}

#[inline]
fn size<const WIDTH: usize>(rest: &mut &[u8]) -> Option<usize> {
    rest.split_off(..WIDTH).map(|bytes| big_endian(bytes) as usize)
}
