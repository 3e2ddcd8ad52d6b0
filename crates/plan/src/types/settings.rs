//! The flags that decide which objects this process handles, and how.

use std::time::Duration;

use snapwarden_model::names::Naming;
use snapwarden_model::{Family, Str};

/// Which part of the work a process does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The controller and the sidecar in one process, for one driver.
    Standalone,
    /// Binds snapshots to contents, for every driver.
    Controller,
    /// Creates and deletes the snapshots of contents by calling one driver.
    Sidecar,
    /// Carries out the `snapwarden.io` kinds, and leaves the snapshots that it makes to a snapshot controller.
    Operator,
}

impl Role {
    pub fn is_controller(self) -> bool {
        matches!(self, Role::Standalone | Role::Controller)
    }

    pub fn is_sidecar(self) -> bool {
        matches!(self, Role::Standalone | Role::Sidecar)
    }
}

/// Whether volumes are served node by node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Placement {
    Anywhere,
    /// Label each content with a node that can reach its volumes.
    Distributed,
    /// Serve only this node's volumes.
    Node(Str),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    pub role: Role,
    pub placement: Placement,
    /// Whether to record `sourceVolumeMode`.
    pub record_volume_mode: bool,
    pub snapshot_naming: Naming,
    pub group_naming: Naming,
    pub extra_metadata: bool,
    /// Give up on a creation after this many refusals in a row.
    pub max_create_attempts: Option<u32>,
    /// For how long a deletion tries to settle an unknown outcome while the driver keeps refusing. `None` is no limit.
    pub settle_timeout: Option<Duration>,
    /// It is `None` unless restore drills are enabled.
    pub drills: Option<Drills>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Drills {
    /// How many may have a scratch volume at once.
    pub concurrency: usize,
    /// The largest scratch volume that may be asked for.
    pub max_bytes: Option<i64>,
    /// How long CreateVolume may keep saying that it is still at work.
    pub timeout: Duration,
}

impl Default for Drills {
    fn default() -> Drills {
        Drills { concurrency: 2, max_bytes: None, timeout: Duration::from_secs(6 * 60 * 60) }
    }
}

impl Settings {
    /// The settings of `role` when no flag is given.
    pub fn new(role: Role) -> Settings {
        Settings {
            role,
            placement: Placement::Anywhere,
            record_volume_mode: true,
            snapshot_naming: Naming::standard(Family::Single),
            group_naming: Naming::standard(Family::Group),
            extra_metadata: false,
            max_create_attempts: None,
            settle_timeout: Some(Duration::from_secs(3600)),
            drills: None,
        }
    }

    pub fn naming(&self, family: Family) -> &Naming {
        match family {
            Family::Single => &self.snapshot_naming,
            Family::Group => &self.group_naming,
        }
    }
}
