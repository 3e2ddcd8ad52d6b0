//! One running snapwarden: the real machine, and the watches that feed it.

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use prometheus_client::registry::Registry;
use snapwarden_cache::WatchEvent;
use snapwarden_engine::{Config, Machine, Metrics};
use snapwarden_model::call::DriverInfo;
use snapwarden_model::{Key, Kind};
use snapwarden_plan::{Drills, Placement, Role, Watches, listing};

use super::{SETTLE_TIMEOUT, time_of_day};
use crate::model::api::{Api, Change};
use crate::model::layout::Backend;
use crate::model::object::{Object, text};
use crate::model::rbac;
use crate::script::{Case, Setup};

thread_local! {
    static METRICS: Metrics = Metrics::register(&mut Registry::default(), Role::Standalone);
}

#[derive(Clone)]
pub struct Process {
    /// Unique among all processes of the run.
    pub id: usize,
    pub role: Role,
    /// The driver that it calls. A controller has the first.
    pub backend: Backend,
    pub is_reconfigured: bool,
    pub offers_drills: bool,
    pub machine: Machine,
    pub watches: Vec<Watch>,
    /// The PVCs, contents and rollbacks as its watches have shown them.
    pub seen: BTreeMap<Key, Rc<Object>>,
    /// The contents as the replies to its requests have shown them, since its last call for each.
    pub confirmed: BTreeMap<Key, Rc<Object>>,
    /// The API server's version when it last had no request in flight.
    pub idle_at: u64,
    pub is_idle: bool,
}

#[derive(Clone)]
pub struct Watch {
    pub kind: Kind,
    /// In per-node mode, it selects only the contents or the Node of this site.
    only: Option<Backend>,
    pub events: VecDeque<Event>,
    pub stalled_until: Duration,
    /// Whether it is a second watch of its kind, which ends with the first one's list.
    is_beside_list: bool,
}

#[derive(Clone)]
pub enum Event {
    ListBegins,
    Listed(Rc<Object>),
    ListEnds(u64),
    CaughtUp,
    Applied(Rc<Object>),
    Deleted(Rc<Object>),
}

impl Process {
    pub fn start(id: usize, role: Role, backend: Backend, is_reconfigured: bool, case: &Case, api: &Api) -> Process {
        let mut config =
            Config { groups: case.has(Setup::Groups), retry_max: Duration::from_secs(8), ..Config::new(role) };
        if case.has(Setup::FewWorkers) {
            (config.max_calls, config.max_requests) = (1, 2);
        }
        let settings = &mut config.settings;
        settings.placement = match backend.node {
            None => Placement::Anywhere,
            Some(node) if role.is_sidecar() => Placement::Node(node.into()),
            Some(_) => Placement::Distributed,
        };
        settings.settle_timeout = Some(SETTLE_TIMEOUT);
        settings.max_create_attempts = case.has(Setup::OneCreateAttempt).then_some(1);
        settings.drills =
            (role == Role::Standalone && case.has(Setup::Drills) != is_reconfigured).then(Drills::default);
        if is_reconfigured {
            (settings.snapshot_naming.prefix, settings.group_naming.prefix) = ("other".into(), "other".into());
            settings.extra_metadata = true;
        }

        let mut kinds: Vec<Kind> = Watches::of(settings, config.groups).all().map(|it| it.kind).collect();
        // Scripts pick a watch by its number.
        kinds.sort_by_key(|kind| (kind.family().is_none(), kind.family(), *kind));
        // The right to watch Nodes comes with the manifests for per-node mode.
        assert!(
            kinds.iter().all(|kind| *kind == Kind::Node || rbac::allows(role, "watch", kind.plural())),
            "{role:?} may not watch {kinds:?}"
        );
        let watch = |&kind: &Kind| {
            let is_narrowed = match kind {
                Kind::Content(_) => role == Role::Sidecar,
                Kind::Node => role == Role::Standalone,
                _ => false,
            };
            let only = is_narrowed.then_some(backend);
            let (events, stalled_until) = (VecDeque::new(), Duration::ZERO);
            let mut watch = Watch { kind, only, events, stalled_until, is_beside_list: false };
            watch.list(api);
            watch
        };
        Process {
            id,
            role,
            backend,
            is_reconfigured,
            offers_drills: config.settings.drills.is_some(),
            watches: kinds.iter().map(watch).collect(),
            machine: Machine::new(config, kinds, METRICS.with(Metrics::clone)),
            seen: BTreeMap::new(),
            confirmed: BTreeMap::new(),
            idle_at: api.version(),
            is_idle: true,
        }
    }

    pub fn set_time(&mut self, clock: Duration) {
        self.machine.set_time(clock, time_of_day(clock));
        self.machine.set_api_server_time(Some(time_of_day(clock)));
    }

    pub fn set_driver(&mut self, case: &Case, connected: bool) {
        if self.role.is_sidecar() {
            let info = DriverInfo {
                name: self.backend.driver.into(),
                lists_snapshots: !case.has(Setup::NoListSnapshots),
                supports_groups: true,
                creates_volumes: true,
                ..DriverInfo::default()
            };
            self.machine.set_driver(Arc::new(info), connected);
        }
    }

    pub fn watch(&mut self, kind: Kind) -> Option<&mut Watch> {
        self.watches.iter_mut().find(|watch| watch.kind == kind)
    }

