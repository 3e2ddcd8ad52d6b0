//! What a SnapshotRollback shows.
//!
//! The outcome is recorded before the swap records are removed, since nothing else would say after a crash that the
//! rollback is over. The phase follows once all is tidied up, so a user who sees it can rely on every PV and PVC.

use serde_json::json;
use snapwarden_model::record::Rollback;
use snapwarden_model::wire::rollback::{ClaimStatus, Phase};
use snapwarden_model::{Key, Meta, Pvc, Str, keys, quantity};

use super::failure::RollbackFailure;
use super::targets::Target;
use super::{names, preflight, workload_status};
use crate::types::{Event, Flow, Patch, Step, View, first, seconds, some_of};

/// How the message of a rollback that has failed with every PVC as it was ends.
const UNCHANGED: &str = "Nothing was changed";

/// A temporary PVC is made again if someone deletes it, so this bounds the status. The volume of a further one is retained.
const MAX_TEMPORARY_UIDS: usize = 4096;

/// Adds the finalizer, and lists the PVCs, so that other rollbacks leave them alone.
pub(super) fn admit(view: &View, rollback: &Rollback, targets: &[Target]) -> Flow {
    first(Patch::of(&rollback.meta).add_finalizer(keys::ROLLBACK_FINALIZER).to("add the finalizer"))?;
    if !rollback.status.claims.is_empty() {
        return Ok(());
    }
    let claims: Vec<_> = targets.iter().map(|target| json!({"name": target.key.name})).collect();
    let patch = Patch::of(&rollback.meta).status("phase", json!(Phase::Running)).status("claims", claims);
    let warning = preflight::part_of_a_group(view, rollback, targets);
    let warning = warning.map(|message| Event::warning(&rollback.meta, "RollbackOfOneMember", message));
    first(patch.to("start the rollback").map(|write| write.with_events(warning)))
}

/// Notes the uids of temporary PVCs, whose volumes may then be deleted whatever their reclaim policy.
pub(super) fn note_temporary(view: &View, rollback: &Rollback, copies: &[&Pvc]) -> Flow {
    let noted: &[Str] = &rollback.status.temporary_uids;
    let new: Vec<Str> = copies.iter().map(|pvc| &pvc.meta.uid).filter(|uid| !noted.contains(uid)).cloned().collect();
    // A status that the API server does not take, as with an outdated CRD, must not hold up the rollback.
    if new.is_empty() || noted.len() + new.len() > MAX_TEMPORARY_UIDS || view.memo().refusal.write.is_some() {
        return Ok(());
    }
    first(
        Patch::of(&rollback.meta).status("temporaryUids", json!([noted, &new].concat())).to("note the temporary PVCs"),
    )
}

/// The size to restore `pvc` at, if the storage has refused a larger one.
pub(super) fn restore_size(rollback: &Rollback, pvc: &Key) -> Option<i64> {
    let claim = rollback.status.claims.iter().find(|claim| claim.name == pvc.name)?;
    quantity::stored(claim.restore_size.as_ref()?)
}

/// Goes on if a size is recorded already, since there is no third to try.
pub(super) fn record_restore_size(rollback: &Rollback, pvc: &Key, size: i64) -> Flow {
    let mut claims = rollback.status.claims.clone();
    let Some(claim) = claims.iter_mut().find(|it| it.name == pvc.name && it.restore_size.is_none()) else {
        return Ok(());
    };
    claim.restore_size = Some(quantity::format(size).into());
    first(Patch::of(&rollback.meta).status("claims", json!(claims)).to("restore at the snapshot's own size"))
}

/// Names the temporary PVCs that a failed rollback keeps.
pub(super) fn record_kept(rollback: &Rollback, copies: &[&Pvc]) -> Flow {
    let Rollback { meta, status, .. } = rollback;
    let (mut claims, mut news) = (status.claims.clone(), Vec::new());
    for claim in claims.iter_mut().filter(|claim| claim.restored.is_none()) {
        let copy = names::temporary(&rollback.reference(), &claim.name);
        if copies.iter().any(|pvc| pvc.meta.key == copy) {
            news.push(format!("the data for {} is kept as {}: {}", claim.name, copy.name, swap_in(&copy, &claim.name)));
            claim.restored = Some(copy.name);
        }
    }
    if news.is_empty() {
        return Ok(());
    }
    let message =
        format!("{}. The snapshot is going, so {}", status.message.as_deref().unwrap_or_default(), some_of(&news));
    first(
        Patch::of(meta).status("claims", json!(claims)).status("message", message).to("name the copies that are kept"),
    )
}

