//! The operator, the API server and the binder together.

use std::collections::VecDeque;
use std::time::Duration;

use serde_json::{Value, json};
use snapwarden_engine::{ApiError, Effect, Request, RequestId};
use snapwarden_model::{Key, Kind};
use snapwarden_plan::{Action, Role};

use super::check::History;
use super::script::{Move, Stage};
use crate::check::{API_ERROR_TEXT, CheckResult, ensure};
use crate::model::api::{Api, Reply, Response};
use crate::model::binder::Binder;
use crate::model::layout::{Layout, NAMESPACE};
use crate::script::{Case, RequestFault, Setup, pick};
use crate::trace::{self, Trace, note};
use crate::world::{Event, Payload, Process, as_reply, time_of_day};

const STALL: Duration = Duration::from_secs(5);
/// This is longer than any pause that the operator makes.
const QUIET_PERIOD: Duration = Duration::from_secs(35);
const MOST_STEPS: usize = 3000;
const STEPS_PER_SECOND: usize = 64;
pub const PVC_PROTECTION: &str = "kubernetes.io/pvc-protection";

pub struct World<'t> {
    pub api: Api,
    pub binder: Binder,
    pub operator: Process,
    pub history: History,
    pub trace: &'t mut Trace,
    pub clock: Duration,
    pub is_quota_full: bool,
    /// The names of the snapshots that cannot be restored.
    pub lost_snapshots: Vec<&'static str>,
    in_flight: VecDeque<(RequestId, InFlight)>,
    late: Vec<Request>,
    faults: VecDeque<RequestFault>,
    last_change: Duration,
    steps: usize,
}

enum InFlight {
    Request(Request),
    Reply(Result<String, ApiError>),
}

