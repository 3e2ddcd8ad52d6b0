//! Validates the snapshot in a driver's reply. A wrong handle that was recorded would one day delete someone else's
//! snapshot.

use std::collections::{BTreeMap, BTreeSet};

use snapwarden_model::call::{Call, Certainty, CsiSnapshot, Failure, Outcome, Reply};
use snapwarden_model::handle::is_respelling;
use snapwarden_model::record::content::Source;
use snapwarden_model::{Content, Family, IndexKey, Key, Str};

use crate::resolve::sources;
use crate::types::View;

/// Turns a reply that cannot be about `content` into a failure.
///
/// `unrecorded` has the handles that other contents have just been given, and do not show yet.
pub fn validate_reply(
    view: &View,
    content: &Content,
    call: &Call,
    outcome: Outcome,
    unrecorded: &[(&Key, &CsiSnapshot)],
) -> Outcome {
    match (call, outcome?) {
        (Call::ListSnapshots(stored), Reply::Missing) => Err(Failure {
            code: "NotFound",
            message: format!("the storage has no snapshot with handle {}", stored.handle),
            certainty: Certainty::Refused,
            transient: false,
            answered: true,
        }),
        (_, Reply::Snapshot(mut snapshot)) => {
            let problem = |problem: String| format!("the driver answered with snapshot {}, {problem}", snapshot.handle);
            check(view, content, &snapshot, unrecorded).map_err(|it| Failure::malformed(problem(it)))?;
            let first = content.handles().next();
            if let Some(first) = first.filter(|first| !is_respelling(first, &snapshot.handle, &snapshot.volume)) {
                let failure = Failure::malformed(problem(format!("but this one is {first}")));
                return Err(Failure { certainty: Certainty::MayExist, ..failure });
            }
            keep_first_spellings(content, &mut snapshot.members);
            Ok(Reply::Snapshot(snapshot))
        }
        (_, reply) => Ok(reply),
    }
}

/// The error continues the sentence "the driver answered with snapshot X,".
fn check(
    view: &View,
    content: &Content,
    snapshot: &CsiSnapshot,
    unrecorded: &[(&Key, &CsiSnapshot)],
) -> Result<(), String> {
    let Source::Volumes(volumes) = &content.source else { return Ok(()) };
    let asked = BTreeSet::from_iter(volumes);
    let is_foreign = |volume: &&Str| !asked.contains(volume) && !is_one_of(volumes, volume);
    if let Some(volume) = std::iter::once(snapshot).chain(&snapshot.members).map(|each| &each.volume).find(is_foreign) {
        return Err(format!("which is of another volume{}", volume_suffix(view, content, volume)));
    }
    if content.family == Family::Group {
        check_members(content, volumes, snapshot)?;
    }

    let holder = |family: Family, handle: &Str| {
        let recorded = holders(view, content, family, handle).into_iter();
        let is_own_member =
            |other: &&Content| content.family == Family::Group && other.group() == Some(&snapshot.handle);
        let recorded = recorded.filter(|other| !is_own_member(other));
        let given = unrecorded.iter().filter(|(key, other)| handles(key, other).any(|it| it == (family, handle)));
        let mut holders = recorded.map(|other| &other.meta.key).chain(given.map(|(key, _)| *key));
        holders.find(|key| **key != content.meta.key).map(|key| holder_name(view, content, key))
    };
    if let Some(other) =
        holder(content.family, &snapshot.handle).filter(|_| content.status.handle.as_ref() != Some(&snapshot.handle))
    {
        return Err(format!("which belongs to {other}"));
    }
    match snapshot.members.iter().find_map(|member| Some((member, holder(Family::Single, &member.handle)?))) {
        Some((member, other)) => Err(format!("whose member {} belongs to {other}", member.handle)),
        None => Ok(()),
    }
}

