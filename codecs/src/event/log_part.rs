/// A part of a log's meaning, which a path names as `%log.NAME`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LogPart {
    Message,
    Timestamp,
    Severity,
    Service,
    Host,
    TraceId,
    SpanId,
}

impl LogPart {
    pub(crate) const ALL: [Self; 7] = [
        Self::Message,
        Self::Timestamp,
        Self::Severity,
        Self::Service,
        Self::Host,
        Self::TraceId,
        Self::SpanId,
    ];

    pub(crate) fn name(self) -> &'static str {
        ["message", "timestamp", "severity", "service", "host", "trace_id", "span_id"]
            [self as usize]
    }
}
