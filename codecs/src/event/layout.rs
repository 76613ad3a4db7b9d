use std::{ops::BitOrAssign, sync::Arc};

use jiff::tz::TimeZone;

use super::{FieldPath, Metadata, Object, Text, TimePlace, Value, free_name, time_names};

/// The places that metadata has unless the user asks for others.
const USUAL_PLACES: [(MetadataField, &str); 8] = [
    (MetadataField::RoutingKey, "routing"),
    (MetadataField::Exchange, "exchange"),
    (MetadataField::Offset, "offset"),
    (MetadataField::RoutingKeyBytes, "routing_base64"),
    (MetadataField::ExchangeBytes, "exchange_base64"),
    (MetadataField::Partition, "partition"),
    (MetadataField::SourceType, "source_type"),
    (MetadataField::Timestamp, "timestamp"),
];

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
///
/// If the producer has taken a place that the user asked for, the metadata's name gets an underscore
/// in front. If it has taken a usual place, such as `offset`, that metadata is left out.
#[derive(Clone, Debug, PartialEq)]
pub struct Layout {
    roots: Arc<[Place]>,
    /// The roots that a program changed or removed, which no sink may write.
    hidden: Claims,
    /// A quick test that rules out most field names. For each first byte, it has a bit for the
    /// length of each root name or name of a time that starts with that byte.
    lengths_by_initial: [u32; 256],
    /// The roots that are not among [`USUAL_PLACES`].
    asked_for: Claims,
    timestamp_field: TimestampField,
    time_zone: TimeZone,
    /// These are the same for all the messages of a consumer, so they are kept here.
    pub(super) partition: Option<Text>,
    pub(super) stream: Option<Text>,
}

/// Which of a log's fields gives its time.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum TimestampField {
    /// One that producers use for it, such as `@timestamp`, if it holds a date from 2000 to 2099.
    #[default]
    Usual,
    /// This field if it holds a date, and otherwise `timestamp`.
    Named(FieldPath),
    /// Only `timestamp`.
    Off,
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

/// What a log's top-level names mean for how it is written.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Names {
    pub claims: Claims,
    pub time: TimePlace,
}

