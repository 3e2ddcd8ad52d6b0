//! The source of a snapshot: one PVC, or all that a selector matches, and their PVs.

use snapwarden_model::record::snapshot::Source;
use snapwarden_model::record::{CsiVolume, Migration, Variant};
use snapwarden_model::selector::{Selector, Test};
use snapwarden_model::source::{SourceRecord, VolumeRecord};
use snapwarden_model::{Content, IndexKey, Key, Kind, Parameters, Pv, Pvc, Snapshot, StorageClass, Str};

use crate::types::{View, Wait};

/// The most PVCs in one group. Their entries must fit into the status of one object.
pub(crate) const MAX_PVCS: usize = 1000;
/// The most places that a source record lists for one volume.
const MAX_TOPOLOGIES: usize = 64;

/// A PVC and the CSI PV that is bound to it.
#[derive(Clone, Copy)]
pub struct Bound<'a> {
    pub pvc: &'a Pvc,
    pub volume: &'a Pv,
    pub csi: &'a CsiVolume,
}

/// The PVCs that `snapshot` names or selects, in order of their names. Only an import has none.
pub fn claims<'a>(view: &View<'a>, snapshot: &Snapshot) -> Result<Vec<&'a Pvc>, Wait> {
    let selector = match &snapshot.source {
        Source::Import(_) => return Ok(Vec::new()),
        Source::Pvc(key) => return Ok(vec![view.get(key).ok_or_else(|| Wait::ClaimMissing(key.clone()))?]),
        Source::Selector(selector) => (**selector).as_ref().map_err(|bad| Wait::BadSelector(bad.clone()))?,
    };
    let namespace = &snapshot.meta.key.namespace;
    let mut claims: Vec<&Pvc> = candidates(view, Kind::Pvc, namespace, selector);
    claims.retain(|pvc| selector.matches(&pvc.labels));
    claims.sort_by_key(|pvc| &pvc.meta.key);
    claims.dedup_by_key(|pvc| &pvc.meta.key);
    match claims.len() {
        0 => Err(Wait::NoClaims(namespace.clone())),
        1..=MAX_PVCS => Ok(claims),
        found => Err(Wait::TooManyClaims { found, limit: MAX_PVCS }),
    }
}

/// Objects that `selector` may match: those with a label that it lists, and all of them only if it lists none.
pub(crate) fn candidates<'a, T: Variant>(
    view: &View<'a>,
    kind: Kind,
    namespace: &Str,
    selector: &Selector,
) -> Vec<&'a T> {
    let Some((label, values)) = selector.enumerated().next() else {
        return view.find(IndexKey::All { kind, namespace: namespace.clone() });
    };
    let index_key = |value: &Str| IndexKey::Labelled {
        kind,
        namespace: namespace.clone(),
        label: label.clone(),
        value: value.clone(),
    };
    values.iter().flat_map(|value| view.find(index_key(value))).collect()
}

