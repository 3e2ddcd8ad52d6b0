//! Crashes, second replicas, broken watches, and what lands after everyone has given up on it.

use std::time::Duration;

use snapwarden::engine::Request;

use super::{Flight, Load, Process, World};
use crate::check::Verdict;
use crate::model::driver::broken_connection;
use crate::script::{Move, Trait, pick};
use crate::trace::{self, note};

const STALL: Duration = Duration::from_secs(5);
const DRIVER_RESTART: Duration = Duration::from_secs(2);
const DRIVER_OUTAGE: Duration = Duration::from_secs(25);

impl World<'_> {
    pub(super) fn inflict(&mut self, fault: Move) -> Verdict {
        note!(self, "fault: {fault:?}");
        self.last_deed = self.clock;
        let count = self.processes.len();
        let place = |number: u8| usize::from(number) % count;
        match fault {
            Move::Lose(loss) => self.losses.push_back(loss),
            Move::Spoil(mishap) => self.mishaps.push_back(mishap),
            Move::Land(number) => return pick(0..self.late.len(), number).map_or(Ok(()), |late| self.land(late)),
            Move::Crash(number) | Move::Reconfigure(number) => {
                let ready = self.api.contents().filter(|content| content.is_ready());
                self.ledger.ready_at_crash.extend(ready.map(|content| content.uid().to_owned()));
                self.restart(place(number), matches!(fault, Move::Reconfigure(_)));
            }
            Move::Twin(number) => self.toggle_twin(place(number)),
            Move::Stall(number, kind) => {
                if let Some(watch) = self.processes[place(number)].watch(kind) {
                    watch.stalled_until = self.clock + STALL;
                }
            }
            Move::Relist(number, kind) => {
                if let Some(watch) = self.processes[place(number)].watch(kind) {
                    watch.list(&self.api);
                }
            }
            Move::RestartDriver => return self.stop_driver(DRIVER_RESTART),
            Move::StopDriver => return self.stop_driver(DRIVER_OUTAGE),
            other => unreachable!("{other:?} is no fault"),
        }
        Ok(())
    }

    /// No new fault from here on. What may yet land does so when all else is done, which is the worst time.
    pub fn heal(&mut self) -> Verdict {
        note!(self, "faults stop");
        self.losses.clear();
        self.mishaps.clear();
        self.layout.sites.clone().iter().filter_map(|site| site.node).for_each(|node| self.add_missing_node(node));
        self.publish()?;
        self.settle()?;
        while !self.late.is_empty() {
            self.land(0)?;
        }
        self.settle()
    }

    pub fn restart(&mut self, place: usize, reconfigure: bool) {
        self.remove_deleted(place);
        let old = &self.processes[place];
        self.processes[place] = self.start(old.role, old.site, old.is_reconfigured != reconfigure);
    }

    pub(super) fn has_twins(&self) -> bool {
        self.processes.len() > self.layout.sites.len() + usize::from(self.case.has(Trait::Split))
    }

    fn toggle_twin(&mut self, place: usize) {
        let Process { role, site, is_reconfigured, .. } = self.processes[place];
        if self.processes.iter().filter(|process| process.role == role && process.site == site).count() > 1 {
            self.remove_deleted(place);
            self.processes.remove(place);
        } else {
            let twin = self.start(role, site, is_reconfigured);
            self.processes.push(twin);
            self.ledger.had_rivals |= role.binds();
        }
    }

    fn remove_deleted(&mut self, place: usize) {
        let id = self.processes[place].id;
        self.late.extend(self.flights.iter().filter(|flight| flight.sender == id && flight.can_land()).cloned());
        self.flights.retain(|flight| flight.sender != id);
    }

    fn stop_driver(&mut self, absence: Duration) -> Verdict {
        for flight in &mut self.flights {
            if let Load::Call(_, call) = flight.load.clone() {
                self.late.push(flight.clone());
                flight.load = Load::CallResult(call, broken_connection());
            }
        }
        self.driver_returns = Some(self.clock + absence);
        for place in 0..self.processes.len() {
            self.processes[place].set_driver(self.case, false);
            self.poll(place)?;
        }
        Ok(())
    }

    fn land(&mut self, late: usize) -> Verdict {
        let Flight { site, load, .. } = self.late.remove(late);
        note!(self, "late: {}", trace::load(&load));
        match load {
            Load::Request(request) => {
                self.ledger.had_rivals |= matches!(&request, Request::Write { .. });
                self.execute_request(request).map(drop)
            }
            Load::Call(number, call) => self.execute_call(site, number, &call, None).map(drop),
            Load::Reply(..) | Load::Secret | Load::CallResult(..) => Ok(()),
        }
    }
}

impl Flight {
    fn can_land(&self) -> bool {
        matches!(self.load, Load::Request(Request::Write { .. }) | Load::Call(..))
    }
}
