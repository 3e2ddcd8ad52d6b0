//! A group is restored with all of its members, or not at all.

use snapwarden_diagnose::Visibility;
use snapwarden_model::Snapshot;
use snapwarden_model::record::content::Source;

use super::checks;
use super::messages::Refusal;
use crate::cluster::source;

/// The members of a group that is ready and complete.
pub fn members(visibility: &Visibility, group: &Snapshot) -> Result<Vec<Snapshot>, Refusal> {
    checks::usable(group)?;
    let members: Vec<&Snapshot> = visibility.find(&group.members());
    let (key, found) = (group.meta.key.clone(), members.len());
    match source::content(visibility, group).map(|content| (content, &content.source)) {
        Some((content, Source::Import { members: handles, .. })) if found < handles.len() => {
            let contents: Vec<_> = members.iter().filter_map(|member| source::content(visibility, member)).collect();
            let is_imported = |handle: &&_| contents.iter().flat_map(|it| it.handles()).any(|it| it == *handle);
            let handles = handles.iter().filter(|handle| !is_imported(handle)).cloned().collect();
            Err(Refusal::NotImported { group: key, driver: content.driver.clone(), handles })
        }
        _ if found == 0 => Err(Refusal::NoMembers(key)),
        Some((content, _)) if found < content.status.members.len() => {
            Err(Refusal::Incomplete { group: key, found, expected: content.status.members.len() })
        }
        _ => Ok(members.into_iter().cloned().collect()),
    }
}
