//! A group that has lost members. Its status stays ready, although it can no longer be restored as a whole.

use snapwarden_model::{Content, Family, Key, Snapshot};
use snapwarden_plan::{State, content_key, state};

use super::Diagnosis;
use super::visibility::Visibility;

/// The diagnosis for a ready group with a member that is gone or being deleted.
pub fn incomplete(visibility: &Visibility, group: &Snapshot) -> Option<Diagnosis> {
    if group.family != Family::Group || state(group) != State::Ready {
        return None;
    }
    let (members, unseen) = visibility.ask(|view| {
        let members = view.find::<Snapshot>(group.members()).into_iter();
        members.map(|member| (member.meta.key.clone(), member.meta.is_terminating())).collect::<Vec<_>>()
    });
    if !unseen.is_empty() {
        return None;
    }
    let content = visibility.get::<Content>(&visibility.ask(|view| content_key(view, group)).0).found();
    // The members of an imported group are imported one by one, and need not all be.
    let cut = content.filter(|content| content.is_for(group) && !content.is_import());
    let expected = cut.map_or(0, |content| content.status.members.len()).max(members.len());
    let usable: Vec<Key> =
        members.into_iter().filter(|(_, is_terminating)| !is_terminating).map(|(key, _)| key).collect();
    (usable.len() < expected).then_some(Diagnosis::Incomplete { usable, expected })
}