fn swap_in(from: &Key, to: &str) -> String {
    format!("run `kubectl volumesnapshot rollback -n {} --from-claim {} --to {to}`", from.namespace, from.name)
}

pub(super) fn record_failure(rollback: &Rollback, failure: &RollbackFailure) -> Flow {
    let patch = Patch::of(&rollback.meta).status("message", format!("{failure}. {UNCHANGED}"));
    first(patch.status("outcome", json!(Phase::Failed)).to("record the failure"))
}

/// A failure that was recorded just as the rollback passed the point of no return is replaced.
pub(super) fn has_recorded_swap(rollback: &Rollback) -> bool {
    let status = &rollback.status;
    status.outcome == Some(Phase::Succeeded) || status.claims.iter().any(|pvc| pvc.restored.is_some())
}

pub(super) fn record_swap(rollback: &Rollback, claims: &[ClaimStatus]) -> Flow {
    let describe = |ClaimStatus { name, previous, restored, .. }: &ClaimStatus| match (restored, previous) {
        (Some(restored), _) => format!(
            "a PVC with another volume has taken the name {name}, so the restored volume is kept as {restored}: {}",
            swap_in(&rollback.reference().pvc(restored), name)
        ),
        (None, Some(previous)) => format!("{name} is rolled back and its previous volume is kept as {previous}"),
        (None, None) => format!("{name} is restored"),
    };
    let (displaced, done): (Vec<_>, Vec<_>) = claims.iter().partition(|pvc| pvc.restored.is_some());
    let outcome = if displaced.is_empty() { Phase::Succeeded } else { Phase::Failed };
    let message = some_of(&displaced.into_iter().chain(done).map(describe).collect::<Vec<_>>());
    let patch = Patch::of(&rollback.meta).status("claims", json!(claims)).status("message", message);
    first(patch.status("outcome", json!(outcome)).to("record the swap"))
}

/// Shows the outcome as the phase.
pub(super) fn end(view: &View, rollback: &Rollback) -> Flow {
    let Rollback { meta, status, .. } = rollback;
    if let Some(outcome) = status.outcome.filter(|outcome| status.phase != Some(*outcome)) {
        let message: &str = status.message.as_deref().unwrap_or_default();
        let message: String = match workload_status::left_stopped(rollback) {
            Some(sentence) => format!("{}. {sentence}", message.replace(&format!(". {UNCHANGED}"), "")),
            None => message.into(),
        };
        let event = match outcome {
            Phase::Succeeded => Event::normal(meta, Event::ROLLBACK_SUCCEEDED, &message),
            Phase::Running | Phase::Failed => Event::warning(meta, Event::ROLLBACK_FAILED, &message),
        };
        let patch: Patch = Patch::of(meta).status("phase", json!(outcome)).status("message", message);
        let write = patch.status("completionTime", seconds(view.at.now)).to("end the rollback");
        first(write.map(|write| write.with_events([event])))?;
    }
    Ok(())
}

/// Removes the finalizer of a rollback that has nothing left to tidy up.
pub(super) fn let_go(rollback: &Rollback) -> Flow {
    let meta: &Meta = &rollback.meta;
    // A backup tool restores objects without their status, and must not set off the rollback again.
    let needs_mark = has_recorded_swap(rollback) && !rollback.is_carried_out && !meta.is_terminating();
    let patch = Patch::of(meta).when(needs_mark, |it| it.annotate(keys::CARRIED_OUT, "true"));
    first(patch.remove_finalizer(keys::ROLLBACK_FINALIZER).to("remove the finalizer"))
}

/// Puts a wait that has lasted, or a request that the API server refuses, into the message.
pub(super) fn show(view: &View, rollback: &Rollback, step: Step) -> Step {
    let text: Option<Str> = match &step {
        Step::Wait(wait) if view.is_overdue(wait) => Some(wait.message().into()),
        Step::Wait(_) => None,
        _ => view.memo().refusal.reason.clone(),
    };
    let is_news = |text: &Str| rollback.status.message.as_ref() != Some(text);
    let text = text.filter(is_news).filter(|_| rollback.status.outcome.is_none() && !rollback.has_ended());
    let patch = Patch::of(&rollback.meta).with(text, |it, text| it.status("message", &*text));
    patch.to("show what the rollback waits for").map_or(step, Step::from)
}
