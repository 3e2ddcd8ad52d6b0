//! The processes, the API server and the driver together, with time and order in the script's hands.

mod faults;
mod process;
mod serve;

use std::collections::VecDeque;
use std::time::Duration;

use snapwarden::api::{Kind, Time};
use snapwarden::plan::Role;

use self::process::Event;
pub use self::process::Process;
pub use self::serve::{Flight, Load};
use crate::check::{Ledger, Verdict, ensure};
use crate::model::api::Api;
use crate::model::driver::{Driver, Snapshot};
use crate::model::layout::{Layout, Site};
use crate::model::object::Object;
use crate::script::{Case, Loss, Mishap, Move, Trait, pick};
use crate::trace::{Trace, note};

/// Longer than any pause that the processes make, so a cluster that has been still for this long stays so.
const STILLNESS: Duration = Duration::from_secs(35);
/// `--settle-timeout`. With the longest pause it is shorter than [`STILLNESS`].
pub const SETTLE_TIMEOUT: Duration = Duration::from_secs(20);
const MOST_STEPS: usize = 2000;
/// Work takes time too, or a stalled watch would never recover while the processes are busy.
const STEPS_PER_SECOND: usize = 64;

/// A state that a run is meant to pass through.
pub type Milestone = fn(&World) -> bool;

pub struct World<'c> {
    pub case: &'c Case,
    pub api: Api,
    pub has_secret: bool,
    pub layout: Layout,
    /// One for each site.
    pub drivers: Vec<Driver>,
    pub processes: Vec<Process>,
    pub flights: VecDeque<Flight>,
    /// What its sender has given up on, and may yet land.
    pub late: Vec<Flight>,
    pub ledger: Ledger,
    pub trace: &'c mut Trace,
    /// Those that have yet to be reached, in order.
    pub milestones: &'c [Milestone],
    pub clock: Duration,
    /// For how much of that time the drivers have been up.
    pub uptime: Duration,
    /// When a process last asked for a write, or for a call that changes something.
    last_deed: Duration,
    busy_steps: usize,
    losses: VecDeque<Loss>,
    mishaps: VecDeque<Mishap>,
    driver_returns: Option<Duration>,
    /// How many processes have started, and how many calls have been made.
    starts: usize,
    calls: u64,
}

