//! Where volumes live: in which namespace, with which driver and on which node.

use snapwarden_model::{Family, Key, Kind, keys};

use super::object::Object;
use crate::script::{Case, Setup};

pub const NAMESPACE: &str = "team";
pub const SECOND_NAMESPACE: &str = "guests";
const DRIVERS: [&str; 2] = ["disk.example.com", "file.example.com"];
const NODES: [&str; 2] = ["north", "south"];

/// One instance of a driver, which has a storage of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Backend {
    pub driver: &'static str,
    /// Only in per-node mode.
    pub node: Option<&'static str>,
}

/// A PVC with its PV.
#[derive(Clone)]
pub struct Disk {
    pub pvc: Key,
    pub volume: &'static str,
    pub handle: &'static str,
    pub backend: Backend,
    /// Whether it has the label that groups select.
    pub is_selected: bool,
}

#[derive(Clone)]
pub struct Layout {
    pub backends: Vec<Backend>,
    /// Two in the first namespace and at the first site. If there is a second of either, a third disk is there.
    pub disks: Vec<Disk>,
}

impl Layout {
    pub fn of(case: &Case) -> Layout {
        let [two_namespaces, two_drivers, per_node] =
            [Setup::TwoNamespaces, Setup::TwoDrivers, Setup::PerNode].map(|each| case.has(each));
        let first = Backend { driver: DRIVERS[0], node: per_node.then_some(NODES[0]) };
        let second = Backend { driver: DRIVERS[usize::from(two_drivers)], node: per_node.then_some(NODES[1]) };
        let disk = |name| Disk {
            pvc: Key::pvc(NAMESPACE, name),
            volume: name,
            handle: name,
            backend: first,
            is_selected: true,
        };
        // It has the first disk's name and handle wherever it may, so that a mix-up shows.
        let third = Disk {
            pvc: if two_namespaces { Key::pvc(SECOND_NAMESPACE, "data") } else { Key::pvc(NAMESPACE, "extra") },
            volume: "extra",
            handle: if two_drivers { "data" } else { "extra" },
            backend: second,
            is_selected: two_namespaces,
        };
        let third = (two_namespaces || first != second).then_some(third);
        Layout {
            backends: if first == second { vec![first] } else { vec![first, second] },
            disks: [disk("data"), disk("logs")].into_iter().chain(third).collect(),
        }
    }

    /// The disk that the bits of an act pick: bit 3 the third if there is one, and otherwise bit 1 one of the others.
    pub fn disk(&self, bits: u8) -> &Disk {
        self.disks.get(2).filter(|_| bits & 8 != 0).unwrap_or(&self.disks[usize::from(bits >> 1 & 1)])
    }

    pub fn disk_of(&self, pvc: &Key) -> Option<&Disk> {
        self.disks.iter().find(|disk| disk.pvc == *pvc)
    }

    /// The namespace that is not `namespace`, if there is one.
    pub fn other_namespace<'a>(&'a self, namespace: &'a str) -> &'a str {
        self.disks.iter().map(|disk| &*disk.pvc.namespace).find(|other| *other != namespace).unwrap_or(namespace)
    }
}

impl Backend {
    pub fn class(self, family: Family) -> Key {
        Key::class(family, if self.driver == DRIVERS[0] { "gold" } else { "silver" })
    }

    pub fn storage_class(self) -> Key {
        Key::global(Kind::StorageClass, if self.driver == DRIVERS[0] { "fast" } else { "shared" })
    }

    /// Both drivers number their handles in the same way. Only the nodes of one driver keep theirs apart.
    pub fn handle_prefix(self) -> &'static str {
        self.node.filter(|_| self.driver == DRIVERS[0]).unwrap_or("cut")
    }

    /// Whether `content` is about this site's storage.
    pub fn has(self, content: &Object) -> bool {
        content.spec("driver") == self.driver && self.is_node_of(content)
    }

    pub fn is_node_of(self, content: &Object) -> bool {
        self.node.is_none_or(|node| content.meta("labels")[keys::NODE_LABEL] == node)
    }
}
