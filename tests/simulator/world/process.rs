//! One running snapwarden: the real machine, and the watches that feed it.

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use prometheus_client::registry::Registry;
use snapwarden::api::call::DriverInfo;
use snapwarden::api::{Family, Key, Kind};
use snapwarden::cache::Sighting;
use snapwarden::engine::{Config, Machine, Metrics};
use snapwarden::plan::{Drills, Role};

use crate::model::api::Api;
use crate::model::object::Object;
use crate::model::{driver, rbac};
use crate::script::{Case, Trait};

thread_local! {
    static METRICS: Metrics = Metrics::register(&mut Registry::default(), Role::Standalone);
}

pub struct Process {
    /// No other process has had it.
    pub id: usize,
    pub role: Role,
    pub is_reconfigured: bool,
    pub offers_drills: bool,
    pub machine: Machine,
    pub watches: Vec<Watch>,
    /// The claims as its watch has shown them.
    pub claims: BTreeMap<Key, Rc<Object>>,
    /// The contents as the replies to its requests have shown them, since its last call for each.
    pub confirmed: BTreeMap<Key, Rc<Object>>,
}

pub struct Watch {
    pub kind: Kind,
    pub events: VecDeque<Event>,
    pub stalled_until: Duration,
}

pub enum Event {
    ListBegins,
    Listed(Rc<Object>),
    ListEnds,
    Applied(Rc<Object>),
    Deleted(Rc<Object>),
}

impl Process {
    pub fn start(id: usize, role: Role, is_reconfigured: bool, case: &Case, api: &Api) -> Process {
        let mut config =
            Config { groups: case.has(Trait::Groups), retry_max: Duration::from_secs(8), ..Config::new(role) };
        if case.has(Trait::Narrow) {
            (config.max_calls, config.max_requests) = (1, 2);
        }
        let settings = &mut config.settings;
        settings.max_create_attempts = case.has(Trait::GivesUp).then_some(1);
        settings.drills =
            (role == Role::Standalone && case.has(Trait::Drills) != is_reconfigured).then(Drills::default);
        if is_reconfigured {
            (settings.snapshot_naming.prefix, settings.group_naming.prefix) = ("other".into(), "other".into());
            settings.extra_metadata = true;
        }

        let families = Family::ALL.into_iter().filter(|family| *family == Family::Single || config.groups);
        let kinds = families.flat_map(|family| [Kind::Snapshot(family), Kind::Content(family), Kind::Class(family)]);
        let kinds =
            kinds.chain([Kind::Claim, Kind::Volume]).chain((role == Role::Standalone).then_some(Kind::StorageClass));
        let kinds: Vec<Kind> = kinds.filter(|kind| rbac::allows(role, "watch", kind.plural())).collect();
        let watch = |kind: &Kind| Watch { kind: *kind, events: listing(api, *kind), stalled_until: Duration::ZERO };
        Process {
            id,
            role,
            is_reconfigured,
            offers_drills: config.settings.drills.is_some(),
            watches: kinds.iter().map(watch).collect(),
            machine: Machine::new(config, kinds, METRICS.with(Metrics::clone)),
            claims: BTreeMap::new(),
            confirmed: BTreeMap::new(),
        }
    }

    pub fn set_driver(&mut self, case: &Case, connected: bool) {
        if self.role.calls() {
            let info = DriverInfo {
                name: driver::NAME.into(),
                lists_snapshots: !case.has(Trait::BlindDriver),
                cuts_groups: true,
                creates_volumes: true,
                ..DriverInfo::default()
            };
            self.machine.set_driver(Arc::new(info), connected);
        }
    }

    pub fn watch(&mut self, kind: Kind) -> Option<&mut Watch> {
        self.watches.iter_mut().find(|watch| watch.kind == kind)
    }

    pub fn observe(&mut self, kind: Kind, event: Event) {
        match (&event, kind) {
            (Event::ListBegins, Kind::Claim) => self.claims.clear(),
            (Event::Listed(claim) | Event::Applied(claim), Kind::Claim) => {
                self.claims.insert(claim.key.clone(), claim.clone());
            }
            _ => {}
        }
        let sighting = match event {
            Event::ListBegins => Sighting::ListBegins,
            Event::Listed(object) => Sighting::Listed(object.text.clone()),
            Event::ListEnds => Sighting::ListEnds,
            Event::Applied(object) => Sighting::Applied(object.text.clone()),
            Event::Deleted(object) => Sighting::Deleted(object.text.clone()),
        };
        self.machine.observe(kind, "v1", sighting);
    }
}

impl std::fmt::Display for Process {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?} {}", self.role, self.id)
    }
}

pub fn listing(api: &Api, kind: Kind) -> VecDeque<Event> {
    let items = api.all(kind).cloned().map(Event::Listed);
    [Event::ListBegins].into_iter().chain(items).chain([Event::ListEnds]).collect()
}
