//! Gathers records under their resource and scope, in the order that each was first seen.

use std::collections::HashMap;

use crate::{
    event::{Object, Origin, Value},
    protobuf_wire::Writer,
};

/// The messages of a request, as a tree.
#[derive(Debug)]
pub(super) struct Groups {
    /// The first is the request.
    groups: Vec<Group>,
    positions: HashMap<(GroupId, Vec<u8>), GroupId>,
    /// The last origin and its scope's group. The next event most often has the same.
    last: Option<(Origin, GroupId)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct GroupId(usize);

#[derive(Debug, Default)]
struct Group {
    /// Its own fields, and then its records.
    fields: Writer,
    children: Vec<(u32, GroupId)>,
}

const REQUEST: GroupId = GroupId(0);

impl Groups {
    /// The group for the records of this resource and scope.
    pub(super) fn scope(&mut self, origin: &Origin) -> GroupId {
        if let Some((last, scope)) = &self.last
            && last == origin
        {
            return *scope;
        }
        let (mut resource, mut scope) = (Writer::default(), Writer::default());
        write_resource(origin, &mut resource);
        write_scope(&origin.scope, &mut scope);
        let resource = self.child(REQUEST, 1, resource.as_bytes().into(), resource);
        let scope = self.child(resource, 2, scope.as_bytes().into(), scope);
        self.last = Some((origin.clone(), scope));
        scope
    }

    /// The group for the points of a metric, which is its field `data`. A metric has only one
    /// such field, so points of another type or aggregation belong to another metric.
    pub(super) fn metric(
        &mut self,
        scope: GroupId,
        identity: Writer,
        data: u32,
        aggregation: Writer,
    ) -> GroupId {
        let mut key = Writer::default();
        key.append(identity.as_bytes());
        key.bytes(data, aggregation.as_bytes());
        let metric = self.child(scope, 2, key.into_bytes(), identity);
        self.child(metric, data, Vec::new(), aggregation)
    }

    /// Adds `record` at the field `number` of `group`.
    pub(super) fn add(&mut self, group: GroupId, number: u32, record: &Writer) {
        self.groups[group.0].fields.bytes(number, record.as_bytes());
    }

    pub(super) fn into_request(self) -> Vec<u8> {
        let mut out = Writer::default();
        self.write(REQUEST, &mut out);
        out.into_bytes()
    }

    /// The child of `parent` with this `key`. A new one has `fields`, at the field `number`.
    fn child(&mut self, parent: GroupId, number: u32, key: Vec<u8>, fields: Writer) -> GroupId {
        *self.positions.entry((parent, key)).or_insert_with(|| {
            let id = GroupId(self.groups.len());
            self.groups.push(Group { fields, children: Vec::new() });
            self.groups[parent.0].children.push((number, id));
            id
        })
    }

    fn write(&self, id: GroupId, out: &mut Writer) {
        let group = &self.groups[id.0];
        out.append(group.fields.as_bytes());
        for &(number, child) in &group.children {
            out.message(number, |out| self.write(child, out));
        }
    }
}

impl Default for Groups {
    fn default() -> Self {
        Self { groups: vec![Group::default()], positions: HashMap::new(), last: None }
    }
}

fn write_resource(Origin { resources, resource_info, .. }: &Origin, out: &mut Writer) {
    out.message_set(1, |out| {
        out.attributes(1, resources);
        out.varint_set(2, count(resource_info));
        for entity in list(resource_info, "entity_refs").iter().filter_map(Value::as_object) {
            out.message(3, |out| {
                out.text_set(1, text(entity, "schema_url"));
                out.text_set(2, text(entity, "type"));
                for (number, name) in [(3, "id_keys"), (4, "description_keys")] {
                    for key in list(entity, name) {
                        out.bytes(number, key.to_text().as_bytes());
                    }
                }
            });
        }
    });
    out.text_set(3, text(resource_info, "schema_url"));
}

fn write_scope(scope: &Object, out: &mut Writer) {
    out.message_set(1, |out| {
        out.text_set(1, text(scope, "name"));
        out.text_set(2, text(scope, "version"));
        if let Some(Value::Object(attributes)) = scope.get("attributes") {
            out.attributes(3, attributes);
        }
        out.varint_set(4, count(scope));
    });
    out.text_set(3, text(scope, "schema_url"));
}

fn text<'a>(object: &'a Object, name: &str) -> &'a str {
    object.get(name).and_then(Value::as_str).unwrap_or_default()
}

fn list<'a>(object: &'a Object, name: &str) -> &'a [Value] {
    object.get(name).and_then(Value::as_array).unwrap_or_default()
}

fn count(object: &Object) -> u64 {
    object.get("dropped_attributes_count").and_then(Value::as_u64).unwrap_or_default()
}
