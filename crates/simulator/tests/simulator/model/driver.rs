//! A CSI driver and its storage. It misbehaves in every way that the assumptions in `docs/guarantees.md` allow.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use snapwarden_csi::classify;
use snapwarden_model::call::{Call, CsiSnapshot, Outcome, Reply, ScratchVolume, SnapshotIds};
use snapwarden_model::{Family, Parameters, Str, Time, time};
use tonic::{Code, Status};

use super::layout::Backend;
use super::volumes::{Data, Volumes};
use crate::script::{CallFault, Case, Setup};

const SIZE: i64 = 1 << 30;

/// A snapshot or a group. Deleted ones are remembered, for the checks.
#[derive(Clone)]
pub struct Snapshot {
    pub backend: Backend,
    pub name: String,
    pub family: Family,
    pub handle: Str,
    pub volumes: Vec<Str>,
    /// What each of those held when it was cut.
    pub data: Vec<Option<Data>>,
    pub parameters: Parameters,
    created: Time,
    pub exists: bool,
    /// How many more answers say that it is not ready.
    unready: u8,
    pub was_ready: bool,
    /// Whether the driver has deleted it unasked.
    pub was_discarded: bool,
}

#[derive(Clone)]
pub struct Driver {
    pub backend: Backend,
    /// How many answers about a new snapshot say that it is not ready.
    slowness: u8,
    respells: bool,
    /// The date that the next snapshot gets.
    pub now: Time,
    /// The names whose creates fail after their work, each with its code and how many more do, if that is limited.
    failing: BTreeMap<String, (Code, Option<u8>)>,
    pub snapshots: Vec<Snapshot>,
    /// The volumes of PVs.
    pub volumes: Volumes,
    /// The names of the volumes that CreateVolume has made and nobody has deleted.
    pub scratch: Vec<String>,
    /// For each name, the number of the latest call that the driver has completed.
    finished: BTreeMap<String, u64>,
}

impl Snapshot {
    pub fn members(&self) -> Vec<Str> {
        let volumes = self.volumes.iter().filter(|_| self.family == Family::Group);
        volumes.map(|volume| format!("{}/{volume}", self.handle).into()).collect()
    }

    /// What it holds under `handle`, which is its own or a member's.
    pub fn data_of(&self, handle: &str) -> Option<Data> {
        let index = match handle.split_once('/') {
            Some((_, volume)) => self.volumes.iter().position(|each| **each == *volume)?,
            None => 0,
        };
        self.data[index]
    }

    fn describe(&mut self) -> CsiSnapshot {
        let ready = self.unready == 0;
        (self.was_ready, self.unready) = (ready, self.unready.saturating_sub(1));
        let created = Some(self.created);
        let whole = CsiSnapshot { handle: self.handle.clone(), created, ready, ..CsiSnapshot::default() };
        let part = |volume: &Str| CsiSnapshot { volume: volume.clone(), size: Some(SIZE), ..whole.clone() };
        let member = |(volume, handle)| CsiSnapshot { handle, group: Some(self.handle.clone()), ..part(volume) };
        match self.family {
            Family::Single => part(&self.volumes[0]),
            Family::Group => {
                CsiSnapshot { members: self.volumes.iter().zip(self.members()).map(member).collect(), ..whole }
            }
        }
    }
}

/// The handle of the scratch volume with this name is this prefix and the name.
pub const SCRATCH: &str = "scratch/";

/// What a driver that respells ids puts in front of them.
const OTHER_SPELLING: &str = "s3:";

/// The one spelling of `handle` that the storage keeps.
pub fn canonical(handle: &str) -> &str {
    handle.strip_prefix(OTHER_SPELLING).unwrap_or(handle)
}

/// The status that our own gRPC library reports when the connection breaks.
pub fn broken_connection() -> Outcome {
    Err(classify(&Status::from_error(Box::new(io::Error::other("the connection broke")))))
}

fn refuse(code: Code) -> Outcome {
    Err(classify(&Status::new(code, "the driver's words")))
}

/// The codes that a driver may return for a create that has made something, or still will. The model has lists of its
/// own, so that it can catch a mistake in `classify`.
fn may_follow_work(code: Code) -> bool {
    use Code::*;
    matches!(code, Cancelled | DeadlineExceeded | Aborted | Unavailable) || may_hide_snapshot(code)
}

/// The codes with which drivers end a create whose wait or read-back has failed.
fn may_hide_snapshot(code: Code) -> bool {
    matches!(code, Code::Internal | Code::Unknown | Code::DataLoss | Code::NotFound)
}

/// The codes that a driver returns only after it has looked the name up and found nothing, finished or not.
fn is_after_lookup(code: Code) -> bool {
    use Code::*;
    matches!(code, InvalidArgument | AlreadyExists | OutOfRange | Unimplemented)
}

impl Driver {
    pub fn new(backend: Backend, case: &Case) -> Driver {
        let slowness = if case.has(Setup::SlowDriver) { 2 } else { 0 };
        let respells = case.has(Setup::RespellingDriver);
        let (failing, finished, snapshots, volumes, scratch) = Default::default();
        Driver {
            backend,
            slowness,
            respells,
            now: time::from_nanos(1 << 60),
            failing,
            snapshots,
            volumes,
            scratch,
            finished,
        }
    }

