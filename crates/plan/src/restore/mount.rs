//! Whether a restored volume can be mounted as its source was. A class can have been changed since, and the file system
//! and the Secrets of a PV cannot be corrected afterwards.

use std::collections::BTreeMap;

use snapwarden_model::keys::RESERVED_PREFIX;
use snapwarden_model::record::MOUNT_SECRETS;
use snapwarden_model::source::{MountOptions, SourceRecord};
use snapwarden_model::{Key, Pv, StorageClass, Str, parameter};

use super::messages::{Checked, Refusal, Warning};
use super::{Purpose, Request, class};
use crate::types::View;

/// What nearly every driver formats and mounts with when a PV names no file system.
const DEFAULT_FILE_SYSTEM: &str = "ext4";
const PER_VOLUME: [&str; 2] = ["${pvc.name}", "${pv.name}"];
/// The mount options of NFS, SMB and CephFS by whose value a server accepts or refuses a mount.
const DECISIVE_OPTIONS: [&str; 13] = [
    "vers",
    "minorversion",
    "proto",
    "port",
    "addr",
    "sec",
    "xprtsec",
    "username",
    "password",
    "domain",
    "credentials",
    "name",
    "secret",
];

/// What the class alone tells, before anything is made.
pub(super) fn check_class(
    view: &View,
    request: &Request,
    class: &StorageClass,
    source: &SourceRecord,
    volume_mode: &str,
) -> Checked<Vec<Warning>> {
    let (file_system, options) = match &source.volume {
        Some(volume) => (volume.fs_type.clone(), Some(&volume.mount_options)),
        None => {
            class::of_source(view, source)?.map_or((None, None), |it| (file_system_of(it), Some(&it.mount_options)))
        }
    };
    let is_mounted = volume_mode != "Block";
    if let (Some(has), Some(gets), true) = (&file_system, file_system_of(class), is_mounted) {
        ensure_file_system(has, &gets)?;
    }
    match request.purpose {
        Purpose::Replacement { old, .. } => {
            ensure_class_suits(class, request.pvc, old)?;
            Ok(Vec::new())
        }
        Purpose::Lasting { .. } => {
            let lacking = options.filter(|_| is_mounted).and_then(|had| lacking_options(had, class));
            let source_pvc = Key::pvc(request.snapshot.meta.key.namespace.clone(), source.pvc.clone());
            let of_source = secrets_of(class, &source_pvc);
            let secrets = secrets_of(class, request.pvc).into_iter();
            let own = secrets.filter(|(role, secret)| of_source.get(role) != Some(secret));
            Ok(own.map(|(_, secret)| Warning::OwnSecret(secret)).chain(lacking).collect())
        }
    }
}

/// Checks the PV that is to take the place of `old`, and gives the mount options that it needs for that.
///
/// `recorded` is the file system that the snapshot is known to hold.
pub(crate) fn check_volume(new: &Pv, old: Option<&Pv>, recorded: Option<&Str>) -> Result<MountOptions, Refusal> {
    let of_pv = |pv: &Pv| Some(pv.csi.as_ref()?.fs_type.clone().unwrap_or_default());
    let has = recorded.cloned().or_else(|| of_pv(old?));
    if let (Some(has), Some(gets), true) = (has, of_pv(new), new.volume_mode.as_deref() != Some("Block")) {
        ensure_file_system(&has, &gets)?;
    }
    let Some(old) = old else { return Ok(new.mount_options.clone()) };
    match old.mount_secrets.iter().find(|secret| !new.mount_secrets.contains(secret)) {
        Some((role, _)) => Err(Refusal::MountDiffers((*role).into())),
        None => merged_options(&old.mount_options, &new.mount_options),
    }
}

fn ensure_class_suits(class: &StorageClass, pvc: &Key, old: Option<&Pv>) -> Result<(), Refusal> {
    let is_per_volume =
        |key: &String| class.parameters.get(key).is_some_and(|it| PER_VOLUME.iter().any(|t| it.contains(t)));
    let mut parameters =
        MOUNT_SECRETS.iter().flat_map(|role| ["name", "namespace"].map(|part| parameter_key(role, part)));
    if let Some(parameter) = parameters.find(is_per_volume) {
        return Err(Refusal::SecretPerVolume { class: class.meta.key.clone(), parameter: parameter.into() });
    }
    let Some(old) = old else { return Ok(()) };
    let secrets = secrets_of(class, pvc);
    let differs =
        |(role, had): &&(&str, Str)| secrets.get(role).is_some_and(|gets| !gets.contains("${") && **gets != **had);
    match old.mount_secrets.iter().find(differs) {
        Some((role, _)) => Err(Refusal::MountDiffers((*role).into())),
        None => merged_options(&old.mount_options, &class.mount_options).map(drop),
    }
}

