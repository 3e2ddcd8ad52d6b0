//! A VolumeSnapshotContent or a VolumeGroupSnapshotContent.

use jiff::SignedDuration;
use k8s_openapi::api::core::v1::ObjectReference;
use serde::{Deserialize, Serialize};

use super::{DecodeError, Meta, Object, RawMeta, Snapshot, given};
use crate::call::SecretRef;
use crate::drill::Drill;
use crate::recycle_bin::RecycleBinEntry;
use crate::source::StoredSource;
use crate::wire::group::MemberInfo;
use crate::wire::{StatusError, group, single};
use crate::{Family, IndexKey, Key, Kind, Parameters, Policy, Str, Time, keys, time};

/// How far our clock and the API server's may differ.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(2);

#[derive(Clone, Debug)]
pub struct Content {
    pub meta: Meta,
    pub family: Family,
    pub driver: Str,
    pub policy: Policy,
    pub class: Option<Str>,
    /// The snapshot that it is for.
    pub snapshot: Key,
    /// That snapshot's uid, once the two are bound.
    pub snapshot_uid: Option<Str>,
    pub source: Source,
    pub volume_mode: Option<Str>,
    pub status: Status,
    /// The node whose sidecar serves it.
    pub node: Option<Str>,
    /// The Secret for create and delete calls, as its annotations name it. The name is not validated.
    pub secret: Option<SecretRef>,
    /// Whether it is marked as being created: a create call may have made a snapshot whose handle is not recorded.
    pub being_created: bool,
    /// Whether it is marked as being deleted, which means that its snapshot no longer needs it.
    pub being_deleted: bool,
    /// The recorded create call. The cache drops it once the content is ready and nothing is left to replay.
    pub request: Option<Box<CreateRequest>>,
    pub search: Option<Box<Search>>,
    /// Whether we created this object, as opposed to a copy that a backup tool has restored from it.
    pub is_ours: bool,
    /// The driver's own spelling of the handle, where that differs.
    pub driver_handle: Option<Str>,
    pub refusals: u32,
    /// The last refusal, once there have been too many.
    pub gave_up: Option<Str>,
    pub abandoned: bool,
    pub allows_mode_change: bool,
    pub source_record: Option<StoredSource>,
    pub drill: Option<Box<Drill>>,
    /// Only an import has one.
    pub original: Option<Box<OriginalStatus>>,
    /// For how long it stays once its snapshot is deleted, as it is written.
    pub recycle_bin: Option<Str>,
    /// Present once it has entered the recycle bin, also after its time there has ended.
    pub recycle_bin_entry: Option<Box<RecycleBinEntry>>,
    /// The policy that it had before `undelete` set it to `Retain`.
    pub undeleting: Option<Policy>,
    /// Whether it belongs to the temporary copy of a clone.
    pub is_copy: bool,
}

#[derive(Clone, Debug)]
pub enum Source {
    /// A new snapshot of the volumes with these handles.
    Volumes(Box<[Str]>),
    /// A snapshot of `volume` that is created with the group whose handle is `group`, never by a call of its own.
    Member { volume: Str, group: Str },
    /// A snapshot that the storage already has, under these handles.
    Import { handle: Str, members: Box<[Str]> },
}

#[derive(Clone, Debug, Default)]
pub struct Status {
    pub handle: Option<Str>,
    pub created: Option<Time>,
    pub ready: bool,
    pub size: Option<i64>,
    pub error: Option<StatusError>,
    /// The handle of the group that a single snapshot belongs to.
    pub group: Option<Str>,
    pub members: Box<[MemberInfo]>,
}

/// The value of [`keys::CREATE_REQUEST`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CreateRequest {
    pub name: String,
    pub parameters: Parameters,
    /// Incremented before every call, so that a process can tell whether another has called since it did.
    #[serde(default)]
    pub attempt: u32,
    /// Whether a call that has ended may have left a snapshot under this name whose handle is not recorded.
    #[serde(default, rename = "mayExist", skip_serializing_if = "std::ops::Not::not")]
    pub may_exist: bool,
}

