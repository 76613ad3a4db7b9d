//! Gathers records under their resource and scope, in the order that each was first seen.

use std::collections::{HashMap, hash_map::Entry};

use opentelemetry_proto::tonic::{
    common::v1::{EntityRef, InstrumentationScope},
    resource::v1::Resource,
};
use prost::Message;

use super::{
    added::Added,
    common::attributes,
    room::{LeftOut, Room},
};
use crate::event::{Object, Origin, Value};

/// The layers that the requests of all signals share, around records of the type `R`.
#[derive(Debug)]
pub(super) struct Groups<R> {
    resources: Vec<ResourceGroup<R>>,
    resource_positions: HashMap<Key, usize>,
    scope_positions: HashMap<(usize, Key), usize>,
    /// The last origin and its scope. The next event most often has the same.
    last: Option<(Origin, ScopeId)>,
    /// The size of the resources and scopes.
    shared_bytes: usize,
}

/// An encoded resource or scope, and its schema URL.
type Key = (Vec<u8>, String);

#[derive(Debug)]
pub(super) struct ResourceGroup<R> {
    pub resource: Option<Resource>,
    pub schema_url: String,
    pub scopes: Vec<ScopeGroup<R>>,
}

#[derive(Debug)]
pub(super) struct ScopeGroup<R> {
    pub scope: Option<InstrumentationScope>,
    pub schema_url: String,
    pub records: Vec<R>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct ScopeId {
    resource: usize,
    scope: usize,
}

impl<R> Groups<R> {
    /// The scope for the records of this origin.
    pub(super) fn scope(
        &mut self,
        origin: &Origin,
        added: &Added,
        room: &mut Room,
    ) -> Result<ScopeId, LeftOut> {
        if let Some((last, id)) = &self.last
            && last == origin
        {
            return Ok(*id);
        }
        let schema_url = text(&origin.resource_info, "schema_url");
        let resource = self.find_resource(resource(origin), schema_url, added, room)?;
        let schema_url = text(&origin.scope, "schema_url");
        let id = self.find_scope(resource, scope(&origin.scope), schema_url, room)?;
        self.last = Some((origin.clone(), id));
        Ok(id)
    }

    pub(super) fn records(&mut self, id: ScopeId) -> &mut Vec<R> {
        &mut self.resources[id.resource].scopes[id.scope].records
    }

    pub(super) fn shared_bytes(&self) -> usize {
        self.shared_bytes
    }

    /// The groups, without one that was begun for a record that then found no room.
    pub(super) fn into_resources(self) -> impl Iterator<Item = ResourceGroup<R>> {
        self.resources.into_iter().filter_map(|mut group| {
            group.scopes.retain(|scope| !scope.records.is_empty());
            (!group.scopes.is_empty()).then_some(group)
        })
    }

    fn find_resource(
        &mut self,
        mut resource: Resource,
        schema_url: String,
        added: &Added,
        room: &mut Room,
    ) -> Result<usize, LeftOut> {
        added.extend_resource(&mut resource.attributes);
        let entry = match self.resource_positions.entry((resource.encode_to_vec(), schema_url)) {
            Entry::Occupied(entry) => return Ok(*entry.get()),
            Entry::Vacant(entry) => entry,
        };
        let (encoded, schema_url) = entry.key();
        room.take(size(entry.key()))?;
        self.shared_bytes += size(entry.key());
        self.resources.push(ResourceGroup {
            resource: (!encoded.is_empty()).then_some(resource),
            schema_url: schema_url.clone(),
            scopes: Vec::with_capacity(1),
        });
        Ok(*entry.insert(self.resources.len() - 1))
    }

    fn find_scope(
        &mut self,
        resource: usize,
        scope: InstrumentationScope,
        schema_url: String,
        room: &mut Room,
    ) -> Result<ScopeId, LeftOut> {
        let entry =
            match self.scope_positions.entry((resource, (scope.encode_to_vec(), schema_url))) {
                Entry::Occupied(entry) => return Ok(ScopeId { resource, scope: *entry.get() }),
                Entry::Vacant(entry) => entry,
            };
        let (_, key @ (encoded, schema_url)) = entry.key();
        room.take(size(key))?;
        self.shared_bytes += size(key);
        let scopes = &mut self.resources[resource].scopes;
        scopes.push(ScopeGroup {
            scope: (!encoded.is_empty()).then_some(scope),
            schema_url: schema_url.clone(),
            records: Vec::with_capacity(1),
        });
        Ok(ScopeId { resource, scope: *entry.insert(scopes.len() - 1) })
    }
}

impl<R> Default for Groups<R> {
    fn default() -> Self {
        Self {
            resources: Vec::new(),
            resource_positions: HashMap::new(),
            scope_positions: HashMap::new(),
            last: None,
            shared_bytes: 0,
        }
    }
}

fn size((encoded, schema_url): &Key) -> usize {
    /// The tags and lengths of the two.
    const FRAMING_BYTES: usize = 10;
    encoded.len() + schema_url.len() + FRAMING_BYTES
}

fn resource(Origin { resources, resource_info, .. }: &Origin) -> Resource {
    let entities = list(resource_info, "entity_refs").iter().filter_map(Value::as_object);
    Resource {
        attributes: attributes(resources),
        dropped_attributes_count: dropped_count(resource_info),
        entity_refs: entities.map(entity_ref).collect(),
    }
}

fn entity_ref(entity: &Object) -> EntityRef {
    let keys = |name| list(entity, name).iter().map(|key| key.to_text().to_string()).collect();
    EntityRef {
        schema_url: text(entity, "schema_url"),
        r#type: text(entity, "type"),
        id_keys: keys("id_keys"),
        description_keys: keys("description_keys"),
    }
}

fn scope(scope: &Object) -> InstrumentationScope {
    let own = scope.get("attributes").and_then(Value::as_object);
    InstrumentationScope {
        name: text(scope, "name"),
        version: text(scope, "version"),
        attributes: own.map(attributes).unwrap_or_default(),
        dropped_attributes_count: dropped_count(scope),
    }
}

fn text(object: &Object, name: &str) -> String {
    object.get(name).and_then(Value::as_str).unwrap_or_default().into()
}

fn list<'a>(object: &'a Object, name: &str) -> &'a [Value] {
    object.get(name).and_then(Value::as_array).unwrap_or_default()
}

fn dropped_count(object: &Object) -> u32 {
    let count = object.get("dropped_attributes_count").and_then(Value::as_u64);
    count.and_then(|count| count.try_into().ok()).unwrap_or_default()
}
