//! Whether a group is whole. Its members are consistent only with each other, and its status stays ready when one goes.

use snapwarden_model::record::content::Source;
use snapwarden_model::{Content, Family, Kind, Selection, Snapshot, Str};

use super::messages::{Checked, Refusal};
use super::{content_of, ensure_usable};
use crate::types::View;

/// The members of a group snapshot that can be restored, and how many there should be.
pub struct Members<'a> {
    /// Those that are ready and not being deleted.
    pub usable: Vec<&'a Snapshot>,
    pub expected: usize,
}

impl<'a> Members<'a> {
    /// `members` are the snapshots that `group` owns. Only its content knows of a member that has gone without a trace,
    /// so give that whenever it can be read.
    pub fn of(group: &Snapshot, content: Option<&Content>, mut members: Vec<&'a Snapshot>) -> Members<'a> {
        let listed = content.filter(|content| content.is_for(group)).map_or(0, |content| match &content.source {
            Source::Import { members, .. } => members.len(),
            Source::Volumes(_) | Source::Member { .. } => content.status.members.len(),
        });
        let expected = listed.max(members.len()).max(1);
        members.retain(|member| member.is_ready() && !member.meta.is_terminating());
        Members { usable: members, expected }
    }

    pub fn is_whole(&self) -> bool {
        self.usable.len() == self.expected
    }
}

/// The members of a group that is ready and whole. A group is restored with all of them, or not at all.
pub fn members<'a>(view: &View<'a>, group: &Snapshot) -> Checked<Vec<&'a Snapshot>> {
    ensure_usable(view, group)?;
    let content = content_of(view, group)?;
    let members = Members::of(group, content, view.find(group.members()));
    if members.is_whole() {
        return Ok(members.usable);
    }
    let key = group.meta.key.clone();
    view.relist(Selection::all(Kind::Snapshot(Family::Single), &key.namespace))?;
    if let Some(Content { source: Source::Import { members: handles, .. }, driver, .. }) = content {
        let mut handles: Vec<Str> = handles.to_vec();
        for member in view.find::<Snapshot>(group.members()) {
            let imported = content_of(view, member)?;
            handles.retain(|handle| imported.is_none_or(|content| content.handles().all(|it| it != handle)));
        }
        if !handles.is_empty() {
            return Err(Refusal::NotImported { group: key, driver: driver.clone(), handles }.into());
        }
    }
    Err(match members {
        Members { usable, expected: 1 } if usable.is_empty() => Refusal::NoMembers(key),
        Members { usable, expected } => Refusal::Incomplete { group: key, found: usable.len(), expected },
    }
    .into())
}
