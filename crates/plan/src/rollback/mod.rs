//! Rollbacks. CSI cannot revert a volume, so a rollback puts another volume under the name of a PVC.
//!
//! | Stage | File | If it fails here |
//! |---|---|---|
//! | Find the PVCs, and check that no pod or other rollback has them | `targets.rs`, `pods.rs` | Nothing has changed |
//! | Restore each snapshot to a temporary PVC | `restore.rs`, `placement.rs`, `provisioning.rs` | The temporary PVCs are deleted |
//! | Protect both PVs, reserve the new one for the name, and delete the old PVC | `swap.rs` | `undo.rs` |
//! | Make the new PVCs, and give the PVs their reclaim policies back | `finish.rs` | It does not fail; it waits |
//!
//! The deletion of an old PVC is the point of no return. Progress is kept in [swap records](snapwarden_model::swap).

mod failure;
mod finish;
mod manifest;
mod names;
mod placement;
mod pods;
mod provisioning;
mod restore;
mod status;
mod swap;
mod targets;
mod together;
mod undo;
mod volumes;

use jiff::SignedDuration;
use snapwarden_model::record::Rollback;
use snapwarden_model::{Pv, Pvc, text};

pub use self::failure::RollbackFailure;
use self::failure::{Checked, Stop};
pub use self::names::previous_names;
pub use self::pods::{in_use, users};
pub use self::targets::pvc_of;
use self::targets::{Origin, Target};
use self::together::all_checked;
use self::volumes::Volume;
use super::types::{Flow, Step, View};

const DEFAULT_TIMEOUT: &str = "1h";

pub(super) fn plan(view: &View, rollback: &Rollback) -> Flow {
    carry_out(view, rollback).map_err(|step| status::show(view, rollback, step))
}

/// Finishes or undoes the swap of a rollback that someone has removed in spite of its finalizer.
pub(super) fn plan_orphan(view: &View, pv: &Pv) -> Flow {
    let Some(reference) = pv.swap.as_ref().map(|record| &record.rollback) else { return Ok(()) };
    let exists = || view.get::<Rollback>(&reference.key()).is_some_and(|rollback| rollback.meta.uid == reference.uid);
    if !view.is_watched(reference.key().kind) || exists() {
        return Ok(());
    }
    // The first PV acts for all.
    let volumes = volumes::of(view, reference);
    if volumes.first().is_none_or(|first| first.pv.meta.key != pv.meta.key) {
        return Ok(());
    }
    view.reread([&reference.key()])?;
    if !volumes::is_past_return(view, &volumes)? {
        return undo::plan(view, &volumes);
    }
    finish::bind_all(view, &volumes)?;
    finish::complete_metadata(view, &volumes)?;
    finish::release_all(&volumes)
}

fn carry_out(view: &View, rollback: &Rollback) -> Flow {
    let volumes = volumes::of(view, &rollback.reference());
    if volumes::is_past_return(view, &volumes)? {
        let claims = finish::bind_all(view, &volumes)?;
        if !status::has_recorded_swap(rollback) {
            finish::complete_metadata(view, &volumes)?;
            status::record_swap(rollback, &claims)?;
        }
        return finish::release_all(&volumes);
    }
    if rollback.status.outcome.is_none() && !rollback.has_ended() {
        return match advance(view, rollback, &volumes) {
            Ok(()) => Ok(()),
            Err(Stop::Step(step)) => Err(step),
            Err(Stop::Fail(failure)) => status::record_failure(rollback, &failure),
        };
    }
    undo::plan(view, &volumes)?;
    restore::delete_temporary(view, rollback)?;
    status::end(rollback)
}

/// The way up to the point of no return.
fn advance(view: &View, rollback: &Rollback, volumes: &[Volume]) -> Checked {
    ensure_wanted(view, rollback)?;
    let targets = targets::of(view, rollback)?;
    if volumes.is_empty() {
        targets::ensure_free(view, rollback, &targets)?;
    }
    if rollback.status.claims.is_empty() {
        ensure_unused(view, &targets, &[])?;
    }
    status::admit(rollback, &targets)?;

    let restored = targets.iter().map(|target| Ok((target, restore::new_volume(view, rollback, target)?)));
    let pairs = all_checked(restored)?;
    let next = swap::record(view, &rollback.reference(), &pairs, volumes)
        .and_then(|()| Ok(swap::delete_old_pvcs(view, volumes)?));
    if let Err(Stop::Step(Step::Write(_))) = next {
        let sources: Vec<_> = pairs.iter().map(|(_, new)| new.pvc).collect();
        ensure_unused(view, &targets, &sources)?;
    }
    next
}

fn ensure_wanted(view: &View, rollback: &Rollback) -> Checked {
    if rollback.meta.is_terminating() {
        return Err(RollbackFailure::Deleted.into());
    }
    if rollback.is_carried_out {
        return Err(RollbackFailure::Copy.into());
    }
    if let Some(refusal) = &view.memo().refusal.reason {
        return Err(RollbackFailure::Refused(refusal.clone()).into());
    }
    let timeout = rollback.timeout.clone().unwrap_or_else(|| DEFAULT_TIMEOUT.into());
    let limit = SignedDuration::try_from(text::duration(timeout.trim()).map_err(RollbackFailure::BadTimeout)?).ok();
    match limit.and_then(|limit| rollback.meta.created?.checked_add(limit).ok()) {
        Some(deadline) if !view.is_before(deadline) => {
            Err(RollbackFailure::TimedOut { after: timeout, doing: rollback.status.message.clone() }.into())
        }
        _ => Ok(()),
    }
}

/// A pod that waits for a PVC with no volume does not count: the rollback gives it what it waits for.
fn ensure_unused(view: &View, targets: &[Target], sources: &[&Pvc]) -> Checked {
    let named = targets.iter().flat_map(|target| match target.origin {
        Origin::Pvc(from) => [target.replaced(), Some(from.pvc)],
        Origin::Snapshot(_) => [target.replaced(), None],
    });
    let mut keys: Vec<_> = named.flatten().chain(sources.iter().copied()).map(|pvc| &pvc.meta.key).collect();
    keys.sort();
    keys.dedup();
    pods::ensure_unused(view, &keys)
}
