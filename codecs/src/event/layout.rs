use std::{ops::BitOrAssign, sync::Arc};

use super::{FieldPath, Metadata, Object, TIME_NAMES, Text, TimestampField, Value};

/// A piece of [`Metadata`] that can be written with an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum MetadataField {
    /// The routing key.
    RoutingKey,
    /// The bytes of a routing key that is not UTF-8. They go beside it, in `NAME_base64`.
    RoutingKeyBytes,
    /// The exchange.
    Exchange,
    /// The bytes of an exchange's name that is not UTF-8, likewise.
    ExchangeBytes,
    /// The stream offset or delivery tag.
    Offset,
    /// The partition of a super stream.
    Partition,
    /// The headers.
    Headers,
    /// The properties.
    Properties,
    /// Always `amqp`.
    SourceType,
    /// The `timestamp` property or the time of receipt.
    Timestamp,
}

/// Where each piece of metadata goes in a written event. It never replaces a producer's field.
#[derive(Clone, Debug, PartialEq)]
pub struct Layout {
    roots: Arc<[Place]>,
    /// The roots that a program changed or removed, which no sink may write.
    hidden: Claims,
    /// A quick test that rules out most field names. For each first byte, it has a bit for the
    /// length of each root name or usual time field that starts with that byte.
    lengths_by_initial: [u32; 256],
    nested: Claims,
    timestamp_field: TimestampField,
    /// It is the same for all the messages of a consumer, so it is kept here.
    pub(super) partition: Option<Text>,
}

/// Two pieces of metadata were given the same place, or one a place inside the other.
#[derive(Debug, thiserror::Error)]
#[error("`{path}` is also the place of other metadata; pick another field")]
pub struct LayoutConflict {
    /// The piece that found its place taken.
    pub field: MetadataField,
    /// The place.
    pub path: FieldPath,
}

/// A name in the layout, with what stands under it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Place {
    pub name: Text,
    /// `"name":`
    pub json_prefix: Box<[u8]>,
    pub content: PlaceContent,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum PlaceContent {
    Field(MetadataField),
    Object(Vec<Place>),
}

/// The layout's top-level names that the producer's event also uses, as one bit for each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Claims(u16);

impl Layout {
    /// Puts each piece at its path, in this order, and then `source_type` and `timestamp`.
    /// Of a piece that is named twice, the first place counts.
    pub fn new(
        places: impl IntoIterator<Item = (MetadataField, FieldPath)>,
    ) -> Result<Self, LayoutConflict> {
        let fixed =
            [("source_type", MetadataField::SourceType), ("timestamp", MetadataField::Timestamp)];
        let mut roots = Vec::from(
            fixed.map(|(name, field)| Place::new(name.into(), PlaceContent::Field(field))),
        );
        let mut placed = vec![MetadataField::SourceType, MetadataField::Timestamp];
        for (field, path) in places {
            if !placed.contains(&field) {
                insert(&mut roots, path.segments(), field).ok_or(LayoutConflict { field, path })?;
                placed.push(field);
            }
        }
        roots.rotate_left(fixed.len());

        let mut lengths_by_initial = [0; 256];
        let mut nested = Claims::default();
        for (index, root) in roots.iter().enumerate() {
            let name = root.name.as_bytes();
            lengths_by_initial[usize::from(name[0])] |= length_bit(name);
            if let PlaceContent::Object(_) = root.content {
                nested |= Claims::of(index);
            }
        }
        for name in TIME_NAMES.map(str::as_bytes) {
            lengths_by_initial[usize::from(name[0])] |= length_bit(name);
        }
        Ok(Self {
            roots: roots.into(),
            hidden: Claims::default(),
            lengths_by_initial,
            nested,
            timestamp_field: TimestampField::default(),
            partition: None,
        })
    }

    /// Sets which of a log's fields gives the event its `timestamp`.
    pub fn with_timestamp_field(self, timestamp_field: TimestampField) -> Self {
        Self { timestamp_field, ..self }
    }

    /// The layout for a message whose headers are its content: the same, with those under `headers`.
    /// It is `None` if they already have a place, or that name is taken.
    pub fn with_headers(&self) -> Option<Self> {
        const NAME: Text = Text::from_static("headers");
        if self.roots.iter().any(|root| root.holds(MetadataField::Headers) || root.name == NAME) {
            return None;
        }
        // They go before `source_type` and `timestamp`, which are always the last two.
        let mut roots = self.roots.to_vec();
        roots
            .insert(roots.len() - 2, Place::new(NAME, PlaceContent::Field(MetadataField::Headers)));
        let mut layout = Self { roots: roots.into(), ..self.clone() };
        layout.lengths_by_initial[usize::from(NAME.as_bytes()[0])] |= length_bit(NAME.as_bytes());
        Some(layout)
    }

    #[inline]
    pub(crate) fn timestamp_field(&self) -> &TimestampField {
        &self.timestamp_field
    }

    /// What a producer's own `timestamp` claims. That is always the last place.
    #[inline]
    pub(crate) fn timestamp_claim(&self) -> Claims {
        Claims::of(self.roots.len() - 1)
    }

