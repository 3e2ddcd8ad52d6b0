//! The scratch volume: what to ask the driver for, and whether what came back is that.

use snapwarden_model::call::{Access, AccessMode, Capability, DriverInfo, ScratchVolume, SecretRef, VolumeRequest};
use snapwarden_model::drill::Scratch;
use snapwarden_model::record::InTreePlugin;
use snapwarden_model::source::{SourceRecord, VolumeRecord};
use snapwarden_model::{Content, Key, Kind, Parameters, StorageClass, Str, keys, names, quantity};

use super::hazard::{self, Hazard};
use crate::resolve::parameters;
use crate::restore;
use crate::types::{BadParameters, Drills, View};

/// Drivers that look up the PVC whose uid is in the volume's name, so that no direct call can work.
const NEED_A_PVC: [&str; 2] = ["csi.trident.netapp.io", "csi.hpe.com"];

/// Why a drill is skipped.
#[derive(Debug, thiserror::Error)]
pub(super) enum Obstacle {
    #[error("driver {0} cannot create volumes: it lacks the capability CREATE_DELETE_VOLUME")]
    NoVolumes(Str),
    #[error("driver {0} makes a volume only for a real PVC: restore the snapshot to one to test it")]
    NeedsPvc(Str),
    #[error("{0} has no source record, as is so for imports and for snapshots that another controller took")]
    NoRecord(Key),
    #[error("{0} is being deleted, or has no snapshot handle")]
    Unusable(Key),

    #[error("{0}, the class to drill with, does not exist or cannot be read")]
    StorageClassMissing(Key),
    #[error("{class} {hazard}. {}", way_on(origin, class, hazard))]
    Hazard { origin: Key, class: Key, hazard: Hazard },
    #[error("{0} is for driver {1}")]
    WrongDriver(Key, Str),
    #[error(
        "{class} has the in-tree provisioner {provisioner}, whose parameters are not the driver's. {}",
        another_class(origin)
    )]
    InTree { origin: Key, class: Key, provisioner: Str },
    #[error("{0} cannot be used: {1}")]
    BadParameters(Key, BadParameters),
    #[error("the source claim's access modes, {0:?}, have no equal in CSI")]
    AccessModes(Vec<Str>),
    #[error("the snapshot needs {needed} bytes, and a drill may use at most {limit}")]
    TooLarge { needed: i64, limit: i64 },
}

/// What an admin can do about a hazard in `class`, which stands in for the source PVC's class `origin`, or is that.
fn way_on(origin: &Key, class: &Key, hazard: &Hazard) -> String {
    let (annotation, other) = (keys::DRILL_WITH, another_class(origin));
    match hazard {
        Hazard::Retain => format!("{other}. To allow this one, annotate {class} with {annotation}={}", class.name),
        _ => other,
    }
}

fn another_class(origin: &Key) -> String {
    format!("To drill with another class of the same driver, annotate {origin} with {}=CLASS", keys::DRILL_WITH)
}

pub(super) fn scratch(view: &View, content: &Content, serial: u32, drills: &Drills) -> Result<Scratch, Obstacle> {
    let key = || content.meta.key.clone();
    let driver = view.at.driver.filter(|driver| driver.creates_volumes);
    let driver = driver.ok_or_else(|| Obstacle::NoVolumes(content.driver.clone()))?;
    if NEED_A_PVC.contains(&&*driver.name) {
        return Err(Obstacle::NeedsPvc(driver.name.clone()));
    }
    let handle = content.status.handle.clone().filter(|_| !content.meta.is_terminating());
    let handle = handle.ok_or_else(|| Obstacle::Unusable(key()))?;
    let source =
        content.source_record.as_ref().and_then(|stored| stored.read()).ok_or_else(|| Obstacle::NoRecord(key()))?;
    let volume = source.volume.as_ref().ok_or_else(|| Obstacle::NoRecord(key()))?;

    let (parameters, secret) = match &source.storage_class {
        Some(class) => from_class(view, content, class, &source.pvc, &volume.name)?,
        None => (Parameters::new(), None),
    };

    let min_bytes = content.status.size.or_else(|| quantity::stored(source.size.as_ref()?));
    if let Some((needed, limit)) = min_bytes.zip(drills.max_bytes).filter(|(needed, limit)| needed > limit) {
        return Err(Obstacle::TooLarge { needed, limit });
    }
    let request = VolumeRequest {
        name: names::scratch_volume(&content.meta.uid, serial),
        snapshot: handle,
        min_bytes,
        max_bytes: drills.max_bytes,
        parameters,
        topology: if driver.has_topology { volume.topology.clone() } else { Vec::new() },
    };
    let capabilities =
        capabilities(&source, volume, driver).ok_or_else(|| Obstacle::AccessModes(source.access_modes.clone()))?;
    Ok(Scratch {
        request,
        capabilities,
        secret,
        attempt: 0,
        unsettled: false,
        failures: 0,
        volume: None,
        checked: true,
        busy_since: None,
        searches: 0,
    })
}

