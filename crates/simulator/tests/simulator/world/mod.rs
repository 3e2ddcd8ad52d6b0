//! The processes, the API server and the drivers together. The script decides the time and the order of events.

mod containers;
mod faults;
mod jobs;
mod kubernetes;
mod process;
mod provisioner;
mod serve;
mod stages;

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use snapwarden_model::{Key, Kind, Time, time};
use snapwarden_plan::Role;

use self::containers::Containers;
pub use self::kubernetes::pod_key;
pub use self::process::{Event, Process};
pub use self::serve::{Message, Payload};
use crate::actors::PERIOD;
use crate::check::{CheckResult, History, Ledger, ensure};
use crate::model::api::{Api, Change};
use crate::model::binder::Binder;
use crate::model::driver::{Driver, Snapshot};
use crate::model::layout::{Backend, Layout};
use crate::model::object::Object;
use crate::model::volumes::Data;
use crate::script::{CallFault, Case, Move, RequestFault, Setup, pick};
use crate::trace::{Trace, note};

/// This is longer than any pause that the processes make in the middle of their work.
const QUIET_PERIOD: Duration = Duration::from_secs(35);
/// The operator learns of a change to a kind that it does not watch within this time.
const SLOWEST_POLL: Duration = Duration::from_secs(60);
/// `--settle-timeout`. With the longest pause it is shorter than [`QUIET_PERIOD`].
pub const SETTLE_TIMEOUT: Duration = Duration::from_secs(20);
const MOST_STEPS: usize = 3000;
/// Work takes time too, or a stalled watch would never recover while the processes are busy.
const STEPS_PER_SECOND: usize = 64;

/// A state that a run is meant to pass through.
pub type Milestone = fn(&World) -> bool;

/// A clone goes on by itself, so runs that begin alike can share their beginning.
#[derive(Clone)]
pub struct World<'c> {
    pub case: &'c Case,
    pub api: Api,
    pub has_secret: bool,
    pub is_quota_full: bool,
    /// The data of the snapshots from which every restore fails.
    pub unrestorable: Vec<Data>,
    /// The PVCs that a pod has mounted.
    pub mounted: BTreeSet<Key>,
    pub commands: jobs::Commands,
    pub containers: Containers,
    binder: Binder,
    pub layout: Layout,
    /// One for each site.
    pub drivers: Vec<Driver>,
    pub processes: Vec<Process>,
    pub in_flight: VecDeque<Message>,
    /// The requests and calls that their senders have given up on, and that may still take effect.
    pub late: Vec<Message>,
    pub history: History,
    pub ledger: Ledger,
    pub trace: &'c Trace,
    /// The milestones that have yet to be reached, in order.
    pub milestones: &'c [Milestone],
    pub clock: Duration,
    /// For how much of that time the drivers have been up.
    pub uptime: Duration,
    /// When a process last asked for a write, or for a call that changes something.
    last_mutation: Duration,
    /// Every change so far, from which a stale list is built.
    pub published: Vec<Change>,
    busy_steps: usize,
    request_faults: VecDeque<RequestFault>,
    call_faults: VecDeque<CallFault>,
    driver_returns: Option<Duration>,
    provisioner_returns: Duration,
    /// How many things Kubernetes' controllers have done.
    turns: usize,
    /// How many processes have started, and how many calls have been made.
    starts: usize,
    calls: u64,
}

