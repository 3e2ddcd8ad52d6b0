//! Crashes, second replicas, broken watches, and requests and calls that take effect late.

use std::time::Duration;

use snapwarden_engine::Request;
use snapwarden_model::Kind;
use snapwarden_plan::Role;

use super::{Message, Payload, Process, World};
use crate::check::CheckResult;
use crate::model::driver::broken_connection;
use crate::script::{Move, OPERATOR, Setup, pick};
use crate::trace::{self, note};

const STALL: Duration = Duration::from_secs(5);
const PROVISIONER_STALL: Duration = Duration::from_secs(6 * 60);
const DRIVER_RESTART: Duration = Duration::from_secs(2);
const DRIVER_OUTAGE: Duration = Duration::from_secs(25);

impl World<'_> {
    pub(super) fn inject(&mut self, fault: Move) -> CheckResult {
        note!(self, "fault: {fault:?}");
        self.last_mutation = self.clock;
        let count = self.processes.len();
        let operator = self.processes.iter().position(|process| process.role == Role::Operator);
        let index = |number: u8| operator.filter(|_| number == OPERATOR).unwrap_or(usize::from(number) % count);
        match fault {
            Move::FailRequest(fault) => self.request_faults.push_back(fault),
            Move::FailCall(fault) => self.call_faults.push_back(fault),
            Move::ApplyLate(number) => {
                return pick(0..self.late.len(), number).map_or(Ok(()), |late| self.apply_late(late));
            }
            Move::Crash(number)
            | Move::Reconfigure(number)
            | Move::TakeOver(number, ..)
            | Move::ListSlowly(number, ..) => {
                let ready = self.api.contents().filter(|content| content.is_ready());
                self.history.ready_at_crash.extend(ready.map(|content| content.uid().to_owned()));
                self.history.had_crash |= !matches!(fault, Move::TakeOver(..));
                self.restart(index(number), matches!(fault, Move::Reconfigure(_)));
                if let Move::TakeOver(_, kind, missed) = fault {
                    let changes = self.published.iter().filter(|change| change.object.key.kind == kind);
                    self.processes[index(number)].take_over(kind, changes.collect(), missed.into(), self.clock + STALL);
                    return self.poll(index(number));
                }
                if let Move::ListSlowly(_, shown, history) = fault {
                    let process = &mut self.processes[index(number)];
                    process.list_slowly(&self.published, shown.into(), history.into(), self.clock + STALL);
                }
            }
            Move::ToggleReplica(number) => self.toggle_replica(index(number)),
            Move::Stall(number, kind) => {
                if let Some(watch) = self.processes[index(number)].watch(kind) {
                    watch.stalled_until = self.clock + STALL;
                }
            }
            Move::Relist(number, kind) => {
                self.history.had_relist = true;
                if let Some(watch) = self.processes[index(number)].watch(kind) {
                    watch.list(&self.api);
                }
            }
            Move::StallBinder(kind) => drop(self.binder.stalled_until.insert(kind, self.clock + STALL)),
            Move::StallProvisioner => self.provisioner_returns = self.clock + PROVISIONER_STALL,
            Move::RestartDriver => return self.stop_driver(DRIVER_RESTART),
            Move::StopDriver => return self.stop_driver(DRIVER_OUTAGE),
            other => unreachable!("{other:?} is no fault"),
        }
        Ok(())
    }

    /// Stops all faults. Late requests and calls take effect when all else is done, which is the worst time.
    pub fn stop_faults(&mut self) -> CheckResult {
        note!(self, "faults stop");
        self.request_faults.clear();
        self.call_faults.clear();
        self.commands.hang = false;
        (self.is_quota_full, self.provisioner_returns) = (false, Duration::ZERO);
        let pods: Vec<_> = self.api.all(Kind::Pod).filter(|pod| !pod.is_of_a_job()).cloned().collect();
        pods.iter().try_for_each(|pod| self.delete(&pod.key))?;
        self.layout
            .backends
            .clone()
            .iter()
            .filter_map(|backend| backend.node)
            .for_each(|node| self.add_missing_node(node));
        self.publish()?;
        self.settle()?;
        while !self.late.is_empty() {
            self.apply_late(0)?;
        }
        self.settle()
    }

    pub fn restart(&mut self, index: usize, reconfigure: bool) {
        self.disconnect(index);
        let old = &self.processes[index];
        self.processes[index] = self.start(old.role, old.backend, old.is_reconfigured != reconfigure);
    }

    pub(super) fn has_second_replica(&self) -> bool {
        let count = self.processes.iter().filter(|process| process.role != Role::Operator).count();
        count > self.layout.backends.len() + usize::from(self.case.has(Setup::Split))
    }

    fn toggle_replica(&mut self, index: usize) {
        let Process { role, backend, is_reconfigured, .. } = self.processes[index];
        if self.processes.iter().filter(|process| process.role == role && process.backend == backend).count() > 1 {
            self.disconnect(index);
            self.processes.remove(index);
        } else {
            let replica = self.start(role, backend, is_reconfigured);
            self.processes.push(replica);
            self.history.had_concurrent_writers |= role.is_controller();
        }
    }

    fn disconnect(&mut self, index: usize) {
        let id = self.processes[index].id;
        self.late
            .extend(self.in_flight.iter().filter(|message| message.sender == id && message.can_apply_late()).cloned());
        self.in_flight.retain(|message| message.sender != id);
    }

    fn stop_driver(&mut self, absence: Duration) -> CheckResult {
        for message in &mut self.in_flight {
            if let Payload::Call(_, call) = message.payload.clone() {
                self.late.push(message.clone());
                message.payload = Payload::CallResult(call, broken_connection());
            }
        }
        self.driver_returns = Some(self.clock + absence);
        for index in 0..self.processes.len() {
            self.processes[index].set_driver(self.case, false);
            self.poll(index)?;
        }
        Ok(())
    }

    fn apply_late(&mut self, late: usize) -> CheckResult {
        let Message { backend, operator, payload, .. } = self.late.remove(late);
        note!(self, "late: {}", trace::payload(&payload));
        match payload {
            Payload::Request(request) => {
                self.history.had_concurrent_writers |= matches!(&request, Request::Write { .. });
                self.execute_request(request, operator.as_ref()).map(drop)
            }
            Payload::Call(number, call) => self.execute_call(backend, number, &call, None).map(drop),
            Payload::Exec(exec) => self.execute_late_exec(&exec),
            Payload::Reply(..) | Payload::Secret | Payload::CallResult(..) | Payload::ExecResult(_) => Ok(()),
        }
    }
}

impl Message {
    fn can_apply_late(&self) -> bool {
        matches!(self.payload, Payload::Request(Request::Write { .. }) | Payload::Call(..) | Payload::Exec(_))
    }
}