/// The value of [`keys::SEARCH`]. A deletion searches for a snapshot that a failed create call may have left.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "stage")]
pub enum Search {
    /// The controller says that it will let the snapshot go first if the search takes long.
    Allowed,
    /// The first repeats of the call have failed, and the search goes on without the snapshot.
    Repeating,
    /// The driver has listed this snapshot, which no content stands for, so the search has no time limit.
    Listed { handle: Str },
}

/// The value of [`keys::ORIGINAL_STATUS`]. A driver that cannot list snapshots tells an import none of this.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OriginalStatus {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub creation_time: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restore_size: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub volume_group_snapshot_handle: Option<Str>,
}

impl OriginalStatus {
    /// Whether the status of a content of `family` can hold it. Anything else would be written again and again.
    fn fits(&self, family: Family) -> bool {
        let is_singles = self.restore_size.is_some() || self.volume_group_snapshot_handle.is_some();
        self.creation_time.is_none_or(|time| time::to_nanos(time).is_some())
            && self.restore_size.is_none_or(|size| size > 0)
            && self.volume_group_snapshot_handle.as_ref().is_none_or(|handle| !handle.is_empty())
            && (family == Family::Single || !is_singles)
    }
}

/// The fields that the two families spell differently.
struct Spec {
    driver: Str,
    policy: Policy,
    class: Option<Str>,
    reference: ObjectReference,
    source: Source,
    volume_mode: Option<Str>,
}

impl Content {
    /// Whether its reference has this snapshot's namespace, name and uid.
    pub fn is_for(&self, snapshot: &Snapshot) -> bool {
        self.snapshot == snapshot.meta.key && self.snapshot_uid.as_ref() == Some(&snapshot.meta.uid)
    }

    pub fn is_import(&self) -> bool {
        matches!(self.source, Source::Import { .. })
    }

    pub fn has_finalizer(&self) -> bool {
        self.meta.has_finalizer(self.family.names().content_finalizer)
    }

    /// The handles of its source volumes, if they are known.
    pub fn volumes(&self) -> &[Str] {
        match &self.source {
            Source::Volumes(volumes) => volumes,
            Source::Member { volume, .. } => std::slice::from_ref(volume),
            Source::Import { .. } => &[],
        }
    }

    /// Whether it is still being created. A deleted one also needs its volumes while its snapshot waits for it.
    pub fn needs_its_volumes(&self) -> bool {
        let wanted = !self.being_deleted && self.gave_up.is_none();
        matches!(self.source, Source::Volumes(_))
            && !self.status.ready
            && !self.outlives_snapshot()
            && (wanted || self.being_created || self.is_replayed())
    }

    /// Every spelling of its handle that is known: from its status, an import's spec, and the driver.
    pub fn handles(&self) -> impl Iterator<Item = &Str> {
        let imported = match &self.source {
            Source::Import { handle, .. } if self.status.handle.as_ref() != Some(handle) => Some(handle),
            _ => None,
        };
        self.status.handle.iter().chain(imported).chain(&self.driver_handle)
    }

    /// The create call that may have left a snapshot whose handle is not recorded, although no call is under way.
    pub fn unsettled_request(&self) -> Option<&CreateRequest> {
        self.request.as_deref().filter(|request| request.may_exist && matches!(self.source, Source::Volumes(_)))
    }

    /// The number of the last create call that any process has recorded.
    pub fn last_attempt(&self) -> u32 {
        self.request.as_ref().map_or(0, |request| request.attempt)
    }

    /// Whether its deletion has begun: its snapshot no longer needs it.
    pub fn deletion_has_begun(&self) -> bool {
        self.being_deleted || self.is_released()
    }

    pub fn is_in_recycle_bin(&self) -> bool {
        self.recycle_bin_entry.is_some() && !self.being_deleted && !self.meta.is_terminating()
    }

    /// Whether its snapshot on the storage has been ready: as its own status shows, or that of the content it imports.
    pub fn has_been_ready(&self) -> bool {
        self.status.ready || self.original.is_some()
    }

