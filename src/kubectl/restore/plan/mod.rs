//! The claim that restores a snapshot, or why there can be none.
//!
//! external-provisioner refuses a bad restore only with an event on a claim that stays Pending, and such a claim holds
//! up the snapshot's deletion. So whatever can be checked is checked before the claim exists.

mod checks;
mod group;
mod messages;

pub use group::{members, name_under};
pub use messages::{Bytes, Caveat, Refusal};
use serde_json::{Value, json};

use crate::api::record::snapshot::Source;
use crate::api::source::SourceRecord;
use crate::api::{Content, Key, Kind, Pvc, Snapshot, StorageClass, Str, quantity};
use crate::diagnose::Lookup;
use crate::diagnose::Visibility;
use crate::plan::content_key;

/// On a restored claim: the uid of its snapshot, since a snapshot's name can be used again for other data.
pub const ORIGIN: &str = "snapwarden.io/restored-from";

/// What the user asks to be different from the source.
#[derive(Clone, Debug, Default)]
pub struct Wish {
    pub size: Option<i64>,
    pub storage_class: Option<Str>,
    pub volume_mode: Option<Str>,
    pub access_modes: Vec<Str>,
}

#[derive(Clone, Debug)]
pub struct Restoration {
    pub claim: Key,
    /// The claim to create; `None` if an earlier run has.
    pub manifest: Option<Value>,
    /// The size that the user asked for, or was chosen for them.
    pub size: Option<i64>,
    /// Whether it stays Pending until a pod uses it; `None` if its class cannot be seen.
    pub needs_consumer: Option<bool>,
    pub caveats: Vec<Caveat>,
}

/// `origin` is the [`ORIGIN`] of the claim `target`, if that exists and has one.
pub fn plan(
    visibility: &Visibility,
    snapshot: &Snapshot,
    target: &Key,
    origin: Option<&str>,
    wish: &Wish,
) -> Result<Restoration, Refusal> {
    if !target.is_valid() {
        return Err(Refusal::BadName(target.name.clone()));
    }
    if let Lookup::Found(claim) = visibility.get::<Pvc>(target) {
        return again(visibility, snapshot, claim, origin, wish);
    }
    checks::usable(snapshot)?;
    let content = content(visibility, snapshot);
    let mut caveats = Vec::new();
    let source = source(visibility, snapshot, content, &mut caveats);

    let size = checks::size(snapshot, &source, wish)?;
    let mode = checks::volume_mode(content, &source, wish, &mut caveats)?;
    let class_name = wish.storage_class.as_ref().or(source.storage_class.as_ref()).ok_or(Refusal::NoClass)?;
    let class = checks::class(visibility, snapshot, content, &source, class_name, &mut caveats)?;
    caveats.extend(class.filter(|_| &*mode != "Block").and_then(|it| checks::mount_options(visibility, &source, it)));
    let access_modes = [&wish.access_modes, &source.access_modes].into_iter().find(|modes| !modes.is_empty());

    let kind = snapshot.meta.key.kind;
    let manifest = json!({
        "apiVersion": Kind::Pvc.api_version("v1"),
        "kind": Kind::Pvc.name(),
        "metadata": {"namespace": target.namespace, "name": target.name, "annotations": {ORIGIN: snapshot.meta.uid}},
        "spec": {
            "dataSource": {"apiGroup": kind.api_group(), "kind": kind.name(), "name": snapshot.meta.key.name},
            "storageClassName": class_name,
            "accessModes": access_modes.map_or_else(|| json!(["ReadWriteOnce"]), |modes| json!(modes)),
            "volumeMode": mode,
            "resources": {"requests": {"storage": Bytes(size).quantity()}},
        },
    });
    let needs_consumer = class.map(|class| class.waits_for_consumer);
    Ok(Restoration { claim: target.clone(), manifest: Some(manifest), size: Some(size), needs_consumer, caveats })
}

