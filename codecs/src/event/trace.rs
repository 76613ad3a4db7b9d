use super::{Fields, Object, Origin, Text, Timestamp, Value, array, free_name};

/// One span, or one of Vector's traces. Text that is empty, and a number that is 0, were not set.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Trace {
    /// The operation.
    pub name: Text,
    /// The trace that the span is part of, in hex.
    pub trace_id: Text,
    /// The span's own id, in hex.
    pub span_id: Text,
    /// Its parent's id, in hex. A root span has none.
    pub parent_span_id: Text,
    /// The W3C `tracestate`.
    pub trace_state: Text,
    /// The W3C trace flags in the low byte, and OpenTelemetry's above it.
    pub flags: u32,
    /// The span's part in a call.
    pub kind: SpanKind,
    /// When the operation began.
    pub start_timestamp: Option<Timestamp>,
    /// When it ended.
    pub end_timestamp: Option<Timestamp>,
    /// How it ended.
    pub status: Option<SpanStatus>,
    /// The attributes.
    pub attributes: Object,
    /// What happened during the span.
    pub events: Vec<SpanEvent>,
    /// Related spans.
    pub links: Vec<SpanLink>,
    /// How many attributes the producer left out.
    pub dropped_attributes_count: u32,
    /// How many events it left out.
    pub dropped_events_count: u32,
    /// How many links it left out.
    pub dropped_links_count: u32,
    /// The resource and scope, if the span came from OTLP.
    pub origin: Option<Origin>,
    /// Fields with no fixed meaning. Vector's traces have no schema, so all their fields are here
    /// but for a `name`, `trace_id` and `span_id` that are text.
    pub extra: Object,
}

/// A span's part in a call. The numbers are OTLP's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum SpanKind {
    /// Not said.
    #[default]
    Unspecified = 0,
    /// Work inside one process.
    Internal = 1,
    /// Answers a request.
    Server = 2,
    /// Makes a request.
    Client = 3,
    /// Sends a message.
    Producer = 4,
    /// Handles a message.
    Consumer = 5,
}

/// How a span ended.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SpanStatus {
    /// The verdict.
    pub code: StatusCode,
    /// What went wrong.
    pub message: Text,
}

/// The verdict on a span. The numbers are OTLP's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum StatusCode {
    /// None was given.
    #[default]
    Unset = 0,
    /// It succeeded.
    Ok = 1,
    /// It failed.
    Error = 2,
}

/// Something that happened during a span.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SpanEvent {
    /// What happened.
    pub name: Text,
    /// When.
    pub timestamp: Option<Timestamp>,
    /// The attributes.
    pub attributes: Object,
    /// How many attributes the producer left out.
    pub dropped_attributes_count: u32,
}

/// A reference from one span to another.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SpanLink {
    /// The other span's trace, in hex.
    pub trace_id: Text,
    /// The other span, in hex.
    pub span_id: Text,
    /// Its W3C `tracestate`.
    pub trace_state: Text,
    /// Its flags.
    pub flags: u32,
    /// The link's attributes.
    pub attributes: Object,
    /// How many attributes the producer left out.
    pub dropped_attributes_count: u32,
}

impl Trace {
    /// One of Vector's traces, which may have any fields.
    pub fn from_fields(mut extra: Object) -> Self {
        let [name, trace_id, span_id] =
            ["name", "trace_id", "span_id"].map(|name| match extra.get(name).cloned() {
                Some(Value::Text(text)) if !text.is_empty() => {
                    extra.remove(name);
                    text
                }
                _ => Text::default(),
            });
        Self { name, trace_id, span_id, extra, ..Self::default() }
    }

    /// The fields that the `json` encoding writes, without the message's metadata. A producer's
    /// own `signal` gets an underscore in front.
    pub fn fields(&self) -> Object {
        let own = self.own_fields();
        let renamed = free_name("signal", &own);
        let mut entries = own.into_entries();
        if let Some((name, _)) = entries.iter_mut().find(|(name, _)| name == "signal") {
            *name = renamed;
        }
        entries.insert(0, (Text::from_static("signal"), Text::from_static("trace").into()));
        Object::from_unique(entries)
    }