    /// Whether it is a group's member. An import may say so before its status does.
    pub fn is_member(&self) -> bool {
        self.group().is_some() || self.original.as_ref().is_some_and(|it| it.volume_group_snapshot_handle.is_some())
    }

    /// Whether it is terminating and no snapshot needs it.
    pub fn is_released(&self) -> bool {
        self.meta.is_terminating() && (self.being_deleted || self.snapshot_uid.is_none())
    }

    /// Whether its deletion has to repeat the create call, to learn of a snapshot that may exist.
    pub fn is_replayed(&self) -> bool {
        let is_deleted = self.meta.is_terminating() && self.being_deleted && self.policy == Policy::Delete;
        is_deleted && self.status.handle.is_none() && self.unsettled_request().is_some()
    }

    /// Whether its deletion holds up neither its snapshot nor its PVCs, because it may take long.
    pub fn outlives_snapshot(&self) -> bool {
        self.is_released() && matches!(self.search.as_deref(), Some(Search::Repeating | Search::Listed { .. }))
    }

    /// The handle of the group that it is a member of, whether it was created with that group or imported.
    pub fn group(&self) -> Option<&Str> {
        match &self.source {
            Source::Member { group, .. } => Some(group),
            _ => self.status.group.as_ref(),
        }
    }

    /// A group counts by its members, and a content that would stay anyway does not count.
    pub fn takes_room_in_recycle_bin(&self) -> bool {
        self.is_in_recycle_bin() && self.family == Family::Single && self.policy == Policy::Delete
    }

    pub(super) fn index_keys(&self) -> Vec<IndexKey> {
        let mut index_keys: Vec<IndexKey> = match &self.source {
            Source::Volumes(volumes) if self.needs_its_volumes() => {
                let namespace = IndexKey::BeingCreatedIn(self.snapshot.namespace.clone());
                volumes.iter().cloned().map(IndexKey::BeingCreated).chain([namespace]).collect()
            }
            Source::Import { members, .. } => members.iter().cloned().map(IndexKey::ImportedMember).collect(),
            _ => Vec::new(),
        };
        index_keys.push(IndexKey::All { kind: self.meta.key.kind, namespace: Str::default() });
        index_keys.extend(self.handles().map(|handle| IndexKey::SnapshotHandle(self.family, handle.clone())));
        index_keys.extend(self.drill.iter().filter(|drill| drill.scratch.is_some()).map(|_| IndexKey::Drills));
        if self.takes_room_in_recycle_bin() {
            index_keys.push(IndexKey::RecycleBin(self.snapshot.namespace.clone()));
        }
        index_keys
    }

    pub(super) fn decode(family: Family, json: &str) -> Result<Content, DecodeError> {
        match family {
            Family::Single => Content::from_single(serde_json::from_str(json)?),
            Family::Group => Content::from_group(serde_json::from_str(json)?),
        }
    }

    fn from_single(object: Object<single::ContentSpec, single::ContentStatus>) -> Result<Content, DecodeError> {
        let Object { metadata, spec, status } = object;
        let source = match (spec.source.volume_handle, spec.source.snapshot_handle) {
            (Some(volume), None) => match metadata.annotation(keys::MEMBER_OF) {
                Some(group) => Source::Member { volume, group },
                None => Source::Volumes([volume].into()),
            },
            (None, Some(handle)) => Source::Import { handle, members: Box::default() },
            _ => return Err(DecodeError::Source),
        };
        let spec = Spec {
            driver: spec.driver,
            policy: spec.deletion_policy,
            class: spec.volume_snapshot_class_name,
            reference: spec.volume_snapshot_ref,
            source,
            volume_mode: spec.source_volume_mode,
        };
        let status = status.unwrap_or_default();
        let status = Status {
            handle: given(status.snapshot_handle),
            created: status.creation_time.map(time::from_nanos),
            ready: status.ready_to_use == Some(true),
            size: status.restore_size.filter(|size| *size > 0),
            error: status.error,
            group: given(status.volume_group_snapshot_handle),
            members: Box::default(),
        };
        Content::new(Family::Single, metadata, spec, status)
    }

