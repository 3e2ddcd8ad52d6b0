//! When a deletion may stop trying to learn the outcome of a create call, and which Warning it must raise then.

use std::time::Duration;

use snapwarden_model::call::{Call, Outcome, Reply};
use snapwarden_model::keys;

use super::{CheckResult, ensure};
use crate::model::driver::{Driver, Snapshot};
use crate::model::layout::Backend;
use crate::model::object::Object;
use crate::world::{Message, Payload, SETTLE_TIMEOUT, World};

/// How often a drill replays a create that ends in `INTERNAL` or `UNKNOWN`.
const REPLAYS: usize = 3;

/// The creates for one name that the driver has refused since its content was given up, or its drill began.
#[derive(Clone)]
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
            self.history.failures.entry(name).or_insert(failures);
        }
    }

    /// Records that a process has received the outcome of `call`.
    pub fn note_answer(&mut self, call: &Call, outcome: &Outcome) {
        let (Some(name), Err(failure)) = (created_name(call), outcome) else { return };
        if matches!(failure.code, "Internal" | "Unknown" | "DataLoss" | "NotFound" | "OK") && failure.answered {
            self.history.hidden.insert(name.into());
        }
        if let Some(failures) = self.history.failures.get_mut(name).filter(|_| failure.answered) {
            failures.count += 1;
        }
    }

    /// Records that `content` stops tracking `name`. Returns whether it has tried for long enough to be allowed to.
    pub(super) fn note_giving_up(&mut self, content: &Object, name: Option<String>) -> bool {
        let Some(name) = name.filter(|name| self.may_give_up(name, content.scratch_name().as_ref() == Some(name)))
        else {
            return false;
        };
        if !content.is_abandoned() && !content.is_retained() {
            self.history.given_up.insert(name.clone());
        }
        self.history.released.insert(name);
        true
    }

    /// Records that the driver has served `call`. If the driver replaces a snapshot whose handle it has returned, no
    /// content can track the new one until a process has received that one's handle.
    pub fn note_served(&mut self, backend: Backend, call: &Call, outcome: &Outcome) {
        let Call::CreateSnapshot { name, .. } = call else { return };
        if let Ok(Reply::Snapshot(_)) = outcome {
            self.history
                .returned_handles
                .extend(self.driver(backend).named(name).map(|it| format!("{name} {}", it.handle)));
        }
        let was_returned = |it: &Snapshot| self.history.returned_handles.contains(&format!("{name} {}", it.handle));
        if self.stored_snapshots().any(|it| it.was_discarded && it.name == *name && was_returned(it)) {
            self.history.replaced.insert(name.clone());
        }
    }

    fn may_give_up(&self, name: &str, is_volume: bool) -> bool {
        let may_take_effect = |message: &Message| match &message.payload {
            Payload::Call(number, call) => {
                created_name(call) == Some(name) && !self.driver(message.backend).is_void(*number, call)
            }
            _ => false,
        };
        let has_ended = self.history.hidden.contains(name) && !self.late.iter().any(may_take_effect);
        self.history.failures.get(name).is_some_and(|it| {
            (is_volume && has_ended && it.count >= REPLAYS)
                || (it.count > 0 && self.uptime - it.since >= SETTLE_TIMEOUT)
        })
    }

    /// Whether no create that `content` asks for can ever succeed.
    pub fn always_fails(&self, content: &Object) -> bool {
        let always_refuses =
            |driver: &Driver| driver.failing_names().any(|name| content.records(keys::CREATE_REQUEST, name));
        self.drivers.iter().any(always_refuses) || self.stored_for(content).is_some_and(|cut| cut.was_discarded)
    }

    /// Whether `content` stays for a snapshot that the driver has listed, and whose handle no create will ever return.
    pub fn waits_for_listed_snapshot(&self, content: &Object) -> bool {
        content.annotation(keys::SEARCH).is_some_and(|it| it.contains("Listed")) && self.always_fails(content)
    }

    /// Checks that a Warning names all that was given up on and still exists.
    pub(super) fn check_warnings(&self) -> CheckResult {
        let scratch = self.drivers.iter().flat_map(|driver| &driver.scratch);
        let names = self.stored_snapshots().filter(|it| it.exists).map(|it| &it.name).chain(scratch);
        for name in names.filter(|name| self.history.given_up.contains(*name)) {
            let is_named = self.history.warnings.iter().any(|message| message.contains(name));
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
