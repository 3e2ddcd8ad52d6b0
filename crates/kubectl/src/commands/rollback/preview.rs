//! What a rollback would do, and whatever would make the operator refuse it at once.

use anyhow::{Result, bail, ensure};
use snapwarden_model::record::{Pod, StatefulSet, Variant};
use snapwarden_model::wire::rollback::Spec;
use snapwarden_model::{Family, Key, Kind, Pvc, Snapshot, Str, Time};
use snapwarden_plan::rollback::{self, RollbackFailure};

use crate::args::target::{self, Target};
use crate::cluster::api::{Api, Error, Object};
use crate::output;
use crate::output::terminal;

pub struct Preview {
    pub spec: Spec,
    /// The name of the snapshot, group or PVC that has the data.
    pub source: Str,
    /// One sentence for each PVC.
    pub lines: Vec<String>,
    /// The PVCs that have a volume to keep.
    pub replaced: Vec<Key>,
}

pub async fn of_snapshot(api: &Api, target: &Target, to: Option<&Str>) -> Result<Preview> {
    let object = target.find(api).await?;
    let subject = target::snapshot(&object)?;
    let (key, name) = (&subject.meta.key, Some(subject.meta.key.name.clone()));
    ensure!(!subject.meta.is_terminating(), RollbackFailure::Terminating(key.clone()));
    ensure!(subject.is_ready(), RollbackFailure::NotReady(key.clone()));
    let (spec, snapshots) = match subject.family {
        Family::Single => (Spec { volume_snapshot_name: name, ..Spec::default() }, vec![subject.clone()]),
        Family::Group => {
            ensure!(target.kind == Some(key.kind), "{key} is a group: add --group");
            ensure!(to.is_none(), "a group takes no --to: each member goes to the PVC that it was taken of");
            let all = api.list(Kind::Snapshot(Family::Single), &api.namespace).await?;
            let members = records::<Snapshot>(&all).into_iter().filter(|it| it.is_owned_by(subject));
            (Spec { volume_group_snapshot_name: name, ..Spec::default() }, members.cloned().collect())
        }
    };
    ensure!(!snapshots.is_empty(), "{key} has no members");
    let age = subject.status.created.map(|time| format!(", taken {} ago", output::age(time, Time::now())));
    let data = format!("the data of {} {}{}", key.kind, key.name, age.unwrap_or_default());
    let pvc_of = |snapshot| match to {
        Some(name) => Ok(Key::pvc(api.namespace.clone(), name.clone())),
        None => rollback::pvc_of(snapshot),
    };
    let pvcs = snapshots.iter().map(pvc_of).collect::<Result<Vec<_>, _>>()?;
    describe(api, Spec { claim_name: to.cloned(), ..spec }, key, pvcs, &data).await
}

pub async fn of_pvc(api: &Api, from: &Str, to: &Str) -> Result<Preview> {
    let [from, to] = [from, to].map(|name| Key::pvc(api.namespace.clone(), name.clone()));
    ensure!(from != to, "--from-claim and --to name the same PVC");
    let object = api.get(&from).await?;
    ensure!(Pvc::of(&object.record).is_some_and(|pvc| pvc.volume.is_some()), RollbackFailure::Unbound(from));
    let spec = Spec { from_claim: Some(from.name.clone()), claim_name: Some(to.name.clone()), ..Spec::default() };
    describe(api, spec, &from, vec![to], &format!("the volume of {}, which is then deleted", from.name)).await
}

async fn describe(api: &Api, spec: Spec, source: &Key, mut pvcs: Vec<Key>, data: &str) -> Result<Preview> {
    pvcs.sort();
    let (mut lines, mut replaced) = (Vec::new(), Vec::new());
    for key in pvcs {
        let has_volume = match api.get(&key).await {
            Ok(object) => Pvc::of(&object.record).is_some_and(|pvc| pvc.volume.is_some()),
            Err(Error::NotFound(_)) => false,
            Err(Error::Forbidden(_)) => true,
            Err(error) => return Err(error.into()),
        };
        let old = match has_volume {
            true => "Its present volume will be kept under another name",
            false => "It has no volume at present",
        };
        lines.push(format!("{key} will get {data}. {old}."));
        replaced.extend(has_volume.then_some(key));
    }
    let used: Vec<&Key> = replaced.iter().chain(Some(source).filter(|key| key.kind == Kind::Pvc)).collect();
    ensure_unused(api, &used).await?;
    Ok(Preview { spec, source: source.name.clone(), lines, replaced })
}

/// The operator checks this again, so a user who may not list pods loses only the early answer.
async fn ensure_unused(api: &Api, pvcs: &[&Key]) -> Result<()> {
    let pods = match api.list(Kind::Pod, &api.namespace).await {
        Err(Error::Forbidden(_)) => {
            terminal::warn("you may not list pods, so only the operator can tell whether one uses the PVC");
            return Ok(());
        }
        pods => pods?,
    };
    let users = rollback::users(records::<Pod>(&pods), pvcs);
    if users.is_empty() {
        return Ok(());
    }
    let has_set = users.iter().any(|pod| pod.workload.as_ref().is_some_and(|(kind, _)| &**kind == "StatefulSet"));
    let sets = api.list(Kind::StatefulSet, &api.namespace).await;
    if has_set && sets.is_err() {
        terminal::warn("check the StatefulSet first: with `whenScaled: Delete`, scaling down deletes its PVCs");
    }
    let sets = sets.unwrap_or_default();
    bail!(rollback::in_use(&users, &records::<StatefulSet>(&sets), pvcs))
}

fn records<T: Variant>(objects: &[Object]) -> Vec<&T> {
    objects.iter().filter_map(|object| T::of(&object.record)).collect()
}
