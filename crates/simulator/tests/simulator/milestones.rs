//! Predicates on the state of a run, from which `regressions` builds its milestones.

use snapwarden_engine::Request;
use snapwarden_model::{Family, Kind};

use crate::model::object::Object;
use crate::world::{Message, Payload, World};

pub const SNAPSHOT: Kind = Kind::Snapshot(Family::Single);
pub const CONTENT: Kind = Kind::Content(Family::Single);
pub const GROUP: Kind = Kind::Snapshot(Family::Group);
pub const GROUP_CONTENT: Kind = Kind::Content(Family::Group);

impl World<'_> {
    pub fn has(&self, kind: Kind, test: impl Fn(&Object) -> bool) -> bool {
        self.api.all(kind).any(|object| test(object))
    }

    pub fn count(&self, kind: Kind) -> usize {
        self.api.all(kind).count()
    }

    /// Whether an object of this kind has an error with these words.
    pub fn shows(&self, kind: Kind, words: &str) -> bool {
        self.has(kind, |object| object.error().is_some_and(|error| error.contains(words)))
    }

    /// How many of the snapshots that our calls have cut are on the storage.
    pub fn count_stored(&self) -> usize {
        self.stored_snapshots().filter(|cut| cut.exists && cut.name.starts_with("snapshot-")).count()
    }

    pub fn has_scratch_volume(&self) -> bool {
        self.drivers.iter().any(|driver| !driver.scratch.is_empty())
    }

    pub fn is_awaiting_driver(&self) -> bool {
        self.in_flight.iter().any(|message| matches!(message.payload, Payload::Call(..)))
    }

    pub fn is_reading_secret(&self) -> bool {
        self.in_flight.iter().any(|message| matches!(message.payload, Payload::Secret))
    }

    pub fn is_getting(&self, kind: Kind) -> bool {
        self.in_flight
            .iter()
            .any(|message| matches!(&message.payload, Payload::Request(Request::Get(key)) if key.kind == kind))
    }

    /// Whether a write is in flight that was planned on an older version of an object of this kind.
    pub fn has_stale_write(&self, kind: Kind) -> bool {
        self.in_flight.iter().any(|message| match &message.payload {
            Payload::Request(Request::Write { key, body, .. }) if key.kind == kind => {
                self.api.get(key).is_some_and(|it| body["metadata"]["resourceVersion"] != *it.meta("resourceVersion"))
            }
            _ => false,
        })
    }

    /// Whether a write that its sender has given up on may still change an object of this kind.
    pub fn has_late_write(&self, kind: Kind) -> bool {
        let writes =
            |message: &Message| matches!(&message.payload, Payload::Request(request) if request.kind() == kind);
        self.late.iter().any(writes)
    }

    /// Whether a stalled watch of this kind has something to deliver.
    pub fn is_behind(&self, kind: Kind) -> bool {
        let mut watches = self.processes.iter().flat_map(|process| &process.watches);
        watches.any(|watch| watch.kind == kind && watch.stalled_until > self.clock && !watch.events.is_empty())
    }
}
