//! The source of a snapshot: one PVC, or all that a selector matches, and their PVs.

use crate::api::record::snapshot::Source;
use crate::api::record::{CsiVolume, Migration, Variant};
use crate::api::selector::{Selector, Test};
use crate::api::source::{SourceRecord, VolumeRecord};
use crate::api::{Content, IndexKey, Key, Kind, Parameters, Pv, Pvc, Snapshot, StorageClass, Str};
use crate::plan::types::{View, Wait};

/// The most PVCs in one group. Their entries must fit into the status of one object.
pub const MAX_CLAIMS: usize = 1000;
/// The most places that a source record lists for one volume.
const MAX_TOPOLOGIES: usize = 64;

/// A PVC and the CSI PV that is bound to it.
#[derive(Clone, Copy)]
pub struct Bound<'a> {
    pub claim: &'a Pvc,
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
    claims.retain(|claim| selector.matches(&claim.labels));
    claims.sort_by_key(|claim| &claim.meta.key);
    claims.dedup_by_key(|claim| &claim.meta.key);
    match claims.len() {
        0 => Err(Wait::NoClaims(namespace.clone())),
        1..=MAX_CLAIMS => Ok(claims),
        found => Err(Wait::TooManyClaims { found, limit: MAX_CLAIMS }),
    }
}

/// Objects that `selector` may match: those with a label that it lists, and all of them only if it lists none.
pub fn candidates<'a, T: Variant>(view: &View<'a>, kind: Kind, namespace: &Str, selector: &Selector) -> Vec<&'a T> {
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
    pub fn of_claim(view: &View<'a>, claim: &'a Pvc) -> Result<Bound<'a>, Wait> {
        let key = claim.volume.as_ref().ok_or_else(|| unbound(view, claim))?;
        let (of, named) = (|| claim.meta.key.clone(), || key.clone());
        let volume: &Pv = view.get(key).ok_or_else(|| Wait::VolumeMissing { claim: of(), volume: named() })?;
        let csi = volume.csi.as_ref().ok_or_else(|| match volume.migration.as_deref() {
            Some(Migration::Failed(problem)) => {
                Wait::NoVolumeHandle { claim: of(), volume: named(), reason: problem.to_string().into() }
            }
            _ => Wait::VolumeNotCsi { claim: of(), volume: named() },
        })?;
        let agrees = volume.claim.as_ref() == Some(&claim.meta.key)
            && volume.claim_uid.as_ref().is_none_or(|uid| *uid == claim.meta.uid);
        if agrees {
            Ok(Bound { claim, volume, csi })
        } else {
            Err(Wait::VolumeMisbound { claim: of(), volume: named() })
        }
    }

    pub fn of_volume(view: &View<'a>, volume: &'a Pv) -> Option<Bound<'a>> {
        let bound = Bound::of_claim(view, view.get(volume.claim.as_ref()?)?).ok()?;
        (bound.volume.meta.key == volume.meta.key).then_some(bound)
    }

    /// The source record for the snapshot, which tenants can read.
    pub fn public_record(&self) -> SourceRecord {
        SourceRecord {
            claim: self.claim.meta.key.name.clone(),
            storage_class: self.claim.storage_class.clone(),
            access_modes: self.claim.access_modes.to_vec(),
            volume_mode: self.volume.volume_mode.clone().unwrap_or_else(|| "Filesystem".into()),
            size: self.claim.size.clone(),
            metadata: self.claim.recorded_metadata(),
            volume: None,
        }
    }

    /// The source record for the content.
    pub fn full_record(&self) -> SourceRecord {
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
pub fn volumes_of<'a>(view: &View<'a>, content: &Content) -> Vec<&'a Pv> {
    content.volumes().iter().flat_map(|handle| volumes(view, &content.driver, handle)).collect()
}

/// The PVs of `driver` that have this volume handle.
pub fn volumes<'a>(view: &View<'a>, driver: &Str, handle: &Str) -> Vec<&'a Pv> {
    let mut volumes: Vec<&Pv> = view.find(IndexKey::VolumeHandle(handle.clone()));
    volumes.retain(|volume| volume.csi.as_ref().is_some_and(|csi| csi.driver == *driver));
    volumes
}

fn unbound(view: &View, claim: &Pvc) -> Wait {
    let class = claim.storage_class.clone().map(|name| Key::global(Kind::StorageClass, name));
    let waits = |key: &Key| view.get::<StorageClass>(key).is_some_and(|class| class.waits_for_consumer);
    match class.filter(|key| claim.is_pending() && !claim.has_consumer && waits(key)) {
        Some(storage_class) => Wait::FirstConsumer { claim: claim.meta.key.clone(), storage_class },
        None => Wait::ClaimUnbound { claim: claim.meta.key.clone(), phase: claim.phase.clone() },
    }
}

/// One term of a node affinity as CSI topologies: every combination of the values that it lists.
fn topologies(term: &Selector) -> Vec<Parameters> {
    let mut all = vec![Parameters::new()];
    for requirement in term.0.iter().filter(|each| &*each.label != crate::api::selector::NODE_NAME) {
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
