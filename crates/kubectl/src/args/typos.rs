//! Warns of references that lead nowhere. An object may be created before what it names, but usually that is a typo.
//!
//! A user who may not look gets no warning.

use snapwarden_model::selector::Selector;
use snapwarden_model::{Key, Kind, Str};

use crate::cluster::api::{Api, Error};
use crate::output::terminal;

/// `consequence` completes the warning.
pub async fn warn_if_missing(api: &Api, key: &Key, consequence: &str) {
    let Err(Error::NotFound(_)) = api.get(key).await else { return };
    // Names that differ by a typo are within one page on all but the largest clusters.
    let others = api.page(key.kind, &key.namespace, "", None).await.map(|page| page.objects).unwrap_or_default();
    let nearest = nearest(&key.name, others.iter().map(|object| &object.record.key().name));
    let hint = nearest.map(|name| format!(". Did you mean {name}?")).unwrap_or_default();
    terminal::warn(format_args!("{key} does not exist; {consequence}{hint}"));
}

pub async fn warn_if_no_pvc_matches(api: &Api, selector: &Selector) {
    let page = api.page(Kind::Pvc, &api.namespace, &selector.query(), None).await;
    if page.is_ok_and(|page| page.objects.is_empty() && page.next.is_none()) {
        terminal::warn(format_args!("the selector matches no PersistentVolumeClaim in {}", api.namespace));
    }
}

/// The most similar of `names`, if one is similar enough to have been meant.
fn nearest<'a>(typed: &str, names: impl Iterator<Item = &'a Str>) -> Option<&'a Str> {
    let scored = names.map(|name| (strsim::normalized_damerau_levenshtein(typed, name), name));
    let plausible = scored.filter(|(similarity, name)| *similarity >= 0.5 || name.contains(typed));
    plausible.max_by(|one, other| one.0.total_cmp(&other.0)).map(|(_, name)| name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_similar_name_is_suggested() {
        let names = ["data", "data-2", "wal", "storage-postgres-0"].map(Str::from);
        let meant = |typed| nearest(typed, names.iter()).map(|name| &**name);
        assert_eq!(["dta", "daat", "data2"].map(meant), [Some("data"), Some("data"), Some("data-2")]);
        assert_eq!(["postgres", "cache"].map(meant), [Some("storage-postgres-0"), None]);
    }
}