/// The warning for a claim that is bound to less than `asked`.
pub fn shortfall(claim: &Pvc, asked: Option<i64>) -> Option<Caveat> {
    let (has, asked) = (bytes(claim.size.as_ref().filter(|_| claim.volume.is_some())?)?, asked?);
    (has < asked).then(|| Caveat::Smaller { claim: claim.meta.key.clone(), has: Bytes(has), asked: Bytes(asked) })
}

/// A quantity as the API server writes it, which turns `1.1Gi` into thousandths of a byte.
pub fn bytes(quantity: &str) -> Option<i64> {
    match quantity.strip_suffix('m') {
        Some(thousandths) => quantity::parse(&format!("{thousandths}e-3")).ok(),
        None => quantity::parse(quantity).ok(),
    }
}

/// A claim that exists is left alone. It counts as the result only if it was filled from this very snapshot.
fn again(
    visibility: &Visibility,
    snapshot: &Snapshot,
    claim: &Pvc,
    origin: Option<&str>,
    wish: &Wish,
) -> Result<Restoration, Refusal> {
    let key = claim.meta.key.clone();
    if claim.restores.as_ref() != Some(&snapshot.meta.key) {
        return Err(Refusal::OtherContents(key));
    }
    let of_namesake = origin.map_or(claim.meta.created < snapshot.meta.created, |uid| *uid != *snapshot.meta.uid);
    if of_namesake {
        return Err(Refusal::OfNamesake(key));
    }
    if claim.meta.is_terminating() {
        return Err(Refusal::Terminating(key));
    }
    let differs = |wished: &Option<Str>, has: &Option<Str>| wished.is_some() && wished != has;
    let has = claim.size.as_deref().and_then(bytes);
    let ignored = [
        ("--size", claim.volume.is_none() && wish.size.is_some() && wish.size != has),
        ("--storage-class", differs(&wish.storage_class, &claim.storage_class)),
        ("--volume-mode", differs(&wish.volume_mode, &claim.volume_mode)),
        ("--access-mode", wish.access_modes.iter().any(|mode| !claim.access_modes.contains(mode))),
    ];
    let ignored = ignored.into_iter().filter(|(_, differs)| *differs);
    let caveats = ignored.map(|(flag, _)| Caveat::Ignored { claim: key.clone(), flag }).collect();
    let class = claim.storage_class.clone().map(|name| Key::global(Kind::StorageClass, name));
    let needs_consumer = class.and_then(|key| Some(visibility.get::<StorageClass>(&key).found()?.waits_for_consumer));
    Ok(Restoration { claim: key, manifest: None, size: wish.size, needs_consumer, caveats })
}

fn content<'a>(visibility: &Visibility<'a>, snapshot: &Snapshot) -> Option<&'a Content> {
    visibility
        .get::<Content>(&visibility.ask(|view| content_key(view, snapshot)).0)
        .found()
        .filter(|it| it.is_for(snapshot))
}

/// The source as it was at the cut. Only we record that, so for others' snapshots the claim as it is now must do.
fn source(
    visibility: &Visibility,
    snapshot: &Snapshot,
    content: Option<&Content>,
    caveats: &mut Vec<Caveat>,
) -> SourceRecord {
    let stored = [content.and_then(|content| content.source_record.as_ref()), snapshot.source_record.as_ref()];
    if let Some(record) = stored.into_iter().find_map(|stored| stored?.read()) {
        return record;
    }
    let live = match &snapshot.source {
        Source::Pvc(key) => visibility.get::<Pvc>(key).found(),
        _ => None,
    };
    let Some(claim) = live else {
        caveats.push(Caveat::NoSource(snapshot.meta.key.clone()));
        return SourceRecord::default();
    };
    caveats.push(Caveat::LiveClaim { snapshot: snapshot.meta.key.clone(), claim: claim.meta.key.clone() });
    SourceRecord {
        claim: claim.meta.key.name.clone(),
        storage_class: claim.storage_class.clone(),
        access_modes: claim.access_modes.to_vec(),
        volume_mode: claim.volume_mode.clone().unwrap_or_default(),
        size: claim.size.clone(),
        metadata: claim.recorded_metadata(),
        volume: checks::live_volume(visibility, claim),
    }
}
