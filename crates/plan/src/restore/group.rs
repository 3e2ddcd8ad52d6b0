//! Whether a group is whole. Its members are consistent only with each other, and its status stays ready when one goes.

use snapwarden_model::record::content::Source;
use snapwarden_model::{Content, Snapshot};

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