    /// Fills the cache of a new process as a standby does, and takes over. `changes` are all that `kind` has had, and the
    /// last `missed` of them arrive only at `stalled_until`.
    pub fn take_over(&mut self, kind: Kind, changes: Vec<&Change>, missed: usize, stalled_until: Duration) {
        for index in 0..self.watches.len() {
            let watch = &mut self.watches[index];
            let mut list = std::mem::take(&mut watch.events);
            if watch.kind == kind {
                (list, watch.events) = watch.stale_list(&changes, missed);
                watch.stalled_until = stalled_until;
            }
            let kind = watch.kind;
            for event in list {
                let watch_event = self.receive(kind, event, false);
                self.machine.observe_as_standby(kind, "v1", watch_event);
            }
        }
        self.machine.take_over();
    }

    /// Stalls the long lists of a new process after `shown` objects, and starts a watch beside each that is `history`
    /// changes behind. An odd `shown` makes the lists stale, and an odd `history` has the watches say too soon that they
    /// have caught up.
    pub fn list_slowly(&mut self, published: &[Change], shown: usize, history: usize, stalled_until: Duration) {
        for index in 0..self.watches.len() {
            let watch = &mut self.watches[index];
            let kind = watch.kind;
            if !listing::is_watched_early(self.role, kind) {
                continue;
            }
            let changes: Vec<&Change> = published.iter().filter(|change| change.object.key.kind == kind).collect();
            let (_, mut recent) = watch.stale_list(&changes, history);
            recent.insert(recent.len() / (1 + history % 2), Event::CaughtUp);
            let beside = Watch { events: recent, is_beside_list: true, ..watch.clone() };
            let (mut list, missed) = watch.stale_list(&changes, shown % 2 * 3);
            watch.events = list.split_off((1 + shown).min(list.len() - 1));
            watch.events.extend(missed);
            watch.stalled_until = stalled_until;
            list.into_iter().for_each(|event| self.observe(kind, event, false));
            self.watches.push(beside);
        }
    }

    /// Delivers the next event of the watch with this index.
    pub fn deliver(&mut self, index: usize) {
        let watch = &mut self.watches[index];
        let (kind, event, is_beside_list) = (watch.kind, watch.events.pop_front().unwrap(), watch.is_beside_list);
        if matches!(event, Event::ListBegins | Event::ListEnds(_)) {
            self.watches.retain(|watch| watch.kind != kind || !watch.is_beside_list);
        }
        self.observe(kind, event, is_beside_list);
    }

    fn observe(&mut self, kind: Kind, event: Event, is_beside_list: bool) {
        let watch_event = self.receive(kind, event, is_beside_list);
        self.machine.observe(kind, "v1", watch_event);
    }

    fn receive(&mut self, kind: Kind, event: Event, is_beside_list: bool) -> WatchEvent {
        match (&event, kind) {
            (Event::ListBegins, _) => self.seen.retain(|key, _| key.kind != kind),
            (Event::Listed(object) | Event::Applied(object), Kind::Pvc | Kind::Content(_) | Kind::Rollback) => {
                self.seen.insert(object.key.clone(), object.clone());
            }
            _ => {}
        }
        match event {
            Event::ListBegins => WatchEvent::ListBegins,
            Event::Listed(object) => WatchEvent::Listed(object.text.clone()),
            Event::ListEnds(version) => WatchEvent::ListEnds(version),
            Event::CaughtUp => WatchEvent::CaughtUpWhileListing,
            Event::Applied(object) if is_beside_list => WatchEvent::AppliedWhileListing(object.text.clone()),
            Event::Deleted(object) if is_beside_list => WatchEvent::DeletedWhileListing(object.text.clone()),
            Event::Applied(object) => WatchEvent::Applied(object.text.clone()),
            Event::Deleted(object) => WatchEvent::Deleted(object.text.clone()),
        }
    }
}

impl Event {
    pub fn of(change: &Change) -> Event {
        let event = if change.is_deletion { Event::Deleted } else { Event::Applied };
        event(change.object.clone())
    }
}

impl std::fmt::Display for Process {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?} {}", self.role, self.id)
    }
}

impl Watch {
    pub fn selects(&self, object: &Object) -> bool {
        self.only.is_none_or(|backend| match self.kind {
            Kind::Node => backend.node == Some(&object.key.name),
            _ => backend.is_node_of(object),
        })
    }

    /// Drops what it has not delivered, and starts again with a list.
    pub fn list(&mut self, api: &Api) {
        self.events = self.list_of(api.all(self.kind), api.version());
    }

    /// A list that lacks the last `missed` of `changes`, which are all that its kind has had, and those changes.
    fn stale_list(&self, changes: &[&Change], missed: usize) -> (VecDeque<Event>, VecDeque<Event>) {
        let (listed, missed) = changes.split_at(changes.len().saturating_sub(missed));
        let version = listed.last().map_or(0, |it| text(it.object.meta("resourceVersion")).parse().unwrap());
        let latest: BTreeMap<_, _> = listed.iter().map(|change| (&change.object.key, change)).collect();
        let objects = latest.values().filter(|change| !change.is_deletion).map(|change| &change.object);
        let missed = missed.iter().filter(|it| self.selects(&it.object)).map(|it| Event::of(it));
        (self.list_of(objects, version), missed.collect())
    }

    fn list_of<'a>(&self, objects: impl Iterator<Item = &'a Rc<Object>>, version: u64) -> VecDeque<Event> {
        let items = objects.filter(|object| self.selects(object)).cloned().map(Event::Listed);
        [Event::ListBegins].into_iter().chain(items).chain([Event::ListEnds(version)]).collect()
    }
}