/// Where metadata goes whose top-level name the producer also uses.
pub(crate) enum Spot {
    /// In the producer's object of that name, which has room for all of it.
    Inside,
    /// Under this name.
    Beside(Text),
}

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
        let empty = Self {
            roots: Arc::default(),
            hidden: Claims::default(),
            lengths_by_initial: [0; 256],
            asked_for: Claims::default(),
            timestamp_field: TimestampField::default(),
            time_zone: TimeZone::system(),
            partition: None,
            stream: None,
        };
        Ok(empty.with_roots(roots))
    }

    fn with_roots(mut self, roots: Vec<Place>) -> Self {
        let names = roots.iter().map(|root| root.name.as_str());
        for name in names.chain(time_names().map(|name| name as &str)).map(str::as_bytes) {
            self.lengths_by_initial[usize::from(name[0])] |= length_bit(name);
        }
        for (index, Place { name, content, .. }) in roots.iter().enumerate() {
            if !matches!(content, PlaceContent::Field(field) if USUAL_PLACES.contains(&(*field, name)))
            {
                self.asked_for |= Claims::of(index);
            }
        }
        Self { roots: roots.into(), ..self }
    }

    /// Sets the zone in which to read a time that states none. The default is the machine's.
    #[must_use]
    pub fn with_time_zone(self, time_zone: TimeZone) -> Self {
        Self { time_zone, ..self }
    }

    /// Sets which of a log's fields gives its time.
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
        Some(self.clone().with_roots(roots))
    }

    pub(crate) fn time_zone(&self) -> &TimeZone {
        &self.time_zone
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

    /// Whether neither the producer nor a program has taken `timestamp`.
    #[inline]
    pub(crate) fn writes_timestamp(&self, claims: Claims) -> bool {
        !claims.includes(self.timestamp_claim()) && !self.hidden.includes(self.timestamp_claim())
    }

    /// False if `name` is surely neither a place of this layout nor the name of a time.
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

    /// The same layout, for the messages of a stream.
    #[must_use]
    pub fn with_stream(&self, name: &str) -> Self {
        Self { stream: Some(name.into()), ..self.clone() }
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

    /// Whether the producer has taken a place that the user asked for.
    #[inline]
    pub(crate) fn is_contested(&self, claims: Claims) -> bool {
        self.asked_for.0 & claims.0 & !self.hidden.0 != 0
    }

    /// The names of such places. If the `claims` are not known, it is all that could be.
    pub(super) fn contested_names(&self, claims: Option<Claims>) -> Vec<&str> {
        let open = Claims(!(self.asked_for.0 & claims.map_or(u16::MAX, |claims| claims.0)));
        self.unclaimed(open).map(|root| root.name.as_str()).collect()
    }

    /// Each place that the user asked for and `fields` has taken, with where its metadata goes.
    pub(crate) fn contested(&self, fields: &Object) -> Vec<(&Place, Spot)> {
        let spot = |root: &Place| match root.fits_in(fields.get(&root.name)?) {
            true => Some(Spot::Inside),
            false => Some(Spot::Beside(free_name(root.name.clone(), fields))),
        };
        let asked_for = self.unclaimed(Claims(!self.asked_for.0));
        asked_for.filter_map(|root| Some((root, spot(root)?))).collect()
    }

    /// The top-level places that the producer left free.
    #[inline]
    pub(crate) fn unclaimed(&self, mut claims: Claims) -> impl Iterator<Item = &Place> {
        claims |= self.hidden;
        let roots = self.roots.iter().enumerate();
        roots.filter(move |(index, _)| claims.0 & Claims::of(*index).0 == 0).map(|(_, root)| root)
    }

    /// Adds the metadata to `fields`, and replaces none of them.
    pub(crate) fn add_missing(&self, metadata: &Metadata, fields: &mut Object) {
        let contested = self.contested(fields);
        for root in self.unclaimed(Claims::default()) {
            if fields.get(&root.name).is_none() {
                root.add_to(fields, &root.name, metadata);
            }
        }
        for (root, spot) in contested {
            let name = if let Spot::Beside(name) = &spot { name } else { &root.name };
            root.add_to(fields, name, metadata);
        }
    }

    pub(crate) fn hidden(&self) -> Claims {
        self.hidden
    }

    /// The same layout without the `hidden` roots.
    pub(super) fn hiding(&self, hidden: Claims) -> Self {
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
        let places = USUAL_PLACES[..3].iter();
        let places = places.map(|(field, name)| (*field, name.parse().expect("a plain name")));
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

    /// Whether the producer's `value` is an object that has room for all that stands under this.
    fn fits_in(&self, value: &Value) -> bool {
        let (PlaceContent::Object(inner), Value::Object(own)) = (&self.content, value) else {
            return false;
        };
        inner.iter().all(|place| own.get(&place.name).is_none_or(|value| place.fits_in(value)))
    }

    /// `name` is free in `fields`, or has an object that this fits in.
    fn add_to(&self, fields: &mut Object, name: &Text, metadata: &Metadata) {
        let value = match &self.content {
            PlaceContent::Field(field) => metadata.value(*field),
            PlaceContent::Object(inner) => {
                let mut object =
                    fields.get(name).and_then(Value::as_object).cloned().unwrap_or_default();
                inner.iter().for_each(|place| place.add_to(&mut object, &place.name, metadata));
                Some(object.into())
            }
        };
        fields.extend(value.map(|value| (name.clone(), value)));
    }

    pub(crate) fn new(name: Text, content: PlaceContent) -> Self {
        let json_prefix = format!("{}:", serde_json::Value::from(name.as_str()));
        Self { name, json_prefix: json_prefix.into_bytes().into(), content }
    }
}

impl Names {
    pub(super) fn of<'a>(names: impl Iterator<Item = &'a str>, layout: &Layout) -> Self {
        let mut all = Self::default();
        for (position, name) in names.map(str::as_bytes).enumerate() {
            if layout.may_concern(name) {
                all.note(name, position, layout);
            }
        }
        all
    }

    /// `place` is where the name's value is, as [`TimePlace`] counts.
    #[inline]
    pub(crate) fn note(&mut self, name: &[u8], place: usize, layout: &Layout) {
        self.claims |= layout.claim(name);
        self.time.note(name, place);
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
