//! The snapshot's side of a drill: acknowledge the request, start the drill in its turn, and show the result.

use snapwarden_model::drill::{Drill, DrillResult, Phase, Verdict};
use snapwarden_model::{Content, Family, IndexKey, Snapshot, Str, Time, keys};

use super::{MAX_FAILURES, volume};
use crate::annotation_limit;
use crate::types::{Drills, Event, Flow, Patch, Pool, Priority, View, Wait, Write, encode, first};

/// No drill may delay a snapshot.
static DRILLS: Pool = Pool { members: IndexKey::Drills, priority: Priority::Background };

/// Plans the drill of a snapshot that is ready.
pub(crate) fn plan(view: &View, snapshot: &Snapshot, content: Option<&Content>) -> Flow {
    first(acknowledge(view, snapshot))?;
    let (Some(request), Some(drills), Some(content)) = (open(view, snapshot), &view.at.settings.drills, content) else {
        return Ok(());
    };
    match content.drill.as_deref() {
        Some(drill) if drill.request == *request => {
            let verdict = final_verdict(drill).ok_or(Wait::Drill)?;
            return first(publish(snapshot, request, verdict));
        }
        Some(Drill { scratch: Some(_), .. }) => return Err(Wait::DrillQueued.into()),
        _ => {}
    }
    let serial = content.drill.as_ref().map_or(1, |last| last.serial.wrapping_add(1));
    let drill =
        Drill { content: content.meta.uid.clone(), request: request.clone(), serial, verdict: None, scratch: None };
    let record = |drill: Drill| Patch::of(&content.meta).annotate(keys::DRILL_STATE, encode(&drill));
    match volume::scratch(view, content, serial, drills) {
        Ok(scratch) => {
            wait_for_turn(view, content, drills)?;
            let start = record(Drill { scratch: Some(scratch), ..drill })
                .add_finalizer(content.family.names().content_finalizer);
            first(start.to("start a drill").map(|write| write.joining(&DRILLS)))
        }
        Err(obstacle) => {
            let verdict = Verdict::new(Phase::Skipped, view.at.now, obstacle.to_string());
            first(publish(snapshot, request, &verdict))
        }
    }
}

/// Only the front of the queue counts the drills that run, so that their progress wakes no other.
fn wait_for_turn(view: &View, content: &Content, drills: &Drills) -> Result<(), Wait> {
    let is_rival = |other: &&Content| other.driver == content.driver && other.node == content.node;
    let running = view.take_turn::<Content>(&DRILLS).ok_or(Wait::DrillQueued)?;
    if running.into_iter().filter(is_rival).count() < drills.concurrency { Ok(()) } else { Err(Wait::DrillQueued) }
}

/// Shows the phase `Running`, so that the user knows that drills are enabled, even if the snapshot is not ready yet.
pub(crate) fn acknowledge(view: &View, snapshot: &Snapshot) -> Option<Write> {
    let request = open(view, snapshot)?;
    if snapshot.drill_result.as_ref().is_some_and(|result| result.request == *request) {
        return None;
    }
    show(snapshot, request, Phase::Running, view.at.now, "").to("acknowledge a drill")
}

/// The request that has no result yet.
fn open<'s>(view: &View, snapshot: &'s Snapshot) -> Option<&'s Str> {
    let request = snapshot.drill_request.as_ref()?;
    let answered =
        snapshot.drill_result.as_ref().is_some_and(|it| it.request == *request && it.phase != Phase::Running);
    (view.at.settings.drills.is_some() && snapshot.family == Family::Single && !answered).then_some(request)
}

/// A verdict counts once the scratch volume is gone, or once getting rid of it has itself failed.
fn final_verdict(drill: &Drill) -> Option<&Verdict> {
    drill.verdict.as_ref().filter(|_| drill.scratch.as_ref().is_none_or(|scratch| scratch.failures >= MAX_FAILURES))
}

fn publish(snapshot: &Snapshot, request: &Str, verdict: &Verdict) -> Option<Write> {
    let (meta, message) = (&snapshot.meta, &verdict.message);
    let event = match verdict.phase() {
        Phase::Passed => Event::normal(meta, Event::DRILL_PASSED, message),
        Phase::Skipped => Event::normal(meta, Event::DRILL_SKIPPED, message),
        Phase::Failed | Phase::Running => Event::warning(meta, Event::DRILL_FAILED, message),
    };
    Some(
        show(snapshot, request, verdict.phase(), verdict.time, message)
            .to("show a drill's result")?
            .with_events([event]),
    )
}

fn show<'s>(snapshot: &'s Snapshot, request: &Str, phase: Phase, time: Time, message: &str) -> Patch<'s> {
    let uid = Some(snapshot.meta.uid.clone());
    let result = DrillResult { request: request.clone(), phase, time, message: message.into(), uid };
    Patch::of(&snapshot.meta).annotate(keys::DRILL_RESULT, annotation_limit::encode_result(snapshot, result))
}