    pub fn named(&self, name: &str) -> Option<&Snapshot> {
        self.snapshots.iter().find(|snapshot| snapshot.exists && snapshot.name == name)
    }

    /// The snapshot with this handle or, for a member's, its group.
    pub fn holding(&self, handle: &str) -> Option<&Snapshot> {
        let handle = canonical(handle).split('/').next()?;
        self.snapshots.iter().find(|snapshot| *snapshot.handle == *handle)
    }

    /// The names for which every create fails from here on.
    pub fn failing_names(&self) -> impl Iterator<Item = &String> {
        self.failing.iter().filter(|(_, (_, repeats))| repeats.is_none()).map(|(name, _)| name)
    }

    pub fn has_discarded(&self, name: &str) -> bool {
        self.snapshots.iter().any(|snapshot| snapshot.was_discarded && snapshot.name == name)
    }

    /// Whether a later call for the same name has made sure that call `number` takes no effect.
    pub fn is_void(&self, number: u64, call: &Call) -> bool {
        self.name_in(call).and_then(|name| self.finished.get(name)).is_some_and(|latest| *latest > number)
    }

    /// `is_known` says that the caller has recorded a handle, and so will not take a failure as proof that there is
    /// none.
    pub fn serve(&mut self, number: u64, call: &Call, fault: Option<CallFault>, is_known: bool) -> Outcome {
        if self.is_void(number, call) {
            return refuse(Code::Aborted);
        }
        let is_create = matches!(call, Call::CreateSnapshot { .. } | Call::CreateVolume { .. });
        let deletes_volume = matches!(call, Call::DeleteVolume { .. });
        let name = self.name_in(call).unwrap_or_default().to_owned();
        // A driver that fails every create of this name still cannot answer over a connection that has failed.
        let can_answer = !matches!(fault, Some(CallFault::Timeout | CallFault::BrokenConnection));
        if let Some(code) = (is_create && can_answer).then(|| self.next_failure(&name)).flatten() {
            return self.perform(number, call).and(refuse(code));
        }
        match fault {
            Some(CallFault::Repeatedly(code, _) | CallFault::Forever(code))
                if matches!(call, Call::CreateSnapshot { .. }) =>
            {
                let repeats = if let Some(CallFault::Repeatedly(_, repeats)) = fault { Some(repeats) } else { None };
                self.failing.insert(name, (code, repeats));
                self.perform(number, call).and(if may_follow_work(code) { refuse(code) } else { broken_connection() })
            }
            Some(CallFault::Discard) if matches!(call, Call::CreateSnapshot { family: Family::Single, .. }) => {
                let Some(unready) = self.snapshots.iter_mut().find(|it| it.exists && it.name == name && !it.was_ready)
                else {
                    return self.perform(number, call);
                };
                (unready.exists, unready.was_discarded) = (false, true);
                self.finish(number, call);
                refuse(Code::Internal)
            }
            Some(CallFault::After(code)) if is_create && may_follow_work(code) => {
                self.perform(number, call).and(refuse(code))
            }
            Some(CallFault::Before(code) | CallFault::After(code)) if is_create && is_after_lookup(code) => {
                if !is_known && (self.named(&name).is_some() || self.scratch.contains(&name)) {
                    return self.perform(number, call);
                }
                self.finish(number, call);
                refuse(code)
            }
            // The driver removes what it has made before it returns a final error.
            Some(CallFault::After(code)) if is_create => refuse(code),
            // For DeleteVolume, `NOT_FOUND` means success.
            Some(CallFault::Before(Code::NotFound) | CallFault::After(Code::NotFound)) if deletes_volume => {
                self.perform(number, call)
            }
            Some(CallFault::Before(code)) => refuse(code),
            Some(CallFault::After(code)) => self.perform(number, call).and(refuse(code)),
            Some(CallFault::BrokenConnection) => self.perform(number, call).and(broken_connection()),
            Some(CallFault::Timeout) => broken_connection(),
            Some(CallFault::Repeatedly(..) | CallFault::Forever(_) | CallFault::Discard) | None => {
                self.perform(number, call)
            }
        }
    }

    fn next_failure(&mut self, name: &str) -> Option<Code> {
        let (code, repeats) = self.failing.get_mut(name)?;
        if let Some(repeats) = repeats {
            *repeats = repeats.checked_sub(1)?;
        }
        Some(*code)
    }

    fn respelled(&self, mut cut: CsiSnapshot) -> CsiSnapshot {
        if self.respells && cut.members.is_empty() && cut.group.is_none() {
            cut.handle = format!("{OTHER_SPELLING}{}", cut.handle).into();
        }
        cut
    }