/// The contents for which the driver of `content` has returned `handle`. An import only borrows its handle.
pub(crate) fn holders<'a>(view: &View<'a>, content: &Content, family: Family, handle: &Str) -> Vec<&'a Content> {
    let mut holders: Vec<&Content> = view.find(IndexKey::SnapshotHandle(family, handle.clone()));
    holders.retain(|other| other.driver == content.driver && !other.is_import());
    holders
}

/// The error is shown on the snapshot of `content`, so it names no content of another namespace.
fn holder_name(view: &View, content: &Content, holder: &Key) -> String {
    match view.get::<Content>(holder) {
        Some(other) if other.snapshot.namespace != content.snapshot.namespace => format!("another {}", holder.kind),
        _ => holder.to_string(),
    }
}

/// Some drivers make a volume's handle from its PVC's namespace and name, so only the namespace's own are quoted.
fn volume_suffix(view: &View, content: &Content, handle: &Str) -> String {
    let mut claims = sources::volumes(view, &content.driver, handle).into_iter().flat_map(|pv| &pv.pvc);
    if claims.any(|pvc| pvc.namespace == content.snapshot.namespace) { format!(", {handle}") } else { String::new() }
}

/// Checks that each volume has one member, that its handle stays the same, and that a ready group has all members.
fn check_members(content: &Content, volumes: &[Str], snapshot: &CsiSnapshot) -> Result<(), String> {
    let (mut by_volume, mut seen) = (BTreeMap::new(), BTreeSet::new());
    for CsiSnapshot { volume, handle, .. } in &snapshot.members {
        if by_volume.insert(volume, handle).is_some() {
            return Err(format!("which has two members of volume {volume}"));
        }
        if !seen.insert(handle) {
            return Err(format!("which has the member {handle} twice"));
        }
    }
    let known = content.status.members.iter();
    for (volume, before) in known.filter_map(|info| info.volume_handle.as_ref().zip(info.snapshot_handle.as_ref())) {
        if let Some(now) = by_volume.get(volume).filter(|now| !is_respelling(now, before, volume)) {
            return Err(format!("whose member of volume {volume} was {before} and is now {now}"));
        }
    }
    let (found, wanted) = (snapshot.members.len(), BTreeSet::from_iter(volumes).len());
    if snapshot.ready && found < wanted {
        return Err(format!("which it calls ready with members for {found} of {wanted} volumes"));
    }
    Ok(())
}

/// Gives each member the handle that is recorded for its volume. [`check_members`] has found them to be the same.
fn keep_first_spellings(content: &Content, members: &mut [CsiSnapshot]) {
    let known = content.status.members.iter();
    let known: BTreeMap<&Str, &Str> =
        known.filter_map(|info| info.volume_handle.as_ref().zip(info.snapshot_handle.as_ref())).collect();
    for member in members {
        member.handle = known.get(&member.volume).map_or(member.handle.clone(), |first| Str::clone(first));
    }
}

/// Every handle in the reply for `content`, with the family of what it names.
fn handles<'c>(content: &Key, snapshot: &'c CsiSnapshot) -> impl Iterator<Item = (Family, &'c Str)> + use<'c> {
    let whole = content.kind.family().map(|family| (family, &snapshot.handle));
    whole.into_iter().chain(snapshot.members.iter().map(|member| (Family::Single, &member.handle)))
}

/// Whether `volume`, as a driver has named it in a reply, may be one of `volumes`. Some drivers leave it empty.
pub(super) fn is_one_of(volumes: &[Str], volume: &Str) -> bool {
    volume.is_empty() || volumes.contains(volume) || volumes.iter().any(|ours| resembles(ours, volume))
}

/// Drivers echo a volume's handle in another case, or with path segments added or dropped.
fn resembles(one: &str, other: &str) -> bool {
    let segments = |text: &str| -> Vec<String> { text.split(['/', '#', ':', '@']).map(str::to_lowercase).collect() };
    let (one, other) = (segments(one), segments(other));
    one.iter().all(|segment| other.contains(segment)) || other.iter().all(|segment| one.contains(segment))
}
