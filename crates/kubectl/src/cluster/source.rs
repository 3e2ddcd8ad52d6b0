//! What a user can find out about where a snapshot came from: its content, its PVC, and the members of a group.

use snapwarden_diagnose::{Lookup, Visibility};
use snapwarden_model::record::snapshot::Source;
use snapwarden_model::source::{SourceRecord, VolumeRecord};
use snapwarden_model::{Class, Content, Key, Pv, Pvc, Snapshot, Str};
use snapwarden_plan::content_key;
use snapwarden_plan::resolve::parameters;

/// The PVC that a snapshot was taken of.
pub enum SourcePvc {
    /// As it was at the cut.
    Recorded(SourceRecord),
    /// As it is now, because the snapshot has no source record. Other controllers write none.
    Live(SourceRecord),
    Unknown,
}

impl SourcePvc {
    /// The content's record comes first, because a tenant can edit the snapshot's.
    pub fn of(visibility: &Visibility, snapshot: &Snapshot) -> SourcePvc {
        let of_content = content(visibility, snapshot).and_then(|content| content.source_record.as_ref());
        if let Some(record) = [of_content, snapshot.source_record.as_ref()].into_iter().find_map(|it| it?.read()) {
            return SourcePvc::Recorded(record);
        }
        let Source::Pvc(key) = &snapshot.source else { return SourcePvc::Unknown };
        let Some(pvc) = visibility.get::<Pvc>(key).found() else { return SourcePvc::Unknown };
        let pv = pvc.volume.as_ref().and_then(|key| visibility.get::<Pv>(key).found());
        SourcePvc::Live(SourceRecord {
            pvc: key.name.clone(),
            // It may be a later PVC of the name.
            pvc_uid: None,
            storage_class: pvc.storage_class.clone(),
            access_modes: pvc.access_modes.to_vec(),
            volume_mode: pvc.volume_mode.clone().unwrap_or_default(),
            size: pvc.size.clone(),
            metadata: pvc.recorded_metadata(),
            volume: pv.map(|pv| VolumeRecord {
                name: pv.meta.key.name.clone(),
                mount_options: pv.mount_options.clone(),
                ..VolumeRecord::default()
            }),
        })
    }

    pub fn record(self) -> Option<SourceRecord> {
        match self {
            SourcePvc::Recorded(record) | SourcePvc::Live(record) => Some(record),
            SourcePvc::Unknown => None,
        }
    }
}

/// The name of the PVC that `snapshot` was taken of. An import has it only in its source record.
pub fn pvc_name(visibility: &Visibility, snapshot: &Snapshot) -> Option<Str> {
    match &snapshot.source {
        Source::Pvc(key) if !key.name.is_empty() => Some(key.name.clone()),
        _ => Some(SourcePvc::of(visibility, snapshot).record()?.pvc).filter(|name| !name.is_empty()),
    }
}

/// The content that is bound to `snapshot`, if the user may read it.
pub fn content<'a>(visibility: &Visibility<'a>, snapshot: &Snapshot) -> Option<&'a Content> {
    let key = visibility.ask(|view| content_key(view, snapshot)).0;
    visibility.get::<Content>(&key).found().filter(|content| content.is_for(snapshot))
}

/// The class that an import of `content` needs. An import waits for a class that is missing, and takes nothing from
/// it but the Secret for looking the snapshot up. So it names one only if that has such a Secret, or cannot be read.
pub fn class_for_import(visibility: &Visibility, content: &Content) -> Option<Str> {
    let name = content.class.clone()?;
    let is_needed = match visibility.get::<Class>(&Key::class(content.family, name.clone())) {
        Lookup::Found(class) => parameters::list_secret(class, &content.meta.key) != Ok(None),
        Lookup::Missing => false,
        Lookup::Unknown => true,
    };
    is_needed.then_some(name)
}
