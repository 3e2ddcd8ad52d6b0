//! Records: objects reduced to the fields that decisions read, in types that rule out invalid combinations.
//!
//! The caller says which kind it asked for. `kind` and `apiVersion` are never read, since list items may lack them.

mod admission_policy;
mod apps;
mod class;
mod container;
pub mod content;
mod csi_volume;
mod decode;
mod freeze;
mod job;
mod meta;
mod migration;
mod namespace;
mod node;
mod pv;
mod pvc;
mod quota;
pub mod rollback;
pub mod schedule;
pub mod snapshot;
mod workload;

pub use admission_policy::AdmissionPolicy;
pub use apps::Workload;
pub use class::{Class, StorageClass};
pub use container::Container;
pub use content::Content;
pub use csi_volume::CsiVolume;
use decode::{Head, Object, given, label_index_keys};
pub use freeze::Freeze;
pub use job::{Job, NetworkPolicy};
use meta::RawMeta;
pub use meta::{DecodeError, Meta};
pub use migration::{InTreePlugin, Migration, NoHandle};
pub use namespace::Namespace;
pub use node::{CsiNode, Node};
pub use pv::{MOUNT_SECRETS, Offer, Pv, PvPhase};
pub use pvc::Pvc;
pub use quota::ResourceQuota;
pub use rollback::Rollback;
pub use schedule::Schedule;
pub use snapshot::Snapshot;
pub use workload::{CoreEvent, Pod};

use super::{Family, IndexKey, Key, Kind, Scope, Str};

/// Declares [`Record`], with one variant for each type and its kind. Every type has a field `meta`.
macro_rules! records {
    ($($name:ident: $kind:expr,)*) => {
        #[derive(Clone, Debug)]
        pub enum Record {
            $($name(Box<$name>),)*
            Unreadable(Box<Unreadable>),
        }

        impl Record {
            pub fn meta(&self) -> &Meta {
                match self {
                    $(Record::$name(it) => &it.meta,)*
                    Record::Unreadable(it) => &it.meta,
                }
            }
        }

        $(impl Variant for $name {
            const KIND: Kind = $kind;

            fn of(record: &Record) -> Option<&Self> {
                match record {
                    Record::$name(it) => Some(it),
                    _ => None,
                }
            }
        })*
    };
}

records! {
    Snapshot: Kind::Snapshot(Family::Single),
    Content: Kind::Content(Family::Single),
    Class: Kind::Class(Family::Single),
    Pvc: Kind::Pvc,
    Pv: Kind::Pv,
    StorageClass: Kind::StorageClass,
    Node: Kind::Node,
    Namespace: Kind::Namespace,
    AdmissionPolicy: Kind::AdmissionPolicy,
    Schedule: Kind::Schedule(Scope::Namespaced),
    Rollback: Kind::Rollback,
    Freeze: Kind::Freeze,
    Pod: Kind::Pod,
    Workload: Kind::StatefulSet,
    CoreEvent: Kind::Event,
    Job: Kind::Job,
    NetworkPolicy: Kind::NetworkPolicy,
    CsiNode: Kind::CsiNode,
    ResourceQuota: Kind::ResourceQuota,
}

/// An object that exists but does not decode. Only its metadata is known.
#[derive(Clone, Debug)]
pub struct Unreadable {
    pub meta: Meta,
    pub reason: String,
}

