//! Logs that hold a value of a host's own type.

use std::{
    any::Any,
    sync::{Arc, OnceLock},
};

use super::{Event, Log, Object};

pub(super) trait TypedLog: Send + Sync {
    fn value(&self) -> &dyn Any;
    fn fields(&self) -> &Object;
    fn footprint(&self) -> usize;
}

struct Typed<T, F> {
    value: T,
    heap_bytes: usize,
    make_fields: F,
    fields: OnceLock<Object>,
}

impl<T: Any + Send + Sync, F: Fn(&T) -> Object + Send + Sync> TypedLog for Typed<T, F> {
    fn value(&self) -> &dyn Any {
        &self.value
    }

    fn fields(&self) -> &Object {
        self.fields.get_or_init(|| (self.make_fields)(&self.value))
    }

    fn footprint(&self) -> usize {
        size_of::<Self>().saturating_add(self.heap_bytes)
    }
}

impl Log {
    /// A log that holds `value`, which a sink gets back with [`Event::downcast_ref`].
    ///
    /// Every other sink writes what `make_fields` returns, so that must leave nothing out. It is
    /// called at most once, when a field is first asked for. `heap_bytes` is about how much memory
    /// the value, the closure and the fields keep alive.
    pub fn from_host_value<T: Any + Send + Sync>(
        value: T,
        heap_bytes: usize,
        make_fields: impl Fn(&T) -> Object + Send + Sync + 'static,
    ) -> Self {
        Self::from_typed(Arc::new(Typed {
            value,
            heap_bytes,
            make_fields,
            fields: OnceLock::new(),
        }))
    }
}

impl Event {
    /// The value that a typed decoder made, if it is a `T`.
    ///
    /// Undecodable input has none. Changing a log's fields drops the value, so that what was
    /// removed from them reaches no sink.
    pub fn downcast_ref<T: Any>(&self) -> Option<&T> {
        self.as_log()?.typed()?.value().downcast_ref()
    }
}
