//! When a drill calls CreateVolume, ValidateVolumeCapabilities and DeleteVolume. Its scratch volume is always deleted,
//! or named in a Warning.
//!
//! Like CreateSnapshot, CreateVolume is recorded on the content first, and repeated until its outcome is known. A drill
//! that has begun is finished even by a process that was started without `--restore-drills`.

use std::time::Duration;

use snapwarden_model::call::{Call, Certainty, Failure, Reply};
use snapwarden_model::drill::{Drill, Phase, Scratch, Verdict};
use snapwarden_model::{Content, keys};

use super::{MAX_FAILURES, volume};
use crate::resolve::sources;
use crate::types::{Attempt, CallRequest, Event, Flow, MemoUpdate, Patch, Step, View, Wait, Write, encode, first};
use crate::{csi_call, settle_timeout};

/// How often a CreateVolume that may have left a volume behind is repeated to learn that volume's id.
const REPLAYS: u32 = 3;

const RESTORED: &str = "the driver made a volume from the snapshot";

pub(crate) fn plan(view: &View, content: &Content) -> Flow {
    let Some(drill) = content.drill.as_deref() else { return Ok(()) };
    let Some(scratch) = &drill.scratch else { return Ok(()) };
    let run = || Run { view, content, drill, verdict: drill.verdict.clone(), scratch: scratch.clone() };
    let (memo, call) = (&view.memo().csi, next_call(drill, scratch));

    if let Some(answer) = memo.unrecorded().filter(|answer| answer.call == call) {
        let write = match &answer.outcome {
            Ok(reply) => run().succeed(reply),
            Err(failure) => run().fail(&call, failure),
        };
        first(write.map(|write| write.with_memo_update(MemoUpdate::ReplyRecorded)))?;
    }
    if let Some(obstacle) = volume::recheck(view, content, scratch) {
        return first(run().refuse(&obstacle));
    }
    if content.being_deleted && drill.verdict.is_none() {
        first(run().conclude(Phase::Skipped, "the snapshot was deleted during the drill").save())?;
    }
    // A call that has yet to fail is still made, so that a volume that is found at the last moment is deleted.
    if settle_timeout::has_timed_out(view)
        && memo.last_call.as_ref().is_some_and(|it| it.call == call && it.outcome.is_err())
    {
        let unsettled = settle_timeout::warning(content, &format!("the scratch volume {}", scratch.request.name));
        return first(run().store(None).map(|write| write.with_events([unsettled])));
    }
    match csi_call::prepare(view, &call, scratch.secret.as_ref()) {
        // A drill's trouble is its result, never the snapshot's error.
        Err(Step::Wait(wait @ Wait::SecretUnreadable { .. })) => {
            first(run().give_up(Phase::Skipped, wait.to_string()).save())?;
            return Err(Wait::Drill.into());
        }
        other => other?,
    }
    if scratch.volume.is_none() {
        if !scratch.unsettled || memo.unsent_attempt(scratch.attempt).is_none() {
            let (mut run, attempt) = (run(), Attempt::after(scratch.attempt, scratch.unsettled));
            (run.scratch.attempt, run.scratch.unsettled) = (attempt.number, true);
            first(run.save().map(|write| write.with_memo_update(MemoUpdate::MarkedBeingCreated(attempt))))?;
        }
        view.confirm(&content.meta)?;
    }
    let log_line = match &call {
        Call::DeleteVolume { volume } => Some(format!(
            "deleted scratch volume {volume} from the storage, because the restore drill of {} has ended",
            content.snapshot
        )),
        _ => None,
    };
    Err(CallRequest { call, secret: scratch.secret.clone(), volumes: Vec::new(), log_line }.into())
}