impl Record {
    /// Reduces one object. Only one without usable metadata is an error; any other fault makes it `Unreadable`.
    pub fn decode(kind: Kind, json: &str) -> Result<Record, DecodeError> {
        let decoded = match kind {
            Kind::Snapshot(family) => Snapshot::decode(family, json).map(Box::new).map(Record::Snapshot),
            Kind::Content(family) => Content::decode(family, json).map(Box::new).map(Record::Content),
            Kind::Class(family) => Class::decode(family, json).map(Box::new).map(Record::Class),
            Kind::Pvc => Pvc::decode(json).map(Box::new).map(Record::Pvc),
            Kind::Pv => Pv::decode(json).map(Box::new).map(Record::Pv),
            Kind::StorageClass => StorageClass::decode(json).map(Box::new).map(Record::StorageClass),
            Kind::Node => Node::decode(json).map(Box::new).map(Record::Node),
            Kind::Namespace => Namespace::decode(json).map(Box::new).map(Record::Namespace),
            Kind::AdmissionPolicy | Kind::AdmissionPolicyBinding => {
                AdmissionPolicy::decode(kind, json).map(Box::new).map(Record::AdmissionPolicy)
            }
            Kind::Schedule(scope) => Schedule::decode(scope, json).map(Box::new).map(Record::Schedule),
            Kind::Rollback => Rollback::decode(json).map(Box::new).map(Record::Rollback),
            Kind::Freeze => Freeze::decode(json).map(Box::new).map(Record::Freeze),
            Kind::Pod => Pod::decode(json).map(Box::new).map(Record::Pod),
            Kind::StatefulSet | Kind::Deployment => Workload::decode(kind, json).map(Box::new).map(Record::Workload),
            Kind::Event => CoreEvent::decode(json).map(Box::new).map(Record::CoreEvent),
            Kind::Job => Job::decode(json).map(Box::new).map(Record::Job),
            Kind::NetworkPolicy => NetworkPolicy::decode(json).map(Box::new).map(Record::NetworkPolicy),
            Kind::CsiNode => CsiNode::decode(json).map(Box::new).map(Record::CsiNode),
            Kind::ResourceQuota => ResourceQuota::decode(json).map(Box::new).map(Record::ResourceQuota),
        };
        decoded.or_else(|error| {
            let meta = serde_json::from_str::<Head>(json)?.metadata.reduce(kind)?;
            Ok(Record::Unreadable(Box::new(Unreadable { meta, reason: error.to_string() })))
        })
    }

    pub fn key(&self) -> &Key {
        &self.meta().key
    }

    /// The index keys under which the cache lists this record, apart from its own key.
    pub fn index_keys(&self) -> Vec<IndexKey> {
        match self {
            Record::Snapshot(it) => it.index_keys(),
            Record::Content(it) => it.index_keys(),
            Record::Class(it) => it.index_keys(),
            Record::Pvc(it) => it.index_keys(),
            Record::Pv(it) => it.index_keys(),
            Record::Node(it) => label_index_keys(&it.meta.key, &it.labels).collect(),
            Record::Namespace(it) => label_index_keys(&it.meta.key, &it.labels).collect(),
            Record::Rollback(it) => it.index_keys(),
            Record::Freeze(it) => it.index_keys(),
            Record::Unreadable(_) => Vec::new(),
            _ => vec![IndexKey::All { kind: self.key().kind, namespace: self.key().namespace.clone() }],
        }
    }
}

/// Somewhere to look records up.
pub trait Store {
    fn get(&self, key: &Key) -> Option<&Record>;
    /// The records under `index_key`, in the order of their keys.
    fn find(&self, index_key: &IndexKey) -> Vec<&Record>;
    /// The first of them that passes `test`.
    fn find_first(&self, index_key: &IndexKey, test: &dyn Fn(&Record) -> bool) -> Option<&Record> {
        self.find(index_key).into_iter().find(|record| test(record))
    }
    /// Whether a watch showed the snapshot with this uid [deleted despite our finalizer](Snapshot::has_slipped_away).
    fn saw_deleted_unprotected(&self, _uid: &Str) -> bool {
        false
    }
    /// Whether the store follows `kind`. If it does not, the absence of such an object says nothing.
    fn is_watched(&self, _kind: Kind) -> bool {
        true
    }
    /// Whether the store has only some objects of `kind`, because it is in use before their first list has ended.
    fn is_partial(&self, _kind: Kind) -> bool {
        false
    }
    /// Whether the watch of `kind` has shown this resourceVersion or a later one.
    fn watch_has_reached(&self, _kind: Kind, _version: u64) -> bool {
        true
    }
    /// Whether the store's answer to `index_key` is the cluster's. A user may be forbidden to read some objects.
    fn may_read(&self, _index_key: &IndexKey) -> bool {
        true
    }
    /// The whole object, in a store that keeps more than records.
    fn json(&self, _key: &Key) -> Option<&serde_json::Value> {
        None
    }
}

/// One variant of [`Record`].
pub trait Variant {
    /// Its kind, or one of them if two kinds share the record.
    const KIND: Kind;

    fn of(record: &Record) -> Option<&Self>;
}