/// Why a recorded request must not be sent, nor its volume deleted.
pub(super) fn recheck(view: &View, content: &Content, scratch: &Scratch) -> Option<Obstacle> {
    let in_parameters = hazard::of_parameters(&scratch.request.parameters);
    // A class that changes after it was checked has no bearing on a volume that was asked for before.
    if scratch.checked && in_parameters.is_none() {
        return None;
    }
    let class = Key::global(Kind::StorageClass, source_class(content).unwrap_or_default());
    let hazard = in_parameters.or_else(|| hazard::of_policy(storage_class(view, &class)?))?;
    Some(Obstacle::Hazard { origin: class.clone(), class, hazard })
}

/// The role of a snapshot controller need not allow a watch of StorageClasses.
fn storage_class<'a>(view: &View<'a>, key: &Key) -> Option<&'a StorageClass> {
    if view.is_watched(key.kind) { view.get(key) } else { None }
}

/// The name of the source PVC's StorageClass.
pub(super) fn source_class(content: &Content) -> Option<Str> {
    content.source_record.as_ref()?.read()?.storage_class
}

/// The parameters and the Secret with which the StorageClass `class`, or the one that it names, would make `volume`
/// for `pvc`.
fn from_class(
    view: &View,
    content: &Content,
    class: &Str,
    pvc: &Str,
    volume: &str,
) -> Result<(Parameters, Option<SecretRef>), Obstacle> {
    let get = |name: &Str| {
        let key = Key::global(Kind::StorageClass, name.clone());
        storage_class(view, &key).ok_or(Obstacle::StorageClassMissing(key))
    };
    let origin = get(class)?;
    let class = origin.drill_with.as_ref().map_or(Ok(origin), get)?;
    let key = class.meta.key.clone();
    if InTreePlugin::named(&class.provisioner).is_some() {
        return Err(Obstacle::InTree {
            origin: origin.meta.key.clone(),
            class: key,
            provisioner: class.provisioner.clone(),
        });
    }
    if restore::ensure_restores_for(class, &content.driver).is_err() {
        return Err(Obstacle::WrongDriver(key, class.provisioner.clone()));
    }
    if let Some(hazard) = hazard::of_class(class) {
        return Err(Obstacle::Hazard { origin: origin.meta.key.clone(), class: key, hazard });
    }
    let pvc = Key::pvc(content.snapshot.namespace.clone(), pvc.clone());
    let secret = parameters::check_size(&class.parameters)
        .and_then(|()| parameters::provisioner_secret(&class.parameters, &pvc, volume))
        .map_err(|bad| Obstacle::BadParameters(key, bad))?;
    Ok((parameters::for_driver(&class.parameters), secret))
}

/// The whole of how the source was used, once for each access mode. Every call of a drill gets this same list.
fn capabilities(source: &SourceRecord, volume: &VolumeRecord, driver: &DriverInfo) -> Option<Vec<Capability>> {
    let access = match &*source.volume_mode {
        "Block" => Access::Block,
        _ => {
            Access::Mount { fs_type: volume.fs_type.clone().unwrap_or_default(), options: volume.mount_options.clone() }
        }
    };
    let capability = |mode: &Str| {
        let mode = match (&**mode, driver.counts_writers) {
            ("ReadWriteOnce", true) => AccessMode::SingleNodeMultiWriter,
            ("ReadWriteOncePod", true) => AccessMode::SingleNodeSingleWriter,
            ("ReadWriteOnce" | "ReadWriteOncePod", false) => AccessMode::SingleNodeWriter,
            ("ReadOnlyMany", _) => AccessMode::MultiNodeReaderOnly,
            ("ReadWriteMany", _) => AccessMode::MultiNodeMultiWriter,
            _ => return None,
        };
        Some(Capability { access: access.clone(), mode })
    };
    source.access_modes.iter().map(capability).collect::<Option<Vec<_>>>().filter(|all| !all.is_empty())
}

/// What is wrong with the size of `volume`. A driver may leave the size out.
pub(super) fn misfit(request: &VolumeRequest, volume: &ScratchVolume) -> Option<String> {
    let bytes = volume.bytes?;
    let small = request.min_bytes.filter(|min| bytes < *min).map(|min| format!("less than the snapshot's {min}"));
    let large = request.max_bytes.filter(|max| bytes > *max).map(|max| format!("more than the limit of {max}"));
    small.or(large).map(|fault| format!("the restored volume has {bytes} bytes, which is {fault}"))
}

/// The part of `wanted` that the driver did not confirm. An old driver silently drops the fields that it does not know.
pub(super) fn unconfirmed(wanted: &Capability, confirmed: &[Capability]) -> Option<&'static str> {
    let dropped = |given: &Capability| match (&wanted.access, &given.access) {
        (Access::Block, Access::Block) => None,
        (Access::Mount { fs_type, options }, Access::Mount { fs_type: given_type, options: given_options }) => {
            if !fs_type.is_empty() && fs_type != given_type {
                Some("file system")
            } else {
                (!options.0.iter().all(|option| given_options.0.contains(option))).then_some("mount options")
            }
        }
        _ => Some("volume mode"),
    };
    let same_mode = confirmed.iter().filter(|given| given.mode == wanted.mode);
    same_mode.map(dropped).min().unwrap_or(Some("access mode"))
}