impl<'t> World<'t> {
    pub fn new(trace: &'t mut Trace) -> CheckResult<World<'t>> {
        let mut api = Api::default();
        api.now = time_of_day(Duration::ZERO);
        let mut world = World {
            operator: start_operator(&api, Duration::ZERO),
            api,
            binder: Binder::default(),
            history: History::default(),
            trace,
            clock: Duration::ZERO,
            is_quota_full: false,
            lost_snapshots: Vec::new(),
            in_flight: VecDeque::new(),
            late: Vec::new(),
            faults: VecDeque::new(),
            last_change: Duration::ZERO,
            steps: 0,
        };
        world.create_fixtures()?;
        world.settle()?;
        world.trace.0.iter_mut().for_each(Vec::clear);
        Ok(world)
    }

    pub fn play(&mut self, next: Move) -> CheckResult {
        if !matches!(next, Move::Run(_)) {
            note!(self, "{next:?}");
            self.last_change = self.clock;
        }
        match next {
            Move::Run(steps) => self.repeat(steps.into(), World::step).map(drop)?,
            Move::RunUntil(stage) => self.repeat(MOST_STEPS, |it| Ok(!it.is_at(stage) && it.step()?)).map(drop)?,
            Move::Reconcile(writes) => self.repeat(writes.into(), World::reconcile).map(drop)?,
            Move::Serve(number) => pick(0..self.in_flight.len(), number).map_or(Ok(()), |index| self.serve(index))?,
            Move::Wait => self.next_timer().map_or(Ok(()), |at| self.pass_time(at))?,
            Move::User(act) => self.act(act)?,
            Move::FailRequest(fault) => self.faults.push_back(fault),
            Move::ApplyLate(number) => {
                if let Some(request) = pick(0..self.late.len(), number).map(|index| self.late.remove(index)) {
                    note!(self, "late: {}", trace::payload(&Payload::Request(request.clone())));
                    self.execute(request).map(drop)?;
                }
            }
            Move::Crash => {
                self.late.extend(self.in_flight.drain(..).filter_map(|(_, message)| match message {
                    InFlight::Request(write @ Request::Write { .. }) => Some(write),
                    _ => None,
                }));
                self.operator = start_operator(&self.api, self.clock);
            }
            Move::Stall(kind) => self.operator.watch(kind).unwrap().stalled_until = self.clock + STALL,
            Move::StallBinder(kind) => drop(self.binder.stalled_until.insert(kind, self.clock + STALL)),
            Move::Relist(kind) => self.operator.watch(kind).unwrap().list(&self.api),
        }
        Ok(())
    }

    /// Late requests take effect when all else is done, which is the worst time.
    pub fn stop_faults(&mut self) -> CheckResult {
        note!(self, "faults stop");
        self.faults.clear();
        self.is_quota_full = false;
        self.settle()?;
        while !self.late.is_empty() {
            self.play(Move::ApplyLate(0))?;
        }
        self.settle()
    }

    pub fn settle(&mut self) -> CheckResult {
        self.last_change = self.clock;
        ensure!(self.repeat(MOST_STEPS, World::step)?, "never stuck", "there is still work after {MOST_STEPS} steps");
        Ok(())
    }

    /// Stores a write of anyone's, after the API server's defaulting and admission.
    pub fn store(&mut self, mut request: Request) -> CheckResult<Response> {
        if let Request::Write { key, action: Action::Create, body } = &mut request {
            let mut defaulted = json!({});
            json_patch::merge(&mut defaulted, body);
            if key.kind == Kind::Pvc {
                defaulted["metadata"]["finalizers"] = json!([PVC_PROTECTION]);
            }
            *body = defaulted;
        }
        let response = self.api.serve(request);
        for change in std::mem::take(&mut self.api.changes) {
            self.last_change = self.clock;
            self.trace.change(self.clock, &change);
            self.check_change(&change)?;
            self.binder.enqueue(&change);
            if let Some(watch) = self.operator.watch(change.object.key.kind) {
                watch.events.push_back(if change.is_deletion { Event::Deleted } else { Event::Applied }(change.object));
            }
        }
        self.start_pods();
        Ok(response)
    }

    fn is_at(&self, stage: Stage) -> bool {
        let data = Key::pvc(NAMESPACE, "data");
        match (stage, self.in_flight.front()) {
            (Stage::Gap, _) => self.api.get(&data).is_none(),
            (Stage::Reservation, Some((_, InFlight::Request(Request::Write { body, .. })))) => {
                body["spec"]["claimRef"]["name"] == *data.name
            }
            (Stage::Deletion, Some((_, InFlight::Request(Request::Write { key, action, .. })))) => {
                *key == data && *action == Action::Delete
            }
            _ => false,
        }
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

    /// Returns whether there was anything to do.
    fn step(&mut self) -> CheckResult<bool> {
        for index in 0..self.operator.watches.len() {
            let watch = &mut self.operator.watches[index];
            let (kind, due) = (watch.kind, if watch.stalled_until <= self.clock { watch.events.len() } else { 0 });
            for event in Vec::from_iter(watch.events.drain(..due)) {
                self.operator.observe(kind, event);
                self.poll()?;
            }
        }
        if !self.in_flight.is_empty() {
            self.steps += 1;
            if self.steps.is_multiple_of(STEPS_PER_SECOND) {
                self.pass_time(self.clock + Duration::from_secs(1))?;
            }
            return self.serve(0).map(|()| true);
        }
        if self.reconcile()? {
            return Ok(true);
        }
        let next = self.next_timer().filter(|at| *at <= self.last_change + QUIET_PERIOD);
        next.map_or(Ok(false), |at| self.pass_time(at).map(|()| true))
    }

    fn poll(&mut self) -> CheckResult {
        loop {
            for effect in self.operator.machine.poll() {
                if let Effect::Request(id, request) = effect {
                    self.check_request(&request)?;
                    self.in_flight.push_back((id, InFlight::Request(request)));
                }
            }
            if !self.operator.machine.has_work() {
                return Ok(());
            }
        }
    }

    fn serve(&mut self, index: usize) -> CheckResult {
        let unavailable = Err(ApiError::Unavailable(API_ERROR_TEXT.into()));
        let (id, message) = self.in_flight.remove(index).unwrap();
        let reply = match message {
            InFlight::Reply(reply) => reply,
            InFlight::Request(request) => {
                note!(self, "operator: {}", trace::payload(&Payload::Request(request.clone())));
                match self.faults.pop_front() {
                    None => self.execute(request)?,
                    Some(RequestFault::Request) => unavailable,
                    Some(RequestFault::Reply) => self.execute(request).map(|_| unavailable)?,
                    Some(RequestFault::LateRequest) => {
                        self.late.push(request);
                        unavailable
                    }
                    Some(RequestFault::SlowReply) => {
                        let reply = self.execute(request)?;
                        self.in_flight.push_back((id, InFlight::Reply(reply)));
                        return Ok(());
                    }
                }
            }
        };
        if let Err(error) = &reply {
            note!(self, "  fails: {error}");
        }
        self.operator.machine.replied(id, reply.as_deref().map_err(ApiError::clone));
        self.poll()
    }

    /// Carries out a request of the operator's.
    fn execute(&mut self, request: Request) -> CheckResult<Result<String, ApiError>> {
        let response = match &request {
            Request::List(selection) => {
                let listed = self.api.all(selection.kind).filter(|it| it.key.namespace == selection.namespace);
                let items: Vec<&Value> = listed.map(|it| &it.value).collect();
                Ok(Reply::List(json!({"items": items}).to_string().into()))
            }
            Request::Write { action: Action::Create, .. } if self.is_quota_full => {
                return Ok(Err(ApiError::Refused("exceeded quota".into())));
            }
            Request::Get(key) | Request::Write { key, .. } => {
                let before = self.api.get(key).cloned();
                let response = self.store(request.clone())?;
                self.check_our_write(&request, before.as_deref(), &response)?;
                response
            }
        };
        Ok(as_reply(&response).map(str::to_owned))
    }

    fn next_timer(&self) -> Option<Duration> {
        let watches = self.operator.watches.iter().map(|watch| watch.stalled_until);
        let stalls = watches.chain(self.binder.stalled_until.values().copied()).filter(|until| *until > self.clock);
        stalls.chain(self.operator.machine.next_timer()).min()
    }

    fn pass_time(&mut self, until: Duration) -> CheckResult {
        self.clock = self.clock.max(until);
        self.api.now = time_of_day(self.clock);
        self.operator.machine.set_time(self.clock, self.api.now);
        self.poll()
    }
}

fn start_operator(api: &Api, clock: Duration) -> Process {
    let case = Case { setup: vec![Setup::Groups], moves: Vec::new() };
    let mut operator = Process::start(0, Role::Operator, Layout::of(&case).backends[0], false, &case, api);
    operator.machine.set_time(clock, time_of_day(clock));
    operator
}