    fn from_group(object: Object<group::ContentSpec, group::ContentStatus>) -> Result<Content, DecodeError> {
        let Object { metadata, spec, status } = object;
        let source = match (spec.source.volume_handles, spec.source.group_snapshot_handles) {
            (Some(volumes), None) => Source::Volumes(volumes.into()),
            (None, Some(handles)) => Source::Import {
                handle: handles.volume_group_snapshot_handle,
                members: handles.volume_snapshot_handles.into(),
            },
            _ => return Err(DecodeError::Source),
        };
        let spec = Spec {
            driver: spec.driver,
            policy: spec.deletion_policy,
            class: spec.volume_group_snapshot_class_name,
            reference: spec.volume_group_snapshot_ref,
            source,
            volume_mode: None,
        };
        let status = status.unwrap_or_default();
        let status = Status {
            handle: given(status.volume_group_snapshot_handle),
            created: status.creation_time,
            ready: status.ready_to_use == Some(true),
            error: status.error,
            members: status.volume_snapshot_info_list.unwrap_or_default().into(),
            ..Status::default()
        };
        Content::new(Family::Group, metadata, spec, status)
    }

    fn new(family: Family, mut raw: RawMeta, spec: Spec, status: Status) -> Result<Content, DecodeError> {
        let (names, meta) = (family.names(), raw.reduce(Kind::Content(family))?);
        let ObjectReference { namespace, name, uid, .. } = spec.reference;
        let secret = raw.annotation(names.secret_namespace).zip(raw.annotation(names.secret_name));
        let made = raw.annotation(keys::CREATED_AT).and_then(|text| text.parse::<Time>().ok());
        let is_import = matches!(spec.source, Source::Import { .. });
        let is_own = |it: &RecycleBinEntry| it.content_uid == meta.uid && uid.as_deref() == Some(&*it.snapshot_uid);
        let policy = |text: Str| if &*text == "Delete" { Policy::Delete } else { Policy::Retain };
        Ok(Content {
            recycle_bin: raw.annotation(keys::RECYCLE_BIN),
            recycle_bin_entry: raw.parsed::<RecycleBinEntry>(keys::DELETED).filter(is_own).map(Box::new),
            undeleting: raw.annotation(keys::UNDELETING).map(policy),
            is_copy: is_import && raw.label(keys::COPY_OF).is_some(),
            original: raw
                .parsed::<Box<OriginalStatus>>(keys::ORIGINAL_STATUS)
                .filter(|it| is_import && it.fits(family)),
            is_ours: made
                .zip(meta.created)
                .is_some_and(|(made, created)| created.duration_since(made).abs() <= CLOCK_SKEW),
            driver_handle: given(raw.annotation(keys::DRIVER_HANDLE)),
            family,
            driver: spec.driver,
            policy: spec.policy,
            class: given(spec.class),
            snapshot: Key::snapshot(family, namespace.unwrap_or_default(), name.unwrap_or_default()),
            snapshot_uid: given(uid),
            source: spec.source,
            volume_mode: spec.volume_mode,
            node: raw.label(keys::NODE_LABEL),
            secret: secret.map(|(namespace, name)| SecretRef { namespace, name }),
            being_created: raw.has(names.being_created),
            being_deleted: raw.has(names.being_deleted),
            request: raw.parsed::<Box<CreateRequest>>(keys::CREATE_REQUEST).filter(|it| !status.ready || it.may_exist),
            search: raw.parsed::<Box<Search>>(keys::SEARCH).filter(|_| !is_import),
            refusals: raw.parsed(keys::REFUSALS).unwrap_or(0),
            gave_up: raw.annotation(keys::GAVE_UP),
            abandoned: raw.is_true(keys::ABANDON),
            allows_mode_change: raw.is_true(keys::ALLOW_MODE_CHANGE),
            source_record: raw.annotation(keys::SOURCE).map(StoredSource),
            drill: raw.parsed::<Box<Drill>>(keys::DRILL_STATE).filter(|drill| drill.content == meta.uid),
            status,
            meta,
        })
    }
}