    /// The fields without `signal: "trace"`.
    pub(crate) fn own_fields(&self) -> Object {
        let mut fields = Fields::with_capacity(16);
        fields.put_set("name", self.name.clone());
        fields.put_set("trace_id", self.trace_id.clone());
        fields.put_set("span_id", self.span_id.clone());
        fields.put_set("parent_span_id", self.parent_span_id.clone());
        fields.put_set("trace_state", self.trace_state.clone());
        fields.put_set("flags", self.flags);
        fields.put_some("kind", self.kind.name().map(Text::from_static));
        fields.put_some("start_timestamp", self.start_timestamp);
        fields.put_some("end_timestamp", self.end_timestamp);
        fields.put_some("status", self.status.as_ref().map(SpanStatus::fields));
        fields.put_set("events", array(&self.events, SpanEvent::fields));
        fields.put_set("links", array(&self.links, SpanLink::fields));
        fields.put_set("dropped_attributes_count", self.dropped_attributes_count);
        fields.put_set("dropped_events_count", self.dropped_events_count);
        fields.put_set("dropped_links_count", self.dropped_links_count);
        match &self.origin {
            Some(origin) => {
                fields.put("attributes", self.attributes.clone());
                origin.add_to(&mut fields);
            }
            None => fields.put_set("attributes", self.attributes.clone()),
        }
        fields.put_some("timestamp", self.start_timestamp);
        if self.extra.is_empty() {
            return fields.finish();
        }
        let mut entries = fields.finish().into_entries();
        entries.extend_from_slice(self.extra.entries());
        Object::from_entries(entries)
    }

    pub(super) fn footprint(&self) -> usize {
        let texts =
            [&self.name, &self.trace_id, &self.span_id, &self.parent_span_id, &self.trace_state];
        let event = |event: &SpanEvent| event.name.len() + event.attributes.footprint();
        let link = |link: &SpanLink| link.trace_state.len() + link.attributes.footprint();
        size_of::<Self>()
            + texts.iter().map(|text| text.len()).sum::<usize>()
            + self.attributes.footprint()
            + self.events.capacity() * size_of::<SpanEvent>()
            + self.events.iter().map(event).sum::<usize>()
            + self.links.capacity() * size_of::<SpanLink>()
            + self.links.iter().map(link).sum::<usize>()
            + self.origin.as_ref().map_or(0, Origin::footprint)
            + self.extra.footprint()
    }
}

impl SpanKind {
    /// Every kind, in the order of their numbers.
    pub const ALL: [Self; 6] = [
        Self::Unspecified,
        Self::Internal,
        Self::Server,
        Self::Client,
        Self::Producer,
        Self::Consumer,
    ];

    pub(crate) fn name(self) -> Option<&'static str> {
        match self {
            Self::Unspecified => None,
            Self::Internal => Some("internal"),
            Self::Server => Some("server"),
            Self::Client => Some("client"),
            Self::Producer => Some("producer"),
            Self::Consumer => Some("consumer"),
        }
    }
}

impl StatusCode {
    /// Every code, in the order of their numbers.
    pub const ALL: [Self; 3] = [Self::Unset, Self::Ok, Self::Error];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Unset => "unset",
            Self::Ok => "ok",
            Self::Error => "error",
        }
    }
}

impl SpanStatus {
    fn fields(&self) -> Object {
        let mut fields = Fields::with_capacity(2);
        fields.put("code", Text::from_static(self.code.name()));
        fields.put_set("message", self.message.clone());
        fields.finish()
    }
}

impl SpanEvent {
    fn fields(&self) -> Object {
        let mut fields = Fields::with_capacity(4);
        fields.put("name", self.name.clone());
        fields.put("attributes", self.attributes.clone());
        fields.put_set("dropped_attributes_count", self.dropped_attributes_count);
        fields.put_some("timestamp", self.timestamp);
        fields.finish()
    }
}

impl SpanLink {
    fn fields(&self) -> Object {
        let mut fields = Fields::with_capacity(6);
        fields.put("trace_id", self.trace_id.clone());
        fields.put("span_id", self.span_id.clone());
        fields.put_set("trace_state", self.trace_state.clone());
        fields.put_set("flags", self.flags);
        fields.put("attributes", self.attributes.clone());
        fields.put_set("dropped_attributes_count", self.dropped_attributes_count);
        fields.finish()
    }
}