impl<'c> World<'c> {
    pub fn new(case: &'c Case, trace: &'c mut Trace) -> Verdict<World<'c>> {
        let layout = Layout::of(case);
        let mut world = World {
            case,
            api: Api::default(),
            has_secret: true,
            drivers: layout.sites.iter().map(|site| Driver::new(*site, case)).collect(),
            layout,
            processes: Vec::new(),
            flights: VecDeque::new(),
            late: Vec::new(),
            ledger: Ledger::default(),
            trace,
            milestones: &[],
            clock: Duration::ZERO,
            uptime: Duration::ZERO,
            last_deed: Duration::ZERO,
            busy_steps: 0,
            losses: VecDeque::new(),
            mishaps: VecDeque::new(),
            driver_returns: None,
            starts: 0,
            calls: 0,
        };
        world.api.now = time_of_day(world.clock);
        world.furnish();
        let sites = world.layout.sites.clone();
        let controller = case.has(Trait::Split).then_some((Role::Controller, sites[0]));
        let caller = if controller.is_some() { Role::Sidecar } else { Role::Standalone };
        for (role, site) in controller.into_iter().chain(sites.into_iter().map(|site| (caller, site))) {
            let process = world.start(role, site, false);
            world.processes.push(process);
        }
        world.catch_up()?;
        Ok(world)
    }

    pub fn play(&mut self, next: Move) -> Verdict {
        match next {
            Move::Run(steps) => {
                for _ in 0..steps {
                    if !self.step()? {
                        break;
                    }
                }
                Ok(())
            }
            Move::Settle => self.settle().and_then(|()| self.check_waits()),
            Move::Serve(number) => pick(0..self.flights.len(), number).map_or(Ok(()), |place| self.serve(place)),
            Move::Show(number) => {
                pick(self.open_watches(), number).map_or(Ok(()), |(process, watch)| self.show(process, watch))
            }
            Move::CatchUp => self.catch_up(),
            Move::Wait => self.next_timer().map_or(Ok(()), |at| self.pass_time(at)),
            Move::User(act) => {
                note!(self, "user: {act:?}");
                self.last_deed = self.clock;
                self.act(act)
            }
            fault => self.inflict(fault),
        }
    }

    /// One step in good order. Says whether there was anything to do.
    pub fn step(&mut self) -> Verdict<bool> {
        self.catch_up()?;
        if !self.flights.is_empty() {
            self.busy_steps += 1;
            if self.busy_steps.is_multiple_of(STEPS_PER_SECOND) {
                self.pass_time(self.clock + Duration::from_secs(1))?;
            }
            return self.serve(0).map(|()| true);
        }
        if self.collect_garbage()? {
            return Ok(true);
        }
        match self.next_timer().filter(|at| *at <= self.last_deed + STILLNESS) {
            Some(at) => self.pass_time(at).map(|()| true),
            None => Ok(false),
        }
    }

    pub fn settle(&mut self) -> Verdict {
        self.last_deed = self.clock;
        for _ in 0..MOST_STEPS {
            if !self.step()? {
                return Ok(());
            }
        }
        ensure!(false, "never stuck", "there is still work after {MOST_STEPS} steps");
        Ok(())
    }

    /// Lets every watch that is not stalled deliver all that it has.
    pub fn catch_up(&mut self) -> Verdict {
        loop {
            let Some((process, watch)) = self.open_watches().next() else { return Ok(()) };
            self.show(process, watch)?;
        }
    }

    /// Checks what has changed in the API server, and hands it to the watches.
    pub fn publish(&mut self) -> Verdict {
        for change in std::mem::take(&mut self.api.changes) {
            self.trace.change(self.clock, &change);
            self.check_change(&change)?;
            let watches = self.processes.iter_mut().filter_map(|process| process.watch(change.object.key.kind));
            for watch in watches.filter(|watch| watch.selects(&change.object)) {
                let event = if change.is_deletion { Event::Deleted } else { Event::Applied };
                watch.events.push_back(event(change.object.clone()));
            }
        }
        self.pass_milestones();
        self.check_storage()
    }

    pub fn resync(&mut self) -> Verdict {
        for place in 0..self.processes.len() {
            self.processes[place].machine.resync();
            self.poll(place)?;
        }
        Ok(())
    }

    /// The watches that have something to deliver, each with the place of its process.
    pub fn busy_watches(&self) -> impl Iterator<Item = (usize, Kind)> {
        self.open_watches().map(|(process, watch)| (process, self.processes[process].watches[watch].kind))
    }

    /// Whether the fate of the next request or call is sealed already.
    pub fn is_fault_waiting(&self) -> bool {
        !self.losses.is_empty() || !self.mishaps.is_empty()
    }

    pub fn is_driver_away(&self) -> bool {
        self.driver_returns.is_some()
    }

    pub fn driver(&self, site: Site) -> &Driver {
        self.drivers.iter().find(|driver| driver.site == site).unwrap()
    }

    /// Every snapshot that any driver has cut, deleted ones too.
    pub fn cuts(&self) -> impl Iterator<Item = &Snapshot> {
        self.drivers.iter().flat_map(|driver| &driver.snapshots)
    }

    /// What the handle of `content` names on the storage, whether or not that still exists.
    pub fn cut_of(&self, content: &Object) -> Option<&Snapshot> {
        self.drivers.iter().find(|driver| driver.site.has(content))?.holding(content.handle()?)
    }

    fn pass_milestones(&mut self) {
        if let Some((_, rest)) = self.milestones.split_first().filter(|(is_reached, _)| is_reached(self)) {
            note!(self, "a milestone is reached");
            self.milestones = rest;
        }
    }

    fn start(&mut self, role: Role, site: Site, is_reconfigured: bool) -> Process {
        self.starts += 1;
        let mut process = Process::start(self.starts, role, site, is_reconfigured, self.case, &self.api);
        process.machine.set_time(self.clock, time_of_day(self.clock));
        process.set_driver(self.case, self.driver_returns.is_none());
        process
    }

    /// The places of the watches that have something to deliver.
    fn open_watches(&self) -> impl Iterator<Item = (usize, usize)> {
        self.processes.iter().enumerate().flat_map(move |(process, it)| {
            let open = it.watches.iter().map(|watch| !watch.events.is_empty() && watch.stalled_until <= self.clock);
            open.enumerate().filter_map(move |(watch, is_open)| is_open.then_some((process, watch)))
        })
    }

    fn show(&mut self, place: usize, watch: usize) -> Verdict {
        let process = &mut self.processes[place];
        let watch = &mut process.watches[watch];
        let (kind, event) = (watch.kind, watch.events.pop_front().unwrap());
        if let Event::Applied(object) | Event::Deleted(object) = &event {
            note!(self, "{process} sees {} at {}", object.key, object.meta("resourceVersion"));
        }
        process.observe(kind, event);
        self.poll(place)
    }

    fn next_timer(&self) -> Option<Duration> {
        let watches = self.processes.iter().flat_map(|process| &process.watches);
        let stalls = watches.filter(|watch| !watch.events.is_empty()).map(|watch| watch.stalled_until);
        let alarms = self.processes.iter().filter_map(|process| process.machine.next_timer());
        alarms.chain(stalls.filter(|until| *until > self.clock)).chain(self.driver_returns).min()
    }

    fn pass_time(&mut self, until: Duration) -> Verdict {
        self.uptime += until.saturating_sub(self.clock.max(self.driver_returns.unwrap_or_default()));
        self.clock = self.clock.max(until);
        self.api.now = time_of_day(self.clock);
        let driver_is_back = self.driver_returns.take_if(|at| *at <= until).is_some();
        for place in 0..self.processes.len() {
            self.processes[place].machine.set_time(self.clock, time_of_day(self.clock));
            if driver_is_back {
                self.processes[place].set_driver(self.case, true);
            }
            self.poll(place)?;
        }
        Ok(())
    }
}

fn time_of_day(clock: Duration) -> Time {
    Time::from_timestamp_nanos(2_000_000_000 * 1_000_000_000) + clock
}
