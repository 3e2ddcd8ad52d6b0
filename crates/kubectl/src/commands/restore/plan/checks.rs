//! One check for each way in which a restore goes wrong.

use snapwarden_diagnose::{Lookup, Visibility};
use snapwarden_model::record::InTreePlugin;
use snapwarden_model::source::SourceRecord;
use snapwarden_model::{Class, Content, Key, Kind, Snapshot, StorageClass, Str};

use super::messages::{Refusal, Warning};
use super::overrides::Overrides;
use super::size::{Bytes, bytes};

pub(super) fn usable(snapshot: &Snapshot) -> Result<(), Refusal> {
    if snapshot.meta.is_terminating() {
        return Err(Refusal::Terminating(snapshot.meta.key.clone()));
    }
    if snapshot.is_ready() { Ok(()) } else { Err(Refusal::NotReady(snapshot.meta.key.clone())) }
}

pub(super) fn size(snapshot: &Snapshot, source: &SourceRecord, overrides: &Overrides) -> Result<i64, Refusal> {
    let least = snapshot.status.size.as_deref().and_then(bytes);
    match (overrides.size, least) {
        (Some(asked), Some(least)) if asked < least => {
            Err(Refusal::TooSmall { asked: Bytes(asked), least: Bytes(least) })
        }
        (Some(asked), _) => Ok(asked),
        (None, _) => least.max(source.size.as_deref().and_then(bytes)).ok_or(Refusal::NoSize),
    }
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

/// Checks that the StorageClass `name` can restore the snapshot, and gives it if the user may read it.
pub(super) fn class<'a>(
    visibility: &Visibility<'a>,
    snapshot: &Snapshot,
    content: Option<&Content>,
    source: &SourceRecord,
    name: &Str,
    warnings: &mut Vec<Warning>,
) -> Result<Option<&'a StorageClass>, Refusal> {
    let storage_class = |name: &Str| visibility.get::<StorageClass>(&Key::global(Kind::StorageClass, name.clone()));
    let key = Key::global(Kind::StorageClass, name.clone());
    let class = match storage_class(name) {
        Lookup::Missing => return Err(Refusal::ClassMissing(key)),
        seen => seen.found(),
    };
    let of_class = || {
        let class = visibility.get::<Class>(&Key::class(snapshot.family, snapshot.class.clone()?)).found()?;
        Some(&*class.driver)
    };
    let of_source = || Some(driver_of(storage_class(source.storage_class.as_ref()?).found()?));
    // external-provisioner compares the class's provisioner with the snapshot's driver, and CSI migration translates
    // that field for Portworx alone.
    let in_tree = class.and_then(|class| InTreePlugin::named(&class.provisioner));
    let in_tree = in_tree.filter(|plugin| *plugin != InTreePlugin::Portworx);
    match (class, content.map(|content| &*content.driver).or_else(of_class).or_else(of_source)) {
        (Some(class), Some(driver)) if driver_of(class) != driver => {
            Err(Refusal::OtherDriver { class: key, provisioner: class.provisioner.clone(), driver: driver.into() })
        }
        (Some(class), _) if in_tree.is_some() => Err(Refusal::InTreeClass {
            class: key,
            provisioner: class.provisioner.clone(),
            driver: driver_of(class).into(),
        }),
        (Some(_), Some(_)) => Ok(class),
        _ => {
            warnings.extend((source.storage_class.as_ref() != Some(name)).then_some(Warning::DriverUnchecked(key)));
            Ok(class)
        }
    }
}

/// The CSI driver that serves the volumes of `class`.
fn driver_of(class: &StorageClass) -> &str {
    InTreePlugin::named(&class.provisioner).map_or(&*class.provisioner, |plugin| plugin.driver())
}

/// An option's value can be a credential, so only its name is given.
pub(super) fn mount_options(visibility: &Visibility, source: &SourceRecord, class: &StorageClass) -> Option<Warning> {
    let of_class = || {
        let key = Key::global(Kind::StorageClass, source.storage_class.clone()?);
        Some(&visibility.get::<StorageClass>(&key).found()?.mount_options)
    };
    let had = source.volume.as_ref().map(|volume| &volume.mount_options).or_else(of_class)?;
    // One entry may hold several options.
    let has: Vec<&str> = class.mount_options.0.iter().flat_map(|entry| entry.split(',')).map(str::trim).collect();
    let lacking = had.0.iter().filter(|entry| entry.split(',').any(|option| !has.contains(&option.trim())));
    let without_value = |entry: &String| entry.split_once('=').map_or(entry.clone(), |(name, _)| format!("{name}=..."));
    let options: Vec<String> = lacking.map(without_value).collect();
    (!options.is_empty()).then(|| Warning::MountOptions { class: class.meta.key.clone(), options })
}
