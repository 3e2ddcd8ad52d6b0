//! The names of the PVCs that a rollback makes.

use sha2::{Digest, Sha256};
use snapwarden_model::swap::RollbackRef;
use snapwarden_model::{Key, Pvc, Str, keys, names};

use crate::types::{Flow, Step, View};

const MAX_NAME: usize = 253;

/// The PVC that the snapshot of `pvc` is restored to.
pub(super) fn temporary(rollback: &RollbackRef, pvc: &str) -> Key {
    rollback.pvc(&suffixed(pvc, &temporary_suffix(&rollback.uid)))
}

/// Whether `pvc` is the temporary PVC of the rollback that its label names. Tenants can put the label on any PVC.
pub(super) fn is_temporary(pvc: &Pvc) -> bool {
    pvc.labels
        .iter()
        .any(|(label, uid)| **label == *keys::ROLLBACK && pvc.meta.key.name.ends_with(&temporary_suffix(uid)))
}

fn temporary_suffix(uid: &str) -> String {
    format!("{}{}", names::TEMPORARY_INFIX, short_hash(uid))
}

/// The names for the PVC that keeps the old volume of `pvc`, such as `data-before-20260101-0930`, best first.
pub(super) fn previous_names(rollback: &RollbackRef, pvc: &str) -> impl Iterator<Item = Key> {
    numbered(rollback, pvc, "before")
}

/// The names for a restored volume that cannot have the name `pvc`.
pub(super) fn restored_names(rollback: &RollbackRef, pvc: &str) -> impl Iterator<Item = Key> {
    numbered(rollback, pvc, "restored")
}

/// What stands for the rollback `name` in the label of its previous PVCs.
pub fn label_value(name: &Str) -> Str {
    names::schedule_label(name)
}

/// The first of `names` that no PVC has.
pub(super) fn unused(view: &View, mut names: impl Iterator<Item = Key>) -> Flow<Key> {
    let key = names.find(|key| view.get::<Pvc>(key).is_none()).ok_or(Step::Done)?;
    view.reread([&key])?;
    Ok(key)
}

/// There is no end to them.
fn numbered(rollback: &RollbackRef, pvc: &str, word: &str) -> impl Iterator<Item = Key> {
    let first = format!("-{word}-{}", rollback.created.strftime("%Y%m%d-%H%M"));
    let suffixes = [first.clone()].into_iter().chain((2_u64..).map(move |number| format!("{first}-{number}")));
    suffixes.map(move |suffix| rollback.pvc(&suffixed(pvc, &suffix)))
}

/// A name that has to be shortened gets its hash, so that it stays distinct from the others of its group.
fn suffixed(name: &str, suffix: &str) -> Str {
    if name.len() + suffix.len() <= MAX_NAME {
        return format!("{name}{suffix}").into();
    }
    let suffix = format!("-{}{suffix}", short_hash(name));
    let start: String = name.chars().take(MAX_NAME.saturating_sub(suffix.len())).collect();
    format!("{}{suffix}", start.trim_end_matches(['-', '.'])).into()
}

fn short_hash(text: &str) -> String {
    hex::encode(Sha256::digest(text)).chars().take(8).collect()
}

#[cfg(test)]
mod tests {
    use snapwarden_model::names::is_subdomain;

    use super::*;

    #[test]
    fn the_longest_names_stay_valid_and_distinct() {
        let long = |last: char| format!("{}{last}", "a.".repeat(126));
        let [one, other] = ['x', 'y'].map(|last| suffixed(&long(last), "-before-20260101-0930"));
        assert!(is_subdomain(&one) && is_subdomain(&other) && one != other, "{one} {other}");
        assert_eq!(&*suffixed("data", "-before-20260101-0930"), "data-before-20260101-0930");
    }
}
