//! Installing the snapshot CRDs.

use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs};

use serde_json::Value;

use super::Cluster;
use crate::api::text;
use crate::{Kind, PATIENCE, repository, until_within};

/// The API server refuses this list, as it would a program's first watch, until its watch cache has filled.
const NOTHING_FROM_THE_CACHE: &str = "resourceVersion=0&fieldSelector=metadata.name%3D";

/// A selection of the CRDs in `manifests/crds`, or in the folder that the variable `CRDS` names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Crds {
    All,
    Snapshots,
    Groups,
    /// Those in `manifests/operator-crds`, which `All` leaves out.
    Operator,
    None,
}

impl Crds {
    /// The definitions, for a test that changes them before [`Cluster::install`].
    pub fn read(self) -> Vec<Value> {
        let groups: &[&str] = match self {
            Self::All => &["snapshot.storage.k8s.io", "groupsnapshot.storage.k8s.io"],
            Self::Snapshots => &["snapshot.storage.k8s.io"],
            Self::Groups => &["groupsnapshot.storage.k8s.io"],
            Self::Operator => &["snapwarden.io"],
            Self::None => return Vec::new(),
        };
        let folder = match self {
            Self::Operator => repository().join("manifests/operator-crds"),
            _ => env::var_os("CRDS").map_or_else(|| repository().join("manifests/crds"), PathBuf::from),
        };
        let files = fs::read_dir(&folder).unwrap_or_else(|error| panic!("no CRDs in {}: {error}", folder.display()));
        let crds: Vec<_> = files
            .map(|entry| entry.expect("a folder entry").path())
            .filter(|file| file.extension().is_some_and(|extension| extension == "yaml"))
            .map(|file| fs::read_to_string(file).expect("a readable CRD"))
            .flat_map(|yaml| serde_saphyr::from_multiple::<Value>(&yaml).expect("a CRD in YAML"))
            .filter(|crd| groups.contains(&text(&crd["spec"]["group"])))
            .collect();
        assert!(!crds.is_empty(), "no CRD of {groups:?} in {}", folder.display());
        crds
    }
}

impl Cluster {
    pub fn install_crds(&self, crds: Crds) {
        self.install(&crds.read());
    }

    /// Creates the CRDs that are not there yet, and waits until all are served.
    pub fn install(&self, crds: &[Value]) {
        for crd in crds {
            let name = text(&crd["metadata"]["name"]);
            if !self.api.exists(Kind::Crd, name) {
                self.api.create(Kind::Crd, name, crd.clone());
            }
        }
        self.wait_until_served(crds, PATIENCE);
    }

    /// Waits for each of `crds` for up to `limit`.
    pub fn wait_until_served(&self, crds: &[Value], limit: Duration) {
        for spec in crds.iter().map(|crd| &crd["spec"]) {
            let mut versions = spec["versions"].as_array().into_iter().flatten();
            let version = versions.find(|version| version["served"] == true).expect("a served version");
            let (group, plural) = (text(&spec["group"]), text(&spec["names"]["plural"]));
            let path = format!("/apis/{group}/{}/{plural}?{NOTHING_FROM_THE_CACHE}", text(&version["name"]));
            until_within(limit, &format!("{plural} are served"), || {
                self.api.request("GET", &path, Value::Null).is_ok()
            });
        }
    }
}