impl<'c> World<'c> {
    pub fn new(case: &'c Case, trace: &'c Trace) -> CheckResult<World<'c>> {
        let layout = Layout::of(case);
        let mut world = World {
            case,
            api: Api::default(),
            has_secret: true,
            is_quota_full: false,
            unrestorable: Vec::new(),
            mounted: BTreeSet::new(),
            commands: jobs::Commands::default(),
            containers: Containers::default(),
            binder: Binder::default(),
            drivers: layout.backends.iter().map(|backend| Driver::new(*backend, case)).collect(),
            layout,
            processes: Vec::new(),
            in_flight: VecDeque::new(),
            late: Vec::new(),
            history: History::default(),
            ledger: Ledger::default(),
            trace,
            milestones: &[],
            clock: Duration::ZERO,
            uptime: Duration::ZERO,
            last_mutation: Duration::ZERO,
            published: Vec::new(),
            busy_steps: 0,
            request_faults: VecDeque::new(),
            call_faults: VecDeque::new(),
            driver_returns: None,
            provisioner_returns: Duration::ZERO,
            turns: 0,
            starts: 0,
            calls: 0,
        };
        world.api.now = time_of_day(world.clock);
        world.api.protects_pvcs = world.has_operator();
        world.create_fixtures()?;
        let backends = world.layout.backends.clone();
        let controller = case.has(Setup::Split).then_some((Role::Controller, backends[0]));
        let caller = if controller.is_some() { Role::Sidecar } else { Role::Standalone };
        let operator = world.has_operator().then_some((Role::Operator, backends[0]));
        let callers = backends.into_iter().map(|backend| (caller, backend));
        for (role, backend) in controller.into_iter().chain(callers).chain(operator) {
            let process = world.start(role, backend, false);
            world.processes.push(process);
        }
        world.catch_up()?;
        Ok(world)
    }

    pub fn play(&mut self, next: Move) -> CheckResult {
        match next {
            Move::Run(steps) => self.repeat(steps.into(), World::step).map(drop),
            Move::RunUntil(stage) => self.repeat(MOST_STEPS, |it| it.step_towards(stage)).map(drop),
            Move::Reconcile(steps) => self.repeat(steps.into(), World::reconcile).map(drop),
            Move::NextRun => {
                let period = PERIOD.as_secs() as i64;
                self.sleep(Duration::from_secs((period - self.api.now.as_second() % period) as u64))
            }
            Move::Sleep(hours) => self.sleep(Duration::from_secs(3600) * hours.into()),
            Move::Settle => self.settle().and_then(|()| self.check_waits()),
            Move::Serve(number) => pick(0..self.in_flight.len(), number).map_or(Ok(()), |index| self.serve(index)),
            Move::Deliver(number) => {
                pick(self.open_watches(), number).map_or(Ok(()), |(process, watch)| self.deliver(process, watch))
            }
            Move::CatchUp => self.catch_up(),
            Move::Wait => self.next_timer().map_or(Ok(()), |at| self.pass_time(at)),
            Move::User(act) => {
                note!(self, "user: {act:?}");
                self.last_mutation = self.clock;
                self.act(act)
            }
            fault => self.inject(fault),
        }
    }

    /// Runs one step without faults. Returns whether there was anything to do.
    pub fn step(&mut self) -> CheckResult<bool> {
        self.catch_up()?;
        if !self.in_flight.is_empty() {
            self.busy_steps += 1;
            if self.busy_steps.is_multiple_of(STEPS_PER_SECOND) {
                self.pass_time(self.clock + Duration::from_secs(1))?;
            }
            return self.serve(0).map(|()| true);
        }
        if self.collect_garbage()? || self.reconcile()? {
            return Ok(true);
        }
        match self.next_timer().filter(|at| *at <= self.last_mutation + QUIET_PERIOD) {
            Some(at) => self.pass_time(at).map(|()| true),
            None => Ok(false),
        }
    }

    pub fn settle(&mut self) -> CheckResult {
        self.last_mutation = self.clock;
        ensure!(self.repeat(MOST_STEPS, World::step)?, "never stuck", "there is still work after {MOST_STEPS} steps");
        Ok(())
    }

    /// Lets every poll of the operator's come round once, and settles what it finds.
    pub fn await_polls(&mut self) -> CheckResult {
        let end: Duration = self.clock + SLOWEST_POLL;
        while let Some(at) = self.next_timer().filter(|at| *at <= end) {
            self.pass_time(at)?;
            self.settle()?;
        }
        Ok(())
    }

    pub fn has_operator(&self) -> bool {
        self.case.has(Setup::Operator)
    }

    /// Lets every watch that is not stalled deliver all that it has.
    pub fn catch_up(&mut self) -> CheckResult {
        loop {
            let Some((process, watch)) = self.open_watches().next() else { return Ok(()) };
            self.deliver(process, watch)?;
        }
    }

    /// Checks what has changed in the API server, and hands it to the watches.
    pub fn publish(&mut self) -> CheckResult {
        for change in std::mem::take(&mut self.api.changes) {
            self.trace.change(self.clock, &change);
            self.check_change(&change)?;
            if self.has_operator() {
                self.check_volume_change(&change)?;
                self.check_job_change(&change)?;
                self.check_consistency(&change)?;
                self.update_ledger(&change);
                self.binder.enqueue(&change);
                self.start_pods();
            }
            let watches = self.processes.iter_mut().flat_map(|process| &mut process.watches);
            for watch in watches.filter(|watch| watch.kind == change.object.key.kind && watch.selects(&change.object)) {
                watch.events.push_back(Event::of(&change));
            }
            self.published.push(change);
        }
        self.pass_milestones();
        self.check_storage()
    }

    pub fn resync(&mut self) -> CheckResult {
        for index in 0..self.processes.len() {
            self.processes[index].machine.resync();
            self.poll(index)?;
        }
        Ok(())
    }

    /// The watches that have something to deliver, each with the index of its process.
    pub fn busy_watches(&self) -> impl Iterator<Item = (usize, Kind)> {
        self.open_watches().map(|(process, watch)| (process, self.processes[process].watches[watch].kind))
    }

    /// Whether a fault is already queued for the next request or call.
    pub fn is_fault_waiting(&self) -> bool {
        !self.request_faults.is_empty() || !self.call_faults.is_empty()
    }

    pub fn is_driver_down(&self) -> bool {
        self.driver_returns.is_some()
    }

    pub fn driver(&self, backend: Backend) -> &Driver {
        self.drivers.iter().find(|driver| driver.backend == backend).unwrap()
    }

    /// Every snapshot that any driver has cut, deleted ones too.
    pub fn stored_snapshots(&self) -> impl Iterator<Item = &Snapshot> {
        self.drivers.iter().flat_map(|driver| &driver.snapshots)
    }

    /// What the handle of `content` names on the storage, whether or not that still exists.
    pub fn stored_for(&self, content: &Object) -> Option<&Snapshot> {
        self.drivers.iter().find(|driver| driver.backend.has(content))?.holding(content.handle()?)
    }

    /// Returns whether `step` has run out of work.
    fn repeat(&mut self, times: usize, step: impl Fn(&mut Self) -> CheckResult<bool>) -> CheckResult<bool> {
        for _ in 0..times {
            if !step(self)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn sleep(&mut self, time: Duration) -> CheckResult {
        note!(self, "{time:?} pass");
        self.last_mutation = self.clock + time;
        self.pass_time(self.clock + time)
    }

    fn pass_milestones(&mut self) {
        if let Some((_, rest)) = self.milestones.split_first().filter(|(is_reached, _)| is_reached(self)) {
            note!(self, "a milestone is reached");
            self.milestones = rest;
        }
    }

    fn start(&mut self, role: Role, backend: Backend, is_reconfigured: bool) -> Process {
        self.starts += 1;
        let mut process = Process::start(self.starts, role, backend, is_reconfigured, self.case, &self.api);
        process.set_time(self.clock);
        process.set_driver(self.case, self.driver_returns.is_none());
        process
    }

    /// The indices of the watches that have something to deliver, with those of their processes.
    fn open_watches(&self) -> impl Iterator<Item = (usize, usize)> {
        self.processes.iter().enumerate().flat_map(move |(process, it)| {
            let open = it.watches.iter().map(|watch| !watch.events.is_empty() && watch.stalled_until <= self.clock);
            open.enumerate().filter_map(move |(watch, is_open)| is_open.then_some((process, watch)))
        })
    }

    fn deliver(&mut self, index: usize, watch: usize) -> CheckResult {
        let process = &mut self.processes[index];
        if let Some(Event::Applied(object) | Event::Deleted(object)) = process.watches[watch].events.front() {
            note!(self, "{process} sees {} at {}", object.key, object.meta("resourceVersion"));
        }
        process.deliver(watch);
        self.poll(index)
    }

    fn next_timer(&self) -> Option<Duration> {
        let watches = self.processes.iter().flat_map(|process| &process.watches);
        let stalls = watches.filter(|watch| !watch.events.is_empty()).map(|watch| watch.stalled_until);
        let stalls = stalls.chain(self.binder.stalled_until.values().copied()).chain([self.provisioner_returns]);
        let alarms = self.processes.iter().filter_map(|process| process.machine.next_timer());
        let alarms = alarms.chain(self.containers.next_timer());
        alarms.chain(stalls.filter(|until| *until > self.clock)).chain(self.driver_returns).min()
    }

    fn pass_time(&mut self, until: Duration) -> CheckResult {
        self.uptime += until.saturating_sub(self.clock.max(self.driver_returns.unwrap_or_default()));
        self.clock = self.clock.max(until);
        self.api.now = time_of_day(self.clock);
        self.drivers[0].finish_copies(self.clock);
        self.pass_time_in_containers()?;
        let driver_is_back = self.driver_returns.take_if(|at| *at <= until).is_some();
        for index in 0..self.processes.len() {
            self.processes[index].set_time(self.clock);
            if driver_is_back {
                self.processes[index].set_driver(self.case, true);
            }
            self.poll(index)?;
        }
        Ok(())
    }
}

fn time_of_day(clock: Duration) -> Time {
    time::from_nanos(2_000_000_000 * 1_000_000_000) + clock
}
