//! When a deletion may stop trying to learn the outcome of a create, and what it owes the admin then.

use std::time::Duration;

use snapwarden::api::call::{Call, Outcome, Reply};
use snapwarden::api::keys;

use super::{Verdict, ensure};
use crate::model::driver::{Driver, Snapshot};
use crate::model::layout::Site;
use crate::model::object::Object;
use crate::world::{Flight, Load, SETTLE_TIMEOUT, World};

/// How often a deletion replays a create that ends in `INTERNAL` or `UNKNOWN`.
const REPLAYS: usize = 3;

/// The creates for one name that the driver has refused since its content was given up, or its drill began.
pub struct Failures {
    /// How long the driver had been up at that time.
    since: Duration,
    count: usize,
}

impl Object {
    /// Whether it says that a create may have made something whose handle it lacks.
    pub(super) fn is_unsettled(&self) -> bool {
        let may_exist = self.annotation(keys::CREATE_REQUEST).is_some_and(|it| it.contains(r#""mayExist":true"#));
        self.is_being_created() || may_exist
    }

    /// The name in the create call that it records.
    pub fn requested_name(&self) -> Option<String> {
        let request: serde_json::Value = serde_json::from_str(self.annotation(keys::CREATE_REQUEST)?).ok()?;
        request["name"].as_str().map(String::from)
    }

    /// The name of the scratch volume that it records.
    pub fn scratch_name(&self) -> Option<String> {
        let drill: serde_json::Value = serde_json::from_str(self.annotation(keys::DRILL_STATE)?).ok()?;
        drill["scratch"]["request"]["name"].as_str().map(String::from)
    }
}

impl World<'_> {
    /// Starts to count for a content that is to go although the outcome of its create is unknown, and for a drill.
    pub(super) fn note_settling(&mut self, content: &Object) {
        let is_settling = content.is_unsettled() && (content.is_being_deleted() || content.is_terminating());
        for name in is_settling.then(|| content.requested_name()).flatten().into_iter().chain(content.scratch_name()) {
            let failures = Failures { since: self.uptime, count: 0 };
            self.ledger.failures.entry(name).or_insert(failures);
        }
    }

    /// A process hears how `call` has ended.
    pub fn note_answer(&mut self, call: &Call, outcome: &Outcome) {
        let (Some(name), Err(failure)) = (created_name(call), outcome) else { return };
        if matches!(failure.code, "Internal" | "Unknown" | "DataLoss" | "NotFound" | "OK") && failure.answered {
            self.ledger.hidden.insert(name.into());
        }
        if let Some(failures) = self.ledger.failures.get_mut(name).filter(|_| failure.answered) {
            failures.count += 1;
        }
    }

    /// `content` stops standing for the create of `name`. Says whether it has tried long enough to leave something.
    pub(super) fn note_giving_up(&mut self, content: &Object, name: Option<String>) -> bool {
        let Some(name) = name.filter(|name| self.may_give_up(name)) else { return false };
        if !content.is_abandoned() && !content.is_retained() {
            self.ledger.given_up.insert(name.clone());
        }
        self.ledger.released.insert(name);
        true
    }

    /// The driver has served `call`. If it replaces a snapshot whose handle it has given out, no content can stand for
    /// the new one until a process has heard of it.
    pub fn note_served(&mut self, site: Site, call: &Call, outcome: &Outcome) {
        let Call::CreateSnapshot { name, .. } = call else { return };
        if let Ok(Reply::Snapshot(_)) = outcome {
            self.ledger.told.extend(self.driver(site).named(name).map(|it| format!("{name} {}", it.handle)));
        }
        let is_told = |it: &Snapshot| self.ledger.told.contains(&format!("{name} {}", it.handle));
        if self.cuts().any(|it| it.was_discarded && it.name == *name && is_told(it)) {
            self.ledger.replaced.insert(name.clone());
        }
    }

    fn may_give_up(&self, name: &str) -> bool {
        let may_land = |flight: &Flight| match &flight.load {
            Load::Call(number, call) => {
                created_name(call) == Some(name) && !self.driver(flight.site).is_void(*number, call)
            }
            _ => false,
        };
        let has_ended = self.ledger.hidden.contains(name) && !self.late.iter().any(may_land);
        self.ledger.failures.get(name).is_some_and(|it| {
            (has_ended && it.count >= REPLAYS) || (it.count > 0 && self.uptime - it.since >= SETTLE_TIMEOUT)
        })
    }

    /// Whether no create that `content` asks for can ever succeed.
    pub fn is_hopeless(&self, content: &Object) -> bool {
        let asks_in_vain =
            |driver: &Driver| driver.failing_names().any(|name| content.records(keys::CREATE_REQUEST, name));
        self.drivers.iter().any(asks_in_vain) || self.cut_of(content).is_some_and(|cut| cut.was_discarded)
    }

    /// Whatever was given up on, and exists, is named in a Warning.
    pub(super) fn check_warnings(&self) -> Verdict {
        let scratch = self.drivers.iter().flat_map(|driver| &driver.scratch);
        let names = self.cuts().filter(|it| it.exists).map(|it| &it.name).chain(scratch);
        for name in names.filter(|name| self.ledger.given_up.contains(*name)) {
            let is_named = self.ledger.warnings.iter().any(|message| message.contains(name));
            ensure!(is_named, "no leak", "{name} is left on the storage, and no Warning names it");
        }
        Ok(())
    }
}

fn created_name(call: &Call) -> Option<&str> {
    match call {
        Call::CreateSnapshot { name, .. } => Some(name),
        Call::CreateVolume { request, .. } => Some(&request.name),
        _ => None,
    }
}
