//! Reads a schedule, and the objects that its rules look at.

use anyhow::{Context, Result, bail};
use jiff::tz::TimeZone;
use snapwarden_model::wire::schedule::Mode;
use snapwarden_model::{Family, Key, Kind, Record, Schedule, Scope, Time};
use snapwarden_plan::schedule::ValidSpec;

use crate::cluster::api::{Api, Error, Object};
use crate::cluster::inventory::Inventory;

/// The schedule that `object` is.
pub fn schedule(object: &Object) -> Result<&Schedule> {
    match &object.record {
        Record::Schedule(schedule) => Ok(schedule),
        Record::Unreadable(it) => bail!("{} cannot be decoded: {}", it.meta.key, it.reason),
        other => bail!("{} is not a schedule", other.key()),
    }
}

pub fn valid_spec(schedule: &Schedule) -> Result<ValidSpec> {
    let spec = ValidSpec::of(schedule);
    spec.with_context(|| format!("{} is not ready, so it makes and deletes nothing", schedule.meta.key))
}

/// The PVCs, snapshots and namespaces from which the series of `schedule` follow. A ClusterSnapshotSchedule is read in
/// every namespace, unless `only` names one.
pub async fn read_series<'a>(api: &'a Api, schedule: &Schedule, only: Option<&str>) -> Result<Inventory<'a>, Error> {
    let namespace = match schedule.scope {
        Scope::Namespaced => &schedule.meta.key.namespace,
        Scope::Cluster => only.unwrap_or_default(),
    };
    let (label, value) = schedule.label();
    let labelled = format!("{label}={value}");
    let groups = match api.list_matching(Kind::Snapshot(Family::Group), namespace, &labelled).await {
        Err(Error::NotServed(_) | Error::Forbidden(_)) if schedule.spec.mode == Mode::Each => Vec::new(),
        listed => listed?,
    };
    // The members of a group do not carry the label.
    let selector = if groups.is_empty() { &labelled } else { "" };
    let singles = api.list_matching(Kind::Snapshot(Family::Single), namespace, selector).await?;
    let namespaces = match (schedule.scope, namespace) {
        (Scope::Namespaced, _) => Vec::new(),
        (Scope::Cluster, "") => api.list(Kind::Namespace, "").await?,
        (Scope::Cluster, name) => vec![api.get(&Key::global(Kind::Namespace, name)).await?],
    };
    let mut inventory = Inventory::new(api, namespace.into());
    inventory.take_list(Kind::Pvc, Some(api.list(Kind::Pvc, namespace).await?));
    [groups, singles, namespaces].into_iter().flatten().for_each(|object| inventory.add(object));
    Ok(inventory)
}

/// `time` as the clocks of a schedule's zone show it.
pub fn local_time(time: Time, zone: &TimeZone) -> String {
    time.to_zoned_datetime(zone.clone()).strftime("%F %T %Z").to_string()
}
