//! What a freeze asks of the schedule that has created it.

use std::collections::BTreeSet;

use snapwarden_model::consistency::FreezeResult;
use snapwarden_model::record::Freeze;
use snapwarden_model::wire::freeze::{Hooks, Target};
use snapwarden_model::{Family, Kind, Pvc, Schedule, Str, Time};

use super::{check_available, reference};
use crate::freeze;
use crate::lineage::visible;
use crate::schedule::run::{self, Run};
use crate::schedule::selection;
use crate::schedule::series::{Series, Subject};
use crate::schedule::spec::ValidSpec;
use crate::types::{Draft, View, Write};

/// The schedule of a freeze, while it is just as it was when it created that.
pub(crate) struct OwningSchedule<'a> {
    schedule: &'a Schedule,
    spec: ValidSpec,
}

impl<'a> OwningSchedule<'a> {
    pub fn of(view: &View<'a>, freeze: &Freeze) -> Option<OwningSchedule<'a>> {
        let schedule: &Schedule = visible(view, &freeze.schedule())?;
        let is_unchanged: bool = reference(schedule) == freeze.spec.schedule && !schedule.meta.is_terminating();
        Some(OwningSchedule { schedule, spec: ValidSpec::of(schedule).ok().filter(|_| is_unchanged)? })
    }

    pub fn has_later_run(&self, view: &View, freeze: &Freeze) -> bool {
        let time: Option<Time> = run::plausible(view, Some(freeze.spec.scheduled_for));
        time.is_none() || self.schedule.status.last_schedule_time > time
    }

    /// Whether the group would get a PVC that `freeze` knows nothing of, and whose pod it would not freeze.
    pub fn has_grown(&self, view: &View, freeze: &Freeze) -> bool {
        if self.spec.family != Family::Group {
            return false;
        }
        let known: BTreeSet<&Str> = freeze.claims().collect();
        let selected: Vec<&Pvc> = selection::selected_in(view, &self.spec, &freeze.meta.key.namespace);
        selected.iter().any(|pvc| !known.contains(&pvc.meta.key.name))
    }

    /// The hooks, if they may still begin. Whoever has created the freeze, they run only for PVCs that the schedule selects.
    pub fn hooks_for(&self, view: &View, freeze: &Freeze) -> Option<&Hooks> {
        // The run that follows a rollback is not in the status, and a suspended schedule has none.
        let is_of_a_run: bool = self.schedule.status.last_schedule_time == Some(freeze.spec.scheduled_for)
            || (freeze.spec.on_request && !self.schedule.spec.suspend);
        let is_wanted: bool = is_of_a_run
            && selection::covers(view, self.schedule, &self.spec, &freeze.meta.key.namespace, freeze.claims())
            && !self.has_grown(view, freeze)
            && !self.has_later_run(view, freeze);
        self.spec.hooks.as_ref().filter(|_| is_wanted && check_available(view, self.schedule).is_ok())
    }

    /// Creates a snapshot of `freeze`, as crash-consistent.
    pub fn create(&self, view: &View, freeze: &Freeze, target: &Target, result: &FreezeResult) -> Write {
        let run: Run = Run::at(self.schedule, &self.spec, freeze.spec.scheduled_for, freeze.spec.on_request);
        let pvcs = target.claims.iter().filter_map(|claim| visible(view, &freeze.neighbour(Kind::Pvc, claim)));
        let subject: Subject = match target.claims.first() {
            Some(claim) if self.spec.family == Family::Single => Subject::Pvc(claim.clone()),
            _ => Subject::Group,
        };
        let namespace: Str = freeze.meta.key.namespace.clone();
        let series = Series { namespace, subject, selected: pvcs.collect(), entries: Vec::new() };
        let draft: Draft = run.draft(view, &series);
        run::create(freeze::crash_consistent(draft, result))
    }
}
