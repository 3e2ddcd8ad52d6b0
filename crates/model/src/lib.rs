//! The shared types: the kinds that we read and write, their keys and names, and the calls that a driver takes.
//!
//! Nothing here decides anything or does any I/O.

mod api_error;
pub mod backoff;
pub mod call;
pub mod check;
pub mod consistency;
pub mod crds;
pub mod drill;
pub mod family;
pub mod handle;
pub mod identity;
pub mod keys;
pub mod lease;
pub mod names;
pub mod parameter;
pub mod pvc_metadata;
pub mod quantity;
pub mod record;
pub mod recycle_bin;
pub mod rolled_back;
mod selection;
pub mod selector;
pub mod source;
pub mod spelling;
pub mod swap;
pub mod text;
pub mod time;
pub mod wire;

pub use api_error::ApiError;
pub use family::Family;
pub use identity::{IndexKey, Key, Kind, Scope};
pub use record::{Class, Content, Meta, Namespace, Node, Pv, Pvc, Record, Schedule, Snapshot, StorageClass, Store};
pub use selection::Selection;
pub use time::Time;
pub use wire::Policy;

/// Text that records, keys and indexes share instead of copying.
pub type Str = std::sync::Arc<str>;

/// Class parameters, and the other string maps of CSI.
pub type Parameters = std::collections::BTreeMap<String, String>;
