//! A CSI driver and its storage. It misbehaves in every way but those that the promises rule out.

use std::collections::BTreeMap;
use std::io;

use snapwarden::api::call::{Call, Cut, Outcome, Reply, ScratchVolume, Stored};
use snapwarden::api::{Family, Parameters, Str, Time};
use snapwarden::csi::classify;
use tonic::{Code, Status};

use super::layout::Site;
use crate::script::{Case, Mishap, Trait};

const SIZE: i64 = 1 << 30;

/// A snapshot or a group. Deleted ones are remembered, for the checks.
pub struct Snapshot {
    pub site: Site,
    pub name: String,
    pub family: Family,
    pub handle: Str,
    pub volumes: Vec<Str>,
    pub parameters: Parameters,
    pub exists: bool,
    /// How many more answers say that it is not ready.
    unready: u8,
    pub was_ready: bool,
}

pub struct Driver {
    pub site: Site,
    /// How many answers about a new snapshot say that it is not ready.
    slowness: u8,
    pub snapshots: Vec<Snapshot>,
    /// The names of the volumes that CreateVolume has made and nobody has deleted.
    pub scratch: Vec<String>,
    /// For each name, the number of the latest call that has been seen through.
    finished: BTreeMap<String, u64>,
}

impl Snapshot {
    pub fn members(&self) -> Vec<Str> {
        let volumes = self.volumes.iter().filter(|_| self.family == Family::Group);
        volumes.map(|volume| format!("{}/{volume}", self.handle).into()).collect()
    }

    fn describe(&mut self) -> Cut {
        let ready = self.unready == 0;
        (self.was_ready, self.unready) = (ready, self.unready.saturating_sub(1));
        let created = Some(Time::from_timestamp_nanos(1 << 60));
        let whole = Cut { handle: self.handle.clone(), created, ready, ..Cut::default() };
        let part = |volume: &Str| Cut { volume: volume.clone(), size: Some(SIZE), ..whole.clone() };
        let member = |(volume, handle)| Cut { handle, group: Some(self.handle.clone()), ..part(volume) };
        match self.family {
            Family::Single => part(&self.volumes[0]),
            Family::Group => Cut { members: self.volumes.iter().zip(self.members()).map(member).collect(), ..whole },
        }
    }
}

/// The handle of the scratch volume with this name is this prefix and the name.
pub const SCRATCH: &str = "scratch/";

/// A status that our own gRPC library makes up.
pub fn broken_connection() -> Outcome {
    Err(classify(&Status::from_error(Box::new(io::Error::other("the connection broke")))))
}

fn refuse(code: Code) -> Outcome {
    Err(classify(&Status::new(code, "the driver's words")))
}

/// The codes after which a driver may still be at work. The model has its own list, to judge `classify` by.
fn is_final(code: Code) -> bool {
    !matches!(code, Code::Cancelled | Code::DeadlineExceeded | Code::Aborted | Code::Unavailable)
}

/// The codes that a driver gives only once it has looked the name up, and found nothing made or in the making.
fn is_after_lookup(code: Code) -> bool {
    use Code::*;
    is_final(code) && !matches!(code, Unknown | Internal | DataLoss | PermissionDenied | Unauthenticated)
}

impl Driver {
    pub fn new(site: Site, case: &Case) -> Driver {
        let slowness = if case.has(Trait::SlowDriver) { 2 } else { 0 };
        Driver { site, slowness, snapshots: Vec::new(), scratch: Vec::new(), finished: BTreeMap::new() }
    }

    pub fn named(&self, name: &str) -> Option<&Snapshot> {
        self.snapshots.iter().find(|snapshot| snapshot.exists && snapshot.name == name)
    }

    /// The snapshot with this handle or, for a member's, its group.
    pub fn holding(&self, handle: &str) -> Option<&Snapshot> {
        let handle = handle.split('/').next()?;
        self.snapshots.iter().find(|snapshot| *snapshot.handle == *handle)
    }

    /// Whether a later call for the same name has made sure that call `number` takes no effect.
    pub fn is_void(&self, number: u64, call: &Call) -> bool {
        self.name_in(call).and_then(|name| self.finished.get(name)).is_some_and(|latest| *latest > number)
    }

