//! What deleting a snapshot would do to its data.

use snapwarden_model::record::Variant;
use snapwarden_model::record::snapshot::Source;
use snapwarden_model::{Class, Content, Key, Policy, Record, Snapshot};
use snapwarden_plan::snapshot::delete;
use snapwarden_plan::{Step, Wait, content_key};

use super::visibility::{Lookup, Visibility};

/// Each message completes a sentence that starts with the snapshot's name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Effect {
    #[error("loses its data: {0} has the policy Delete, so the storage deletes the snapshot for good")]
    Deletes(Key),
    #[error("leaves its data on the storage: {0} has the policy Retain")]
    Retains(Key),
    /// The user may not read the content, which got its policy from this class and may have been changed since.
    #[error("probably {}: {class} has the policy {policy:?}. Its content decides, which you may not read", match policy {
        Policy::Delete => "loses its data for good",
        Policy::Retain => "leaves its data on the storage",
    })]
    ByClass { class: Key, policy: Policy },
    #[error("has no content, so it has no data to lose")]
    NoData,
    #[error("loses its data for good if its content has the policy Delete, which you cannot see")]
    Unknown,
    /// The member would be unusable at once, and would stay until this group is deleted.
    #[error("is a member of {0}, which could no longer be restored as a whole")]
    BreaksGroup(Key),
}

impl Effect {
    /// What becomes of the data, for a program to read.
    pub fn name(&self) -> &'static str {
        match self {
            Effect::Deletes(_) => "deleted",
            Effect::Retains(_) => "retained",
            Effect::NoData => "none",
            Effect::ByClass { .. } | Effect::Unknown | Effect::BreaksGroup(_) => "unknown",
        }
    }
}

pub fn effect(visibility: &Visibility, subject: &Record) -> Effect {
    let Some(snapshot) = Snapshot::of(subject) else { return Effect::Unknown };
    if let Some(group) = living_group(visibility, snapshot).filter(|_| !snapshot.meta.is_terminating()) {
        return Effect::BreaksGroup(group);
    }
    let key = visibility.ask(|view| content_key(view, snapshot)).0;
    let is_import = matches!(snapshot.source, Source::Import(_));
    match visibility.get::<Content>(&key) {
        Lookup::Found(content) if content.is_for(snapshot) => match content.policy {
            Policy::Delete => Effect::Deletes(key),
            Policy::Retain => Effect::Retains(key),
        },
        Lookup::Found(_) | Lookup::Missing => Effect::NoData,
        Lookup::Unknown if is_import => Effect::Unknown,
        Lookup::Unknown => {
            let class = snapshot.class.clone().map(|name| Key::class(snapshot.family, name));
            let class = class.and_then(|key| visibility.get::<Class>(&key).found());
            class.map_or(Effect::Unknown, |it| Effect::ByClass { class: it.meta.key.clone(), policy: it.policy })
        }
    }
}

/// The group that keeps `member`. One that the user may not read is taken to exist.
fn living_group(visibility: &Visibility, member: &Snapshot) -> Option<Key> {
    let (flow, unseen) = visibility.ask(|view| delete::wait_for_group(view, member));
    member.group_key().filter(|_| matches!(flow, Err(Step::Wait(Wait::InGroup(_)))) || !unseen.is_empty())
}
