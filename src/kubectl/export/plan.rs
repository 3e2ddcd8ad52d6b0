//! The imports that stand for a snapshot, or for a group and its members, in another cluster.

use std::collections::{BTreeMap, BTreeSet};

use crate::api::record::snapshot::Source;
use crate::api::source::SourceRecord;
use crate::api::{Family, Key, Policy, Snapshot, keys};
use crate::diagnose::Visibility;
use crate::kubectl::import::{Entries, Import, StoredSnapshot};
use crate::kubectl::source::{self, SourcePvc};

/// Annotations that ask for work on the original or report on it. The source record is written anew.
const NOT_EXPORTED: [&str; 5] =
    [keys::DRILL, keys::DRILL_RESULT, keys::RETRY, keys::SOURCE, "kubectl.kubernetes.io/last-applied-configuration"];

/// Why a snapshot is not exported.
#[derive(Debug, thiserror::Error)]
pub enum Unexportable {
    #[error("{0} is being deleted")]
    Terminating(Key),
    #[error("{0} is not ready to use")]
    NotReady(Key),
    #[error("{0} has no content that names a snapshot on the storage")]
    NoContent(Key),
}

pub struct Export {
    pub import: Import,
    /// The original content, which gives the import its labels.
    pub original: Key,
    /// Whether deleting the original deletes the data that the import stands for.
    pub is_deleted_with_original: bool,
}

pub fn plan(visibility: &Visibility, snapshot: &Snapshot) -> Result<Export, Unexportable> {
    let key = snapshot.meta.key.clone();
    if snapshot.meta.is_terminating() {
        return Err(Unexportable::Terminating(key));
    }
    if !snapshot.is_ready() {
        return Err(Unexportable::NotReady(key));
    }
    let content = source::content(visibility, snapshot);
    let Some((content, stored)) = content.and_then(|content| Some((content, StoredSnapshot::of(content)?))) else {
        return Err(Unexportable::NoContent(key));
    };
    // An import's spec names no PVC, so the record has to, even if that is all that is known.
    let only_name = || match &snapshot.source {
        Source::Pvc(pvc) => Some(SourceRecord { claim: pvc.name.clone(), ..SourceRecord::default() }),
        _ => None,
    };
    let record = match SourcePvc::of(visibility, snapshot) {
        SourcePvc::Recorded(record) => Some(record),
        // The PV of today may not be the one that was cut.
        SourcePvc::Live(record) => Some(SourceRecord { volume: None, ..record }),
        SourcePvc::Unknown => only_name(),
    };
    // The original's name could be taken by a retained content, if the export is applied in its own cluster.
    let name = format!("import-{}", snapshot.meta.uid);
    let import = Import::new(key, name, StoredSnapshot { source: record, ..stored });
    Ok(Export {
        import: Import { class: source::class_for_import(visibility, content), ..import },
        original: content.meta.key.clone(),
        is_deleted_with_original: content.policy == Policy::Delete,
    })
}

/// `selected` with the members of its groups, each once. Groups come last, so that their members are there to join.
pub fn with_members(visibility: &Visibility, selected: &[Snapshot]) -> Vec<Snapshot> {
    let groups = selected.iter().filter(|snapshot| snapshot.family == Family::Group);
    let members = groups.flat_map(|group| visibility.find::<Snapshot>(&group.members()));
    let by_key: BTreeMap<&Key, &Snapshot> = members.chain(selected).map(|it| (&it.meta.key, it)).collect();
    by_key.into_values().cloned().collect()
}

/// The warnings about `exports` as a whole.
pub fn warnings(exports: &[Export]) -> Vec<String> {
    let imports = || exports.iter().map(|export| &export.import);
    let exported: BTreeSet<_> = imports().map(|it| (&it.snapshot.namespace, &it.stored.handle)).collect();
    let incomplete = imports().filter_map(|Import { snapshot, stored, .. }| {
        let found = stored.members.iter().filter(|it| exported.contains(&(&snapshot.namespace, it))).count();
        let all = stored.members.len();
        (found < all).then(|| format!("{snapshot} is exported with only {found} of its {all} members"))
    });
    let classes: BTreeSet<Key> =
        imports().filter_map(|it| Some(Key::class(it.stored.family, it.class.clone()?))).collect();
    let classes = classes.into_iter().map(|class| format!("the new cluster needs {class} for its Secret"));
    incomplete.chain(classes).chain(deletion_warning(exports)).collect()
}

fn deletion_warning(exports: &[Export]) -> Option<String> {
    const MOST_NAMED: usize = 5;
    let at_risk: Vec<&Export> = exports.iter().filter(|export| export.is_deleted_with_original).collect();
    let example = &at_risk.last()?.original;
    let named: Vec<String> = at_risk.iter().rev().take(MOST_NAMED).map(|it| it.import.snapshot.to_string()).collect();
    let more = if at_risk.len() > MOST_NAMED { format!(" and {} more", at_risk.len() - MOST_NAMED) } else { "".into() };
    Some(format!(
        "the deletion policy is Delete for {}{more}. Deleting an original here, or its namespace, also deletes the \
         data that the new cluster imports. To keep the data, patch each content: kubectl patch {} {} --type=merge \
         -p '{{\"spec\":{{\"deletionPolicy\":\"Retain\"}}}}'",
        named.join(", "),
        example.kind.name().to_lowercase(),
        example.name,
    ))
}

/// The annotations of a snapshot that its import gets too.
pub fn exported_annotations(mut all: Entries) -> Entries {
    all.retain(|key, _| !NOT_EXPORTED.contains(&&**key));
    all
}
