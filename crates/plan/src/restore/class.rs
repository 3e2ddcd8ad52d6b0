//! Whether a StorageClass can restore a snapshot at all, and in which volume mode.

use snapwarden_model::record::InTreePlugin;
use snapwarden_model::source::SourceRecord;
use snapwarden_model::{Class, Content, IndexKey, Key, Kind, Snapshot, StorageClass, Str};

use super::Overrides;
use super::messages::{Checked, Refusal, Warning};
use crate::types::{Flow, View};

/// Checks that the StorageClass `name` can restore the snapshot, and gives it if the user may read it.
pub(super) fn check<'a>(
    view: &View<'a>,
    snapshot: &Snapshot,
    content: Option<&Content>,
    source: &SourceRecord,
    name: &Str,
    warnings: &mut Vec<Warning>,
) -> Checked<Option<&'a StorageClass>> {
    let key = Key::global(Kind::StorageClass, name.clone());
    let Some(class) = view.fresh::<StorageClass>(&key)? else {
        if view.may_read(IndexKey::Object(key.clone())) {
            return Err(Refusal::ClassMissing(key).into());
        }
        warnings.push(Warning::ClassUnreadable(key));
        return Ok(None);
    };
    let driver = match content {
        Some(content) => Some(&*content.driver),
        None => guess_driver(view, snapshot, source)?,
    };
    warnings.extend(driver.is_none().then_some(Warning::DriverUnchecked(key)));
    ensure_restores_for(class, driver.unwrap_or_else(|| driver_of(class)))?;
    Ok(Some(class))
}

/// external-provisioner compares the class's provisioner with the snapshot's driver, and CSI migration translates that
/// field for Portworx alone.
pub(crate) fn ensure_restores_for(class: &StorageClass, driver: &str) -> Result<(), Refusal> {
    let (key, provisioner) = (class.meta.key.clone(), class.provisioner.clone());
    match InTreePlugin::named(&provisioner) {
        _ if driver_of(class) != driver => Err(Refusal::OtherDriver { class: key, provisioner, driver: driver.into() }),
        None | Some(InTreePlugin::Portworx) => Ok(()),
        Some(_) => Err(Refusal::InTreeClass { class: key, provisioner, driver: driver.into() }),
    }
}

/// The CSI driver that serves the volumes of `class`.
pub(crate) fn driver_of(class: &StorageClass) -> &str {
    InTreePlugin::named(&class.provisioner).map_or(&*class.provisioner, |plugin| plugin.driver())
}

/// The snapshot's driver, for a user who may not read its content.
fn guess_driver<'a>(view: &View<'a>, snapshot: &Snapshot, source: &SourceRecord) -> Flow<Option<&'a str>> {
    let key = snapshot.class.clone().map(|name| Key::class(snapshot.family, name));
    if let Some(class) = key.filter(|key| view.is_watched(key.kind)).and_then(|key| view.get::<Class>(&key)) {
        return Ok(Some(&class.driver));
    }
    Ok(of_source(view, source)?.map(driver_of))
}

/// The StorageClass of the source PVC, as it is today.
pub(super) fn of_source<'a>(view: &View<'a>, source: &SourceRecord) -> Flow<Option<&'a StorageClass>> {
    source.storage_class.clone().map_or(Ok(None), |name| view.fresh(&Key::global(Kind::StorageClass, name)))
}

/// Mounting a block volume's bytes as a file system can be used against the node, so an administrator must allow it.
pub(super) fn volume_mode(
    content: Option<&Content>,
    source: &SourceRecord,
    overrides: &Overrides,
    warnings: &mut Vec<Warning>,
) -> Result<Str, Refusal> {
    let recorded = Some(&source.volume_mode).filter(|mode| !mode.is_empty());
    let from = content.and_then(|content| content.volume_mode.as_ref()).or(recorded);
    let to = overrides.volume_mode.as_ref().or(from).cloned().unwrap_or_else(|| "Filesystem".into());
    match (from.filter(|from| **from != to), content) {
        (Some(from), Some(content)) if !content.allows_mode_change => {
            return Err(Refusal::ModeChange { content: content.meta.key.clone(), from: from.clone(), to });
        }
        (Some(from), None) => warnings.push(Warning::ModeUnchecked { from: from.clone(), to: to.clone() }),
        _ => {}
    }
    Ok(to)
}
