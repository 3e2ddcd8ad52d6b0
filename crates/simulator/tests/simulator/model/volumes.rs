//! The volumes on a driver's storage, and the data in them.

use std::collections::BTreeMap;
use std::time::Duration;

use snapwarden_model::Str;

/// What a volume holds at one moment. Each write gives a value that the run has not had before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Data {
    /// The version that it had when its volume was made empty. Writes and restores keep this.
    pub origin: u32,
    pub version: u32,
}

#[derive(Clone)]
pub struct Volume {
    /// Where its data lives, like a folder on a file server. Two volumes in one place share their data.
    pub place: String,
    /// The data of the snapshot that it was restored from.
    pub restored: Option<Data>,
    pub copying: Option<Copying>,
    pub exists: bool,
}

/// A restore that goes on after CreateVolume has returned. The volume is lost if its snapshot is deleted meanwhile.
#[derive(Clone)]
pub struct Copying {
    pub snapshot: Str,
    pub ends: Duration,
}

#[derive(Clone, Default)]
pub struct Volumes {
    /// By handle. Deleted ones are remembered, for the checks.
    pub all: BTreeMap<Str, Volume>,
    places: BTreeMap<String, Data>,
    versions: u32,
}

impl Volumes {
    /// A restore overwrites what is in `place`, and an empty volume takes it over. So does the NFS driver.
    pub fn create(&mut self, handle: Str, place: String, restored: Option<Data>, copying: Option<Copying>) {
        self.versions += 1;
        let empty = Data { origin: self.versions, version: self.versions };
        let data = restored.or(self.places.get(&place).copied()).unwrap_or(empty);
        self.places.insert(place.clone(), data);
        self.all.insert(handle, Volume { place, restored, copying, exists: true });
    }

    pub fn delete(&mut self, handle: &str) {
        if let Some(volume) = self.all.get_mut(handle) {
            volume.exists = false;
            self.places.remove(&volume.place);
        }
    }

    pub fn read(&self, handle: &str) -> Option<Data> {
        self.places.get(&self.all.get(handle).filter(|volume| volume.exists)?.place).copied()
    }

    pub fn write(&mut self, handle: &str) {
        let volume = self.all.get(handle).filter(|volume| volume.exists);
        if let Some(data) = volume.and_then(|volume| self.places.get_mut(&volume.place)) {
            self.versions += 1;
            data.version = self.versions;
        }
    }
}