fn ensure_file_system(has: &str, gets: &str) -> Result<(), Refusal> {
    let [has, gets] = [has, gets].map(|it| if it.is_empty() { DEFAULT_FILE_SYSTEM.into() } else { it.to_lowercase() });
    let is_mountable = has == gets || (gets == "ext4" && matches!(&*has, "ext2" | "ext3"));
    if is_mountable { Ok(()) } else { Err(Refusal::FileSystem { has: has.into(), gets: gets.into() }) }
}

fn file_system_of(class: &StorageClass) -> Option<Str> {
    let named = class.parameters.iter().find(|(key, value)| parameter::plain(key) == "fstype" && !value.is_empty());
    named.map(|(_, value)| value.as_str().into())
}

/// The Secrets that `class` gives the volume of `pvc`, each as `NAMESPACE/NAME`.
fn secrets_of(class: &StorageClass, pvc: &Key) -> BTreeMap<&'static str, String> {
    let secret = |role: &'static str| {
        let [namespace, name] = ["namespace", "name"].map(|part| class.parameters.get(&parameter_key(role, part)));
        let template = format!("{}/{}", namespace?, name?);
        Some((role, template.replace("${pvc.namespace}", &pvc.namespace).replace("${pvc.name}", &pvc.name)))
    };
    MOUNT_SECRETS.into_iter().filter_map(secret).collect()
}

fn parameter_key(role: &str, part: &str) -> String {
    format!("{RESERVED_PREFIX}{role}-{part}")
}

/// Each option by itself. One entry may hold several, and an SELinux context has commas within its quotes.
fn each_option(options: &MountOptions) -> impl Iterator<Item = &str> {
    let entries = options.0.iter();
    entries.flat_map(|entry| entry.splitn(if entry.contains('"') { 1 } else { usize::MAX }, ',')).map(str::trim)
}

/// An option's value can be a credential, so messages give only its name.
fn name_of(option: &str) -> String {
    option.split_once('=').map_or_else(|| option.into(), |(name, _)| format!("{name}=..."))
}

/// An option's name, in one spelling, and its value.
fn parse(option: &str) -> (&str, Option<&str>) {
    let (name, value) = option.split_once('=').map_or((option, None), |(name, value)| (name, Some(value)));
    let name = match (name, value) {
        ("nfsvers", _) => "vers",
        ("user", Some(_)) => "username",
        ("pass", _) => "password",
        _ => name,
    };
    (name, value)
}

/// The old volume's options, and those that only the new one has.
///
/// A class's options are often tuned, and the workload has run with the old values. But of two values for a decisive
/// option, either may be wrong.
fn merged_options(old: &MountOptions, new: &MountOptions) -> Result<MountOptions, Refusal> {
    let has = |options: &MountOptions, option: &str| each_option(options).any(|it| parse(it) == parse(option));
    let lacking: Vec<&str> = each_option(old).filter(|option| !has(new, option)).collect();
    if lacking.is_empty() {
        return Ok(new.clone());
    }
    let differs = |option: &&str| !has(old, option) && lacking.iter().any(|it| parse(it).0 == parse(option).0);
    let (differing, kept): (Vec<&str>, Vec<&str>) = each_option(new).partition(differs);
    match differing.into_iter().find(|option| DECISIVE_OPTIONS.contains(&parse(option).0)) {
        Some(option) => Err(Refusal::MountDiffers(format!("mount option {}", name_of(option)))),
        None => Ok(MountOptions(kept.into_iter().chain(lacking).map(String::from).collect())),
    }
}

fn lacking_options(had: &MountOptions, class: &StorageClass) -> Option<Warning> {
    let lacking = each_option(had).filter(|option| each_option(&class.mount_options).all(|it| it != *option));
    let options: Vec<String> = lacking.map(name_of).collect();
    (!options.is_empty()).then(|| Warning::MountOptions { class: class.meta.key.clone(), options })
}
