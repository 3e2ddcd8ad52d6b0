//! Restoring a group: all of its members, or none.

use super::{Refusal, checks, content};
use crate::api::record::snapshot::Source;
use crate::api::{Key, Snapshot, record};
use crate::diagnose::Visibility;

/// The members of a group that is ready and whole.
pub fn members(visibility: &Visibility, group: &Snapshot) -> Result<Vec<Snapshot>, Refusal> {
    checks::usable(group)?;
    let members: Vec<&Snapshot> = visibility.find(&group.members());
    let expected = content(visibility, group).map_or(0, |content| match &content.source {
        record::content::Source::Import { members, .. } => members.len(),
        _ => content.status.members.len(),
    });
    match members.len() {
        0 => Err(Refusal::NoMembers(group.meta.key.clone())),
        found if found < expected => Err(Refusal::Incomplete { group: group.meta.key.clone(), found, expected }),
        _ => Ok(members.into_iter().cloned().collect()),
    }
}

/// `PREFIX-CLAIM`. An imported member never had a claim, and lends its own name.
pub fn name_under(prefix: &str, member: &Snapshot) -> Key {
    let key = &member.meta.key;
    let name = match &member.source {
        Source::Pvc(claim) if !claim.name.is_empty() => &claim.name,
        _ => &key.name,
    };
    let joint = if prefix.ends_with(['-', '.']) { "" } else { "-" };
    Key::claim(key.namespace.clone(), format!("{prefix}{joint}{name}"))
}
