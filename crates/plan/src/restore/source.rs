//! The PVC that a snapshot was taken of, as far as it is known.

use snapwarden_model::record::snapshot::Source;
use snapwarden_model::source::{SourceRecord, VolumeRecord};
use snapwarden_model::{Content, Key, Pv, Pvc, Snapshot};

use super::messages::Warning;
use crate::types::{Flow, View};

pub enum SourcePvc {
    /// As it was at the cut.
    Recorded(SourceRecord),
    /// As it is now, because the snapshot has no source record. Other controllers write none.
    Live(SourceRecord),
    Unknown,
}

impl SourcePvc {
    /// The content's record comes first, because a tenant can edit the snapshot's.
    pub fn of(view: &View, snapshot: &Snapshot) -> Flow<SourcePvc> {
        let of_content = content_of(view, snapshot)?.and_then(|content| content.source_record.as_ref());
        let recorded = [of_content, snapshot.source_record.as_ref()].into_iter().find_map(|it| it?.read());
        let live = || match &snapshot.source {
            Source::Pvc(key) => view.get::<Pvc>(key),
            Source::Selector(_) | Source::Import(_) => None,
        };
        Ok(match recorded {
            Some(mut record) => {
                // A record may lack a class that its PVC names only in the beta annotation.
                record.storage_class = record.storage_class.or_else(|| live()?.storage_class.clone());
                SourcePvc::Recorded(record)
            }
            None => live().map_or(SourcePvc::Unknown, |pvc| SourcePvc::Live(record_of(view, pvc))),
        })
    }

    /// Whether [`SourcePvc::of`] is known to rest on nothing, or on what a tenant can write: the snapshot's own record, or
    /// a PVC that has taken the source's name since.
    pub(crate) fn is_doubtful(view: &View, snapshot: &Snapshot) -> Flow<bool> {
        let Some(content) = content_of(view, snapshot)? else { return Ok(false) };
        let is_recorded = content.source_record.as_ref().is_some_and(|record| record.read().is_some());
        let is_the_very_pvc = match (&snapshot.source, &snapshot.source_record) {
            (Source::Pvc(key), None) => view.get::<Pvc>(key).is_some_and(|it| it.meta.created <= snapshot.meta.created),
            _ => false,
        };
        Ok(!is_recorded && !is_the_very_pvc)
    }

    pub fn record(self) -> Option<SourceRecord> {
        match self {
            SourcePvc::Recorded(record) | SourcePvc::Live(record) => Some(record),
            SourcePvc::Unknown => None,
        }
    }

    pub(super) fn warning(&self, snapshot: &Snapshot) -> Option<Warning> {
        let snapshot = snapshot.meta.key.clone();
        match self {
            SourcePvc::Recorded(_) => None,
            SourcePvc::Live(record) => {
                Some(Warning::LivePvc { pvc: Key::pvc(snapshot.namespace.clone(), record.pvc.clone()), snapshot })
            }
            SourcePvc::Unknown => Some(Warning::NoSource(snapshot)),
        }
    }
}

fn record_of(view: &View, pvc: &Pvc) -> SourceRecord {
    let volume = pvc.volume.as_ref().and_then(|key| view.get::<Pv>(key)).map(|pv| VolumeRecord {
        name: pv.meta.key.name.clone(),
        fs_type: pv.csi.as_ref().and_then(|csi| csi.fs_type.clone()),
        mount_options: pv.mount_options.clone(),
        topology: Vec::new(),
    });
    SourceRecord {
        pvc: pvc.meta.key.name.clone(),
        storage_class: pvc.storage_class.clone(),
        volume_attributes_class: pvc.attributes_class.clone(),
        access_modes: pvc.access_modes.to_vec(),
        volume_mode: pvc.volume_mode.clone().unwrap_or_default(),
        size: pvc.size.clone(),
        request: pvc.request.clone(),
        metadata: pvc.recorded_metadata(),
        volume,
        pvc_uid: None,
    }
}

/// The content that is bound to `snapshot`, if there is one and it may be read.
pub fn content_of<'a>(view: &View<'a>, snapshot: &Snapshot) -> Flow<Option<&'a Content>> {
    let Some(name) = &snapshot.status.content else { return Ok(None) };
    let content = view.fresh::<Content>(&Key::content(snapshot.family, name.clone()))?;
    Ok(content.filter(|content| content.is_for(snapshot)))
}