fn next_call(drill: &Drill, scratch: &Scratch) -> Call {
    let capabilities = scratch.capabilities.clone();
    match (&scratch.volume, &drill.verdict) {
        (None, _) => Call::CreateVolume { request: scratch.request.clone(), capabilities },
        (Some(volume), None) => Call::ValidateVolumeCapabilities {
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
                (self.scratch.unsettled, self.scratch.searches) = (false, 0);
                let in_use = self.content.volumes().contains(&volume.handle)
                    || !sources::volumes(self.view, &self.content.driver, &volume.handle).is_empty();
                if in_use {
                    let fault = "CreateVolume answered with a volume that is in use, not a new one";
                    return self.conclude(Phase::Failed, fault).save();
                }
                self.scratch.volume = Some(volume.clone());
                match volume::misfit(&self.scratch.request, volume) {
                    Some(fault) => self.conclude(Phase::Failed, fault).save(),
                    None => self.save(),
                }
            }
            // Many drivers answer this call loosely, so its answer is only a remark.
            Reply::Validated { confirmed, message } => {
                let lacking = |all| self.scratch.capabilities.iter().find_map(|it| volume::unconfirmed(it, all));
                let remark = match confirmed.as_deref().map(lacking) {
                    Some(None) => " and confirmed it".into(),
                    Some(Some(part)) => format!(", and confirmed it without its {part}"),
                    None if message.is_empty() => ", and did not confirm it".into(),
                    None => format!(", and did not confirm it: {message}"),
                };
                self.conclude(Phase::Passed, format!("{RESTORED}{remark}")).save()
            }
            Reply::Deleted => {
                self.scratch.volume = None;
                self.save()
            }
            Reply::Snapshot(_) | Reply::Missing | Reply::Listed(_) => None,
        }
    }

    fn fail(mut self, call: &Call, failure: &Failure) -> Option<Write> {
        let message = format!("{} failed with {}: {}", call.method(), failure.code, failure.message);
        match call {
            Call::CreateVolume { .. } => self.fail_to_create(failure, message),
            Call::ValidateVolumeCapabilities { .. } if failure.transient && self.try_again() => self.save(),
            Call::ValidateVolumeCapabilities { .. } => {
                self.conclude(Phase::Passed, format!("{RESTORED}, but {message}")).save()
            }
            // Cinder refuses with any code to delete a volume that it is still making.
            _ if self.scratch.failures >= MAX_FAILURES || self.try_again() => self.save(),
            _ => {
                self.scratch.failures = MAX_FAILURES;
                let remark = format!("{} is not deleted yet, and that is still tried. {message}", self.volume());
                let warning = self.warn(&remark);
                Some(self.save()?.with_events([warning]))
            }
        }
    }

    fn fail_to_create(mut self, failure: &Failure, message: String) -> Option<Write> {
        if self.view.memo().csi.settles(self.scratch.attempt, failure) {
            self.scratch.unsettled = false;
        }
        // NFS says `INTERNAL` after it has made the folder.
        if self.scratch.searches > 0 || failure.certainty == Certainty::MayExist {
            self.scratch.searches = self.scratch.searches.saturating_add(1);
        }
        match failure.code {
            // CephFS and Azure Files say `ABORTED` for as long as they copy.
            "Aborted" | "DeadlineExceeded" => {
                let (now, drills) = (self.view.at.now, self.view.at.settings.drills.clone().unwrap_or_default());
                let waited = Duration::try_from(now.duration_since(*self.scratch.busy_since.get_or_insert(now)))
                    .unwrap_or_default();
                if waited < drills.timeout {
                    return self.save();
                }
                let limit = drills.timeout.as_secs();
                self.give_up(Phase::Failed, format!("no volume after the --drill-timeout of {limit} s. {message}"))
            }
            "Unimplemented" => self.give_up(Phase::Skipped, message),
            "InvalidArgument" if volume::source_class(self.content).is_none() => {
                self.give_up(Phase::Skipped, format!("the source PVC had no StorageClass to drill with. {message}"))
            }
            _ if failure.transient && self.try_again() => self,
            _ => self.give_up(Phase::Failed, message),
        }
        .save()
    }

    /// Counts a failure, and says whether the drill may try again.
    fn try_again(&mut self) -> bool {
        let may = self.scratch.failures < MAX_FAILURES - 1;
        self.scratch.failures += u32::from(may);
        may
    }

    /// Ends the drill, so that its result is shown at once. The scratch volume is still deleted.
    fn give_up(mut self, phase: Phase, message: String) -> Self {
        self.scratch.failures = MAX_FAILURES;
        self.conclude(phase, message)
    }

    /// The first verdict stands.
    fn conclude(mut self, phase: Phase, message: impl Into<String>) -> Self {
        self.verdict.get_or_insert_with(|| Verdict::new(phase, self.view.at.now, message.into()));
        self
    }

    /// Ends a drill that should never have begun, with no further call.
    fn refuse(mut self, obstacle: &volume::Obstacle) -> Option<Write> {
        self.verdict = Some(Verdict::new(Phase::Skipped, self.view.at.now, obstacle.to_string()));
        if self.scratch.attempt == 0 && self.scratch.volume.is_none() {
            return self.store(None);
        }
        self.leave("it is not deleted, because it may be live data. Check that before you delete it")
    }

    /// Forgets a volume that may exist, and says so.
    fn leave(mut self, why: &str) -> Option<Write> {
        let warning = self.warn(&format!("{} may be left on the storage: {why}", self.volume()));
        Some(self.store(None)?.with_events([warning]))
    }

    /// Adds `remark` to the verdict, and gives the event for it.
    fn warn(&mut self, remark: &str) -> Event {
        if let Some(verdict) = &mut self.verdict {
            verdict.message = format!("{}. {remark}", verdict.message);
        }
        Event::warning(&self.content.meta, Event::SCRATCH_LEFT, remark)
    }

    fn volume(&self) -> String {
        let id = self.scratch.volume.as_ref().map(|volume| format!(" with id {:?}", volume.handle));
        format!("The scratch volume {}{}", self.scratch.request.name, id.unwrap_or_default())
    }

    /// The record of the scratch volume is dropped only when there is a verdict and no call is left to make.
    fn save(self) -> Option<Write> {
        let is_over = self.verdict.is_some() && self.scratch.volume.is_none() && !self.scratch.unsettled;
        match self.scratch.searches {
            0 if is_over => self.store(None),
            searches if is_over && searches > REPLAYS => self.leave("CreateVolume failed each time, and gave no id"),
            _ => self.store(Some(self.scratch.clone())),
        }
    }

    fn store(&self, scratch: Option<Scratch>) -> Option<Write> {
        let next = Drill { verdict: self.verdict.clone(), scratch, ..self.drill.clone() };
        let patch =
            Patch::of(&self.content.meta).when(next != *self.drill, |it| it.annotate(keys::DRILL_STATE, encode(&next)));
        patch.to("record the drill's progress")
    }
}