impl<'a> Bound<'a> {
    pub fn of_pvc(view: &View<'a>, pvc: &'a Pvc) -> Result<Bound<'a>, Wait> {
        let key = pvc.volume.as_ref().ok_or_else(|| unbound(view, pvc))?;
        let (of, named) = (|| pvc.meta.key.clone(), || key.clone());
        let volume: &Pv = view.get(key).ok_or_else(|| Wait::VolumeMissing { pvc: of(), volume: named() })?;
        let csi = volume.csi.as_ref().ok_or_else(|| match volume.migration.as_deref() {
            Some(Migration::Failed(problem)) => {
                Wait::NoVolumeHandle { pvc: of(), volume: named(), reason: problem.to_string().into() }
            }
            _ => Wait::VolumeNotCsi { pvc: of(), volume: named() },
        })?;
        let agrees = volume.pvc.as_ref() == Some(&pvc.meta.key)
            && volume.pvc_uid.as_ref().is_none_or(|uid| *uid == pvc.meta.uid);
        if agrees { Ok(Bound { pvc, volume, csi }) } else { Err(Wait::VolumeMisbound { pvc: of(), volume: named() }) }
    }

    pub(crate) fn of_volume(view: &View<'a>, volume: &'a Pv) -> Option<Bound<'a>> {
        let bound = Bound::of_pvc(view, view.get(volume.pvc.as_ref()?)?).ok()?;
        (bound.volume.meta.key == volume.meta.key).then_some(bound)
    }

    /// The source record for the snapshot, which tenants can read.
    pub(crate) fn public_record(&self) -> SourceRecord {
        SourceRecord {
            pvc: self.pvc.meta.key.name.clone(),
            pvc_uid: Some(self.pvc.meta.uid.clone()),
            storage_class: self.pvc.storage_class.clone(),
            volume_attributes_class: self.pvc.attributes_class.clone(),
            access_modes: self.pvc.access_modes.to_vec(),
            volume_mode: self.volume.volume_mode.clone().unwrap_or_else(|| "Filesystem".into()),
            size: self.pvc.size.clone(),
            request: self.pvc.request.clone(),
            metadata: self.pvc.recorded_metadata(),
            volume: None,
        }
    }

    /// The source record for the content.
    pub(crate) fn full_record(&self) -> SourceRecord {
        let volume = VolumeRecord {
            name: self.volume.meta.key.name.clone(),
            fs_type: self.csi.fs_type.clone(),
            mount_options: self.volume.mount_options.clone(),
            topology: match self.volume.migration.as_deref() {
                Some(Migration::Translated { topology }) => topology.iter().take(MAX_TOPOLOGIES).cloned().collect(),
                _ => self.volume.affinity.iter().flat_map(topologies).take(MAX_TOPOLOGIES).collect(),
            },
        };
        SourceRecord { volume: Some(volume), ..self.public_record() }
    }
}

/// The PVs that `content` is a snapshot of.
pub(crate) fn volumes_of<'a>(view: &View<'a>, content: &Content) -> Vec<&'a Pv> {
    content.volumes().iter().flat_map(|handle| volumes(view, &content.driver, handle)).collect()
}

/// The PVs of `driver` that have this volume handle.
pub fn volumes<'a>(view: &View<'a>, driver: &Str, handle: &Str) -> Vec<&'a Pv> {
    let mut volumes: Vec<&Pv> = view.find(IndexKey::VolumeHandle(handle.clone()));
    volumes.retain(|volume| volume.csi.as_ref().is_some_and(|csi| csi.driver == *driver));
    volumes
}

fn unbound(view: &View, pvc: &Pvc) -> Wait {
    let class = pvc.storage_class.clone().map(|name| Key::global(Kind::StorageClass, name));
    let class = class.filter(|key| view.is_watched(key.kind));
    let waits = |key: &Key| view.get::<StorageClass>(key).is_some_and(|class| class.waits_for_consumer);
    match class.filter(|key| pvc.is_pending() && !pvc.has_consumer && waits(key)) {
        Some(storage_class) => Wait::FirstConsumer { pvc: pvc.meta.key.clone(), storage_class },
        None => Wait::ClaimUnbound { pvc: pvc.meta.key.clone(), phase: pvc.phase.clone() },
    }
}

/// One term of a node affinity as CSI topologies: every combination of the values that it lists.
fn topologies(term: &Selector) -> Vec<Parameters> {
    let mut all = vec![Parameters::new()];
    for requirement in term.0.iter().filter(|each| &*each.label != snapwarden_model::selector::NODE_NAME) {
        let Test::In(values) = &requirement.test else { continue };
        let extend = |segments: &Parameters, value: &Str| {
            segments.clone().into_iter().chain([(requirement.label.to_string(), value.to_string())]).collect()
        };
        let combinations = all.iter().flat_map(|segments| values.iter().map(|value| extend(segments, value)));
        all = combinations.take(MAX_TOPOLOGIES).collect();
    }
    all.retain(|segments| !segments.is_empty());
    all
}
