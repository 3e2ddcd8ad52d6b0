//! A group that has lost members. Its status stays ready, although it can no longer be restored as a whole.

use snapwarden_model::{Content, Family, Key, Snapshot};
use snapwarden_plan::restore::Members;
use snapwarden_plan::{State, content_key, state};

use super::Diagnosis;
use super::visibility::Visibility;

/// The diagnosis for a ready group with a member that is gone or being deleted.
pub fn incomplete(visibility: &Visibility, group: &Snapshot) -> Option<Diagnosis> {
    if group.family != Family::Group || state(group) != State::Ready {
        return None;
    }
    let (_, unseen) = visibility.ask(|view| view.find::<Snapshot>(group.members()).len());
    if !unseen.is_empty() {
        return None;
    }
    let content = visibility.get::<Content>(&visibility.ask(|view| content_key(view, group)).0).found();
    let members = Members::of(group, content, visibility.find(&group.members()));
    let usable: Vec<Key> = members.usable.iter().map(|member| member.meta.key.clone()).collect();
    (!members.is_whole()).then_some(Diagnosis::Incomplete { usable, expected: members.expected })
}