    /// False if `name` is surely neither a place of this layout nor one of [`TIME_NAMES`].
    #[inline]
    pub(crate) fn may_concern(&self, name: &[u8]) -> bool {
        let lengths = |initial: &u8| self.lengths_by_initial[usize::from(*initial)];
        name.first().map_or(0, lengths) & length_bit(name) != 0
    }

    /// The same layout, for the messages of one partition of a super stream.
    #[must_use]
    pub fn with_partition(&self, name: &str) -> Self {
        Self { partition: Some(name.into()), ..self.clone() }
    }

    /// What a producer's top-level field with this name claims.
    #[inline]
    pub(crate) fn claim(&self, name: &[u8]) -> Claims {
        if !self.may_concern(name) {
            return Claims::default();
        }
        let position = self.roots.iter().position(|root| root.name.as_bytes() == name);
        position.map(Claims::of).unwrap_or_default()
    }

    /// Whether metadata may have to go inside one of the producer's objects.
    #[inline]
    pub(crate) fn needs_merge(&self, claims: Claims) -> bool {
        self.nested.0 & claims.0 & !self.hidden.0 != 0
    }

    /// The top-level places that the producer left free.
    #[inline]
    pub(crate) fn unclaimed(&self, mut claims: Claims) -> impl Iterator<Item = &Place> {
        claims |= self.hidden;
        let roots = self.roots.iter().enumerate();
        roots.filter(move |(index, _)| claims.0 & Claims::of(*index).0 == 0).map(|(_, root)| root)
    }

    /// Adds the metadata to `fields`, wherever its place is free.
    pub(crate) fn add_missing(&self, metadata: &Metadata, fields: &mut Object) {
        add_missing(self.unclaimed(Claims::default()), metadata, fields);
    }

    #[cfg(feature = "vrl")]
    pub(crate) fn hidden(&self) -> Claims {
        self.hidden
    }

    /// The same layout without the `hidden` roots.
    #[cfg(feature = "vrl")]
    pub(crate) fn hiding(&self, hidden: Claims) -> Self {
        Self { hidden, ..self.clone() }
    }

    /// Whether a program changed or removed `field`. A sink that writes metadata under names of
    /// its own must then leave it out.
    pub fn hides(&self, field: MetadataField) -> bool {
        let mut roots = self.roots.iter().enumerate();
        roots.any(|(index, root)| self.hidden.0 & Claims::of(index).0 != 0 && root.holds(field))
    }
}

impl Default for Layout {
    /// `routing`, `exchange` and `offset`, with no headers or properties.
    fn default() -> Self {
        let places = [
            (MetadataField::RoutingKey, "routing"),
            (MetadataField::Exchange, "exchange"),
            (MetadataField::Offset, "offset"),
        ];
        let places = places.map(|(field, name)| (field, name.parse().expect("a plain name")));
        Self::new(places).expect("the names differ")
    }
}

impl Place {
    fn holds(&self, field: MetadataField) -> bool {
        match &self.content {
            PlaceContent::Field(own) => *own == field,
            PlaceContent::Object(inner) => inner.iter().any(|place| place.holds(field)),
        }
    }

    fn new(name: Text, content: PlaceContent) -> Self {
        let json_prefix = format!("{}:", serde_json::Value::from(name.as_str()));
        Self { name, json_prefix: json_prefix.into_bytes().into(), content }
    }
}

impl Claims {
    fn of(root: usize) -> Self {
        Self(1 << root)
    }

    #[inline]
    pub(crate) fn includes(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

impl BitOrAssign for Claims {
    #[inline]
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

#[inline]
fn length_bit(name: &[u8]) -> u32 {
    1 << (name.len() % 32)
}

/// Returns `None` if the place is taken.
fn insert(places: &mut Vec<Place>, path: &[Text], field: MetadataField) -> Option<()> {
    let (name, rest) = path.split_first()?;
    let present = places.iter().position(|place| place.name == *name);
    if rest.is_empty() {
        present
            .is_none()
            .then(|| places.push(Place::new(name.clone(), PlaceContent::Field(field))))?;
        let exact = match field {
            MetadataField::RoutingKey => MetadataField::RoutingKeyBytes,
            MetadataField::Exchange => MetadataField::ExchangeBytes,
            _ => return Some(()),
        };
        return insert(places, &[format!("{name}_base64").into()], exact);
    }
    let position = present.unwrap_or_else(|| {
        places.push(Place::new(name.clone(), PlaceContent::Object(Vec::new())));
        places.len() - 1
    });
    match &mut places[position].content {
        PlaceContent::Object(inner) => insert(inner, rest, field),
        PlaceContent::Field(_) => None,
    }
}

fn add_missing<'a>(
    places: impl IntoIterator<Item = &'a Place>,
    metadata: &Metadata,
    fields: &mut Object,
) {
    for Place { name, content, .. } in places {
        match (content, fields.get_mut(name)) {
            (PlaceContent::Object(inner), Some(Value::Object(own))) => {
                add_missing(inner, metadata, own)
            }
            (_, Some(_)) => {}
            (PlaceContent::Field(field), None) => {
                fields.extend(metadata.value(*field).map(|value| (name.clone(), value)));
            }
            (PlaceContent::Object(inner), None) => {
                let mut nested = Object::new();
                add_missing(inner, metadata, &mut nested);
                fields.insert(name.clone(), nested);
            }
        }
    }
}
