//! The snapshot's side of a drill: acknowledge the request, start the drill in its turn, and show the result.

use super::{MAX_FAILURES, volume};
use crate::api::drill::{Drill, DrillResult, Phase, Verdict};
use crate::api::{Content, Family, Snapshot, Str, Topic, keys};
use crate::plan::patch::{Patch, encode};
use crate::plan::step::{Flow, first};
use crate::plan::{Note, Notice, View, Wait, Write, room};

/// For a snapshot that is ready.
pub(in crate::plan) fn plan(view: &View, snapshot: &Snapshot, content: Option<&Content>) -> Flow {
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
    let running = view.find::<Content>(Topic::Drills).into_iter().filter(|other| other.driver == content.driver);
    if running.filter(|other| other.node == content.node).count() >= drills.concurrency {
        return Err(Wait::DrillQueued.into());
    }
    let serial = content.drill.as_ref().map_or(1, |last| last.serial.wrapping_add(1));
    let scratch = match volume::scratch(view, content, serial, drills) {
        Ok(scratch) => scratch,
        Err(obstacle) => {
            let verdict = Verdict { passed: false, time: view.at.now, message: obstacle.to_string() };
            return first(publish(snapshot, request, &verdict));
        }
    };
    let drill = Drill {
        content: content.meta.uid.clone(),
        request: request.clone(),
        serial,
        verdict: None,
        scratch: Some(scratch),
    };
    let start = Patch::of(&content.meta)
        .hold(content.family.words().content_finalizer)
        .annotate(keys::DRILL_STATE, encode(&drill));
    first(start.to("start a drill").map(|write| write.noting(Note::StartsDrill)))
}

/// Tells whoever asked that a drill is on offer, even if the snapshot is not ready for it yet.
pub(in crate::plan) fn acknowledge(view: &View, snapshot: &Snapshot) -> Option<Write> {
    let request = open(view, snapshot)?;
    if snapshot.drill_result.as_ref().is_some_and(|result| result.request == *request) {
        return None;
    }
    let result =
        DrillResult { request: request.clone(), phase: Phase::Running, time: view.at.now, message: String::new() };
    Patch::of(&snapshot.meta).annotate(keys::DRILL_RESULT, encode(&result)).to("acknowledge a drill")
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
    let (meta, message) = (&snapshot.meta, verdict.message.clone());
    let (phase, notice) = match verdict.passed {
        true => (Phase::Passed, Notice::normal(meta, Notice::DRILL_PASSED, &message)),
        false => (Phase::Failed, Notice::warning(meta, Notice::DRILL_FAILED, &message)),
    };
    let result = DrillResult { request: request.clone(), phase, time: verdict.time, message };
    let result = room::encode_result(snapshot, result);
    Some(Patch::of(meta).annotate(keys::DRILL_RESULT, result).to("show a drill's result")?.raising([notice]))
}
