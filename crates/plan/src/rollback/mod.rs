//! Rollbacks. CSI cannot revert a volume, so a rollback puts another volume under the name of a PVC.
//!
//! | Stage | File | If it fails here |
//! |---|---|---|
//! | Find the PVCs, and check all that can be checked. The plugin's preview does the same | `targets.rs`, `rivals.rs`, `preflight.rs` | Nothing has changed |
//! | Restore each snapshot to a temporary PVC | `copy.rs`, `placement.rs` | `cleanup.rs` |
//! | Scale the workloads down, if it is asked to. They are scaled up again however it ends | `workloads.rs`, `unready_pods.rs`, `restart.rs`, `workload_status.rs` | `abort.rs` |
//! | Protect both PVs, and reserve the new one for the name | `swap.rs` | `abort.rs` |
//! | Prove that the rest can finish, and delete the old PVC | `holders.rs`, `admission.rs`, `swap.rs` | `abort.rs` |
//! | Make the new PVCs, and give the PVs their reclaim policies back | `finish.rs`, `managers.rs` | It does not fail; it waits |
//!
//! Before any of this, the plugin asks `choice.rs` which snapshots a workload stands for.
//!
//! Our own deletion of an old PVC is the point of no return. Progress is kept in [swap records](snapwarden_model::swap).

mod abort;
mod admission;
mod batch;
pub mod choice;
mod cleanup;
mod copy;
mod failure;
mod finish;
mod holders;
mod managers;
mod manifest;
mod names;
mod placement;
mod preflight;
mod restart;
mod rivals;
mod status;
mod swap;
mod targets;
mod unready_pods;
mod volumes;
mod workload_status;
mod workloads;

use jiff::SignedDuration;
use snapwarden_model::record::Rollback;
use snapwarden_model::{Pv, Pvc, text};

use self::batch::all_checked;
pub use self::failure::RollbackFailure;
use self::failure::{Checked, Stop};
pub use self::names::label_value;
pub use self::preflight::{Preview, PreviewedPvc, preview};
use self::volumes::Volume;
pub(crate) use self::workload_status::RollbackGauges;
use self::workloads::Workloads;
use super::types::{Flow, Step, View, Wait};

const DEFAULT_TIMEOUT: &str = "1h";

pub(super) fn plan(view: &View, rollback: &Rollback) -> Flow {
    view.publish(RollbackGauges::of(rollback));
    carry_out(view, rollback).map_err(|step| status::show(view, rollback, step))
}

/// Finishes or aborts the swap of a rollback that someone has removed in spite of its finalizer.
pub(super) fn plan_orphan(view: &View, pv: &Pv) -> Flow {
    let Some(record) = pv.swap.as_deref().filter(|record| view.is_watched(record.rollback.key().kind)) else {
        return Ok(());
    };
    let reference = &record.rollback;
    if view.get::<Rollback>(&reference.key()).is_some_and(|rollback| rollback.meta.uid == reference.uid) {
        return Ok(());
    }
    // The first PV acts for all.
    let volumes = volumes::of(view, reference);
    if !record.is_foreign && volumes.first().is_none_or(|first| first.pv.meta.key != pv.meta.key) {
        return Ok(());
    }
    view.reread([reference.key()])?;
    if record.is_foreign {
        return cleanup::give_back(view, Volume { pv, record });
    }
    if !volumes::is_past_return(view, &volumes)? {
        return abort::plan(view, &volumes);
    }
    finish::bind_all(view, &volumes)?;
    finish::complete(view, &volumes)?;
    finish::release_all(&volumes)
}

fn carry_out(view: &View, rollback: &Rollback) -> Flow {
    let volumes = volumes::of(view, &rollback.reference());
    if !rollback.has_ended() {
        status::note_temporary(view, rollback, &cleanup::temporary_pvcs(view, rollback))?;
    }
    workload_status::list(view, rollback, &volumes)?;
    if volumes::is_past_return(view, &volumes)? {
        let claims = finish::bind_all(view, &volumes)?;
        if !status::has_recorded_swap(rollback) {
            finish::complete(view, &volumes)?;
            status::record_swap(rollback, &claims)?;
        }
        return finish::release_all(&volumes);
    }
    if rollback.status.outcome.is_none() && !rollback.has_ended() {
        return match advance(view, rollback, &volumes) {
            Ok(()) => Ok(()),
            Err(Stop::Step(step)) => Err(step),
            Err(Stop::Refuse(failure)) => status::record_failure(rollback, &failure),
        };
    }
    abort::plan(view, &volumes)?;
    let unfinished_copy: Option<Wait> = cleanup::plan(view, rollback)?;
    workload_status::follow(view, rollback)?;
    status::end(view, rollback)?;
    unfinished_copy.map_or_else(|| status::let_go(rollback), |wait| Err(wait.into()))
}

/// The way up to the point of no return.
fn advance(view: &View, rollback: &Rollback, volumes: &[Volume]) -> Checked {
    ensure_wanted(view, rollback)?;
    let targets = targets::of(view, rollback)?;
    if volumes.is_empty() {
        rivals::ensure_free(view, rollback, &targets)?;
    }
    if rollback.status.claims.is_empty() && volumes.is_empty() {
        workloads::ensure_authorised(view, rollback)?;
        preflight::check(view, rollback, &targets)?;
    }
    status::admit(view, rollback, &targets)?;

    let restored = targets.iter().map(|target| Ok((target, copy::new_volume(view, rollback, target)?)));
    let pairs = all_checked(restored)?;
    let sources = pairs.iter().map(|(_, new)| new.pvc);
    let to_delete: Vec<&Pvc> = targets.iter().filter_map(|target| target.replaced()).chain(sources).collect();
    let workloads: Workloads = Workloads::of(view, rollback, &targets)?;
    if !workloads.running.is_empty() {
        workloads::ensure_authorised(view, rollback)?;
    }
    let next = swap::advance(view, &rollback.reference(), &pairs, volumes, &workloads);
    // No pod can start on a PVC once its PV is set aside, so a list that is newer than that write holds for good.
    if let Err(Stop::Step(Step::Write(_))) = next {
        workloads::poll_pods(view, volumes);
        await_holders(view, rollback, &to_delete, &workloads)?;
    }
    next
}

/// Goes on once nothing holds `pvcs`.
fn await_holders(view: &View, rollback: &Rollback, pvcs: &[&Pvc], workloads: &Workloads) -> Checked {
    let Some(wait) = holders::check(view, pvcs, workloads)? else { return Ok(()) };
    unready_pods::unblock(view, rollback, pvcs, workloads)?;
    Err(wait.into())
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
    ensure_in_time(view, rollback)
}

fn ensure_in_time(view: &View, rollback: &Rollback) -> Checked {
    let timeout = rollback.timeout.clone().unwrap_or_else(|| DEFAULT_TIMEOUT.into());
    let limit = SignedDuration::try_from(text::duration(timeout.trim()).map_err(RollbackFailure::BadTimeout)?).ok();
    match limit.and_then(|limit| rollback.meta.created?.checked_add(limit).ok()) {
        Some(deadline) if !view.is_before(deadline) => {
            Err(RollbackFailure::TimedOut { after: timeout, doing: rollback.status.message.clone() }.into())
        }
        _ => Ok(()),
    }
}
