use super::{FieldTarget, Fields, Object};

/// What produced a record: OpenTelemetry's resource and instrumentation scope. The records of a
/// scope share these objects.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Origin {
    /// The resource's attributes, such as `service.name`.
    pub resources: Object,
    /// The resource's `schema_url`, `dropped_attributes_count` and `entity_refs`, where set.
    pub resource_info: Object,
    /// The scope's `name`, `version`, `attributes`, `dropped_attributes_count` and `schema_url`,
    /// where set.
    pub scope: Object,
}

impl Origin {
    #[inline]
    pub(crate) fn add_to(&self, fields: &mut Fields<impl FieldTarget>) {
        fields.put("resources", self.resources.clone());
        fields.put_set("resource_info", self.resource_info.clone());
        fields.put("scope", self.scope.clone());
    }

    pub(super) fn footprint(&self) -> usize {
        self.resources.footprint() + self.resource_info.footprint() + self.scope.footprint()
    }
}
