//! The content's side of a drill: the three calls, and no way out that leaves the scratch volume behind.
//!
//! CreateVolume follows the rule of [`crate::plan::cut`]: announced first, and replayed until its outcome is known. A
//! drill that was begun is finished also by a process that offers none.

use super::{MAX_FAILURES, volume};
use crate::api::call::{Call, Failure, Reply};
use crate::api::drill::{Drill, Scratch, Verdict};
use crate::api::{Content, keys};
use crate::plan::patch::{Patch, encode};
use crate::plan::step::{Flow, first};
use crate::plan::{Attempt, Note, Order, Step, View, Wait, Write, calling, sources};

pub(in crate::plan) fn plan(view: &View, content: &Content) -> Flow {
    let Some(drill) = content.drill.as_deref() else { return Ok(()) };
    let Some(scratch) = &drill.scratch else { return Ok(()) };
    let run = || Run { view, content, drill, verdict: drill.verdict.clone(), scratch: scratch.clone() };
    let (memo, call) = (view.memo(), next_call(drill, scratch));

    if let Some(answer) = memo.unrecorded().filter(|answer| answer.call == call) {
        let write = match &answer.outcome {
            Ok(reply) => run().succeed(reply),
            Err(failure) => run().fail(&call, failure),
        };
        first(write.map(|write| write.noting(Note::Records)))?;
    }
    if content.being_deleted && drill.verdict.is_none() {
        first(run().conclude(false, "the snapshot was deleted during the drill").save())?;
    }
    match calling::prepare(view, &call, scratch.secret.as_ref()) {
        // A drill's trouble is its result, never the snapshot's error.
        Err(Step::Wait(wait @ Wait::SecretUnreadable { .. })) => {
            first(run().give_up(wait.to_string()).save())?;
            return Err(Wait::Drill.into());
        }
        other => other?,
    }
    if scratch.volume.is_none() {
        if !scratch.unsettled || memo.armed(scratch.attempt).is_none() {
            let (mut run, attempt) = (run(), Attempt::after(scratch.attempt, scratch.unsettled));
            (run.scratch.attempt, run.scratch.unsettled) = (attempt.number, true);
            first(run.save().map(|write| write.noting(Note::Announces(attempt))))?;
        }
        view.confirm(&content.meta)?;
    }
    Err(Step::Call(Box::new(Order { call, secret: scratch.secret.clone(), volumes: None })))
}

fn next_call(drill: &Drill, scratch: &Scratch) -> Call {
    let capabilities = scratch.capabilities.clone();
    match (&scratch.volume, &drill.verdict) {
        (None, _) => Call::CreateVolume { request: scratch.request.clone(), capabilities },
        (Some(volume), None) => Call::ValidateVolume {
            volume: volume.handle.clone(),
            context: volume.context.clone(),
            parameters: scratch.request.parameters.clone(),
            capabilities,
        },
        (Some(volume), Some(_)) => Call::DeleteVolume { volume: volume.handle.clone() },
    }
}

/// A drill on its way from one stored state to the next.
struct Run<'r> {
    view: &'r View<'r>,
    content: &'r Content,
    drill: &'r Drill,
    verdict: Option<Verdict>,
    scratch: Scratch,
}

impl Run<'_> {
    fn succeed(mut self, reply: &Reply) -> Option<Write> {
        match reply {
            Reply::Volume(volume) => {
                self.scratch.unsettled = false;
                let in_use = self.content.volumes().contains(&volume.handle)
                    || !sources::volumes(self.view, &self.content.driver, &volume.handle).is_empty();
                if in_use {
                    return self
                        .conclude(false, "CreateVolume answered with a volume that is in use, not a new one")
                        .save();
                }
                self.scratch.volume = Some(volume.clone());
                match volume::misfit(&self.scratch.request, volume) {
                    Some(fault) => self.conclude(false, fault).save(),
                    None => self.save(),
                }
            }
            Reply::Validated { confirmed: None, message } => {
                self.conclude(false, format!("the driver did not confirm the restored volume: {message}")).save()
            }
            Reply::Validated { confirmed: Some(confirmed), .. } => {
                match self.scratch.capabilities.iter().find_map(|wanted| volume::unconfirmed(wanted, confirmed)) {
                    Some(part) => {
                        self.conclude(false, format!("the driver confirmed the restored volume without its {part}"))
                    }
                    None => self.conclude(true, "the driver made a volume from the snapshot and confirmed it"),
                }
                .save()
            }
            Reply::Deleted => {
                self.scratch.volume = None;
                self.save()
            }
            Reply::Cut(_) | Reply::Missing => None,
        }
    }

    fn fail(mut self, call: &Call, failure: &Failure) -> Option<Write> {
        let memo = self.view.memo();
        if self.scratch.volume.is_none() && memo.settles(self.scratch.attempt, failure) {
            self.scratch.unsettled = false;
        }
        if failure.transient && self.scratch.failures < MAX_FAILURES - 1 {
            self.scratch.failures += 1;
            return self.save();
        }
        self.give_up(format!("{} failed with {}: {}", call.method(), failure.code, failure.message)).save()
    }

    /// Fails the drill now. Cleaning up goes on for as long as it takes.
    fn give_up(mut self, message: String) -> Self {
        self.scratch.failures = MAX_FAILURES;
        self.conclude(false, message)
    }

    /// The first failure stands.
    fn conclude(mut self, passed: bool, message: impl Into<String>) -> Self {
        if self.verdict.as_ref().is_none_or(|verdict| verdict.passed) {
            self.verdict = Some(Verdict { passed, time: self.view.at.now, message: message.into() });
        }
        self
    }

    /// The record of the scratch volume is dropped only when there is a verdict and nothing can be left.
    fn save(self) -> Option<Write> {
        let is_over = self.verdict.is_some() && self.scratch.volume.is_none() && !self.scratch.unsettled;
        let next = Drill { verdict: self.verdict, scratch: (!is_over).then_some(self.scratch), ..self.drill.clone() };
        let patch =
            Patch::of(&self.content.meta).when(next != *self.drill, |it| it.annotate(keys::DRILL_STATE, encode(&next)));
        patch.to("record the drill's progress")
    }
}