    fn name_in<'a>(&'a self, call: &'a Call) -> Option<&'a str> {
        match call {
            Call::CreateSnapshot { name, .. } => Some(name),
            Call::DeleteSnapshot(stored) => Some(&self.holding(&stored.handle)?.name),
            Call::CreateVolume { request, .. } => Some(&request.name),
            Call::DeleteVolume { volume } => volume.strip_prefix(SCRATCH),
            Call::ListSnapshots(_) | Call::ListSnapshotsOfVolumes(_) | Call::ValidateVolumeCapabilities { .. } => None,
        }
    }

    fn finish(&mut self, number: u64, call: &Call) {
        if let Some(name) = self.name_in(call) {
            self.finished.insert(name.into(), number);
        }
    }

    fn perform(&mut self, number: u64, call: &Call) -> Outcome {
        self.finish(number, call);
        match call {
            Call::CreateSnapshot { family, name, volumes, parameters } => {
                let is_new = self.named(name).is_none();
                if is_new {
                    self.cut(*family, name, volumes, parameters);
                }
                let snapshot = self.snapshots.iter_mut().rfind(|snapshot| snapshot.name == *name).unwrap();
                let cut = snapshot.describe();
                Ok(Reply::Snapshot(if is_new { cut } else { self.respelled(cut) }))
            }
            Call::ListSnapshots(SnapshotIds { handle, .. }) => {
                let whole = self.holding(handle).map(|snapshot| snapshot.handle.clone());
                let found = self.snapshots.iter_mut().find(|it| it.exists && Some(&it.handle) == whole.as_ref());
                let Some(cut) = found.map(Snapshot::describe) else { return Ok(Reply::Missing) };
                Ok(Reply::Snapshot(
                    cut.members
                        .iter()
                        .find(|member| member.handle == *handle)
                        .cloned()
                        .unwrap_or_else(|| self.respelled(cut)),
                ))
            }
            Call::ListSnapshotsOfVolumes(volumes) => {
                let parts = self.snapshots.iter().filter(|it| it.exists).flat_map(|it| {
                    let handles = if it.family == Family::Group { it.members() } else { vec![it.handle.clone()] };
                    handles.into_iter().zip(it.volumes.clone())
                });
                let listed = parts.filter(|(_, volume)| volumes.contains(volume));
                Ok(Reply::Listed(
                    listed.map(|(handle, volume)| CsiSnapshot { handle, volume, ..CsiSnapshot::default() }).collect(),
                ))
            }
            Call::DeleteSnapshot(SnapshotIds { handle, members, .. }) => {
                match self
                    .snapshots
                    .iter_mut()
                    .find(|snapshot| snapshot.exists && *snapshot.handle == *canonical(handle))
                {
                    Some(snapshot) if snapshot.members() != *members => return refuse(Code::InvalidArgument),
                    Some(snapshot) => snapshot.exists = false,
                    None => {}
                }
                Ok(Reply::Deleted)
            }
            Call::CreateVolume { request, .. } => {
                if !self.scratch.contains(&request.name) {
                    if !self.holding(&request.snapshot).is_some_and(|source| source.exists) {
                        return refuse(Code::NotFound);
                    }
                    self.scratch.push(request.name.clone());
                }
                let handle = format!("{SCRATCH}{}", request.name).into();
                Ok(Reply::Volume(ScratchVolume { handle, bytes: Some(SIZE), context: Parameters::new() }))
            }
            Call::ValidateVolumeCapabilities { capabilities, .. } => {
                Ok(Reply::Validated { confirmed: Some(capabilities.clone()), message: String::new() })
            }
            Call::DeleteVolume { volume } => {
                self.scratch.retain(|name| volume.strip_prefix(SCRATCH) != Some(name));
                Ok(Reply::Deleted)
            }
        }
    }

    /// Ends the copies that have had their time, and whose snapshots are still there.
    pub fn finish_copies(&mut self, clock: Duration) {
        let exists = |handle: &str| {
            let whole = canonical(handle).split('/').next();
            self.snapshots.iter().any(|it| it.exists && Some(&*it.handle) == whole)
        };
        for volume in self.volumes.all.values_mut() {
            volume.copying.take_if(|it| it.ends <= clock && exists(&it.snapshot));
        }
    }

    /// Adds a ready snapshot that no call has made.
    pub fn add_preexisting(&mut self, family: Family, name: &str, volumes: &[Str]) {
        self.cut(family, name, volumes, &Parameters::new());
        let snapshot = self.snapshots.last_mut().unwrap();
        (snapshot.unready, snapshot.was_ready) = (0, true);
    }

    fn cut(&mut self, family: Family, name: &str, volumes: &[Str], parameters: &Parameters) {
        self.snapshots.push(Snapshot {
            backend: self.backend,
            name: name.into(),
            family,
            handle: format!("{}{}", self.backend.handle_prefix(), self.snapshots.len()).into(),
            volumes: volumes.to_vec(),
            data: volumes.iter().map(|volume| self.volumes.read(volume)).collect(),
            parameters: parameters.clone(),
            created: self.now,
            exists: true,
            unready: self.slowness,
            was_ready: false,
            was_discarded: false,
        });
        // The workload goes on writing, so each snapshot is the only copy of its data.
        volumes.iter().for_each(|volume| self.volumes.write(volume));
    }
}