    /// `is_known` says that the caller has a handle on record, so that it makes no use of a failure as evidence.
    pub fn serve(&mut self, number: u64, call: &Call, mishap: Option<Mishap>, is_known: bool) -> Outcome {
        if self.is_void(number, call) {
            return refuse(Code::Aborted);
        }
        let is_create = matches!(call, Call::Create { .. } | Call::CreateVolume { .. });
        let deletes_volume = matches!(call, Call::DeleteVolume { .. });
        match mishap {
            Some(Mishap::Before(code) | Mishap::After(code)) if is_create && is_after_lookup(code) => {
                let name = self.name_in(call).unwrap_or_default();
                if !is_known && (self.named(name).is_some() || self.scratch.iter().any(|each| each == name)) {
                    return self.perform(number, call);
                }
                self.finish(number, call);
                refuse(code)
            }
            // It takes back what it has made before it refuses for good.
            Some(Mishap::After(code)) if is_create && is_final(code) => refuse(code),
            // For the deletion of a volume, that is the word for success.
            Some(Mishap::Before(Code::NotFound) | Mishap::After(Code::NotFound)) if deletes_volume => {
                self.perform(number, call)
            }
            Some(Mishap::Before(code)) => refuse(code),
            Some(Mishap::After(code)) => self.perform(number, call).and(refuse(code)),
            Some(Mishap::Hangup) => self.perform(number, call).and(broken_connection()),
            Some(Mishap::Timeout) => broken_connection(),
            None => self.perform(number, call),
        }
    }

    fn name_in<'a>(&'a self, call: &'a Call) -> Option<&'a str> {
        match call {
            Call::Create { name, .. } => Some(name),
            Call::Delete(stored) => Some(&self.holding(&stored.handle)?.name),
            Call::CreateVolume { request, .. } => Some(&request.name),
            Call::DeleteVolume { volume } => volume.strip_prefix(SCRATCH),
            Call::Inspect(_) | Call::ValidateVolume { .. } => None,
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
            Call::Create { family, name, volumes, parameters } => {
                if self.named(name).is_none() {
                    self.cut(*family, name, volumes, parameters);
                }
                let snapshot = self.snapshots.iter_mut().rfind(|snapshot| snapshot.name == *name).unwrap();
                Ok(Reply::Cut(snapshot.describe()))
            }
            Call::Inspect(Stored { handle, .. }) => {
                let whole = self.holding(handle).map(|snapshot| snapshot.handle.clone());
                let found = self.snapshots.iter_mut().find(|it| it.exists && Some(&it.handle) == whole.as_ref());
                let Some(cut) = found.map(Snapshot::describe) else { return Ok(Reply::Missing) };
                Ok(Reply::Cut(cut.members.iter().find(|member| member.handle == *handle).cloned().unwrap_or(cut)))
            }
            Call::Delete(Stored { handle, members, .. }) => {
                match self.snapshots.iter_mut().find(|snapshot| snapshot.exists && snapshot.handle == *handle) {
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
            Call::ValidateVolume { capabilities, .. } => {
                Ok(Reply::Validated { confirmed: Some(capabilities.clone()), message: String::new() })
            }
            Call::DeleteVolume { volume } => {
                self.scratch.retain(|name| volume.strip_prefix(SCRATCH) != Some(name));
                Ok(Reply::Deleted)
            }
        }
    }

    /// A ready snapshot that no call has made.
    pub fn inherit(&mut self, family: Family, name: &str, volumes: &[Str]) {
        self.cut(family, name, volumes, &Parameters::new());
        let snapshot = self.snapshots.last_mut().unwrap();
        (snapshot.unready, snapshot.was_ready) = (0, true);
    }

    fn cut(&mut self, family: Family, name: &str, volumes: &[Str], parameters: &Parameters) {
        self.snapshots.push(Snapshot {
            site: self.site,
            name: name.into(),
            family,
            handle: format!("{}{}", self.site.handle_prefix(), self.snapshots.len()).into(),
            volumes: volumes.to_vec(),
            parameters: parameters.clone(),
            exists: true,
            unready: self.slowness,
            was_ready: false,
        });
    }
}
