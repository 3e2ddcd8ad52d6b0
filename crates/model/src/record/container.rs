//! The containers of a pod, as far as it takes to choose one for a hook and to notice its restart.

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::Str;

#[derive(Clone, Debug)]
pub struct Container {
    pub name: Str,
    /// The names of the PVCs that it mounts, or has as block devices.
    pub mounts: Box<[Mount]>,
    /// The runtime's id for it while it is running. A restart gives it another.
    pub id: Option<Str>,
}

#[derive(Clone, Debug)]
pub struct Mount {
    pub claim: Str,
    pub is_read_only: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ContainerSpec {
    #[serde(default)]
    name: Str,
    restart_policy: Option<Str>,
    volume_mounts: Option<Vec<VolumeMount>>,
    volume_devices: Option<Vec<VolumeMount>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct VolumeMount {
    name: Str,
    read_only: Option<bool>,
}

#[derive(Deserialize)]
pub(super) struct ContainerStatus {
    name: Str,
    #[serde(rename = "containerID")]
    id: Option<Str>,
    state: Option<State>,
}

#[derive(Deserialize)]
struct State {
    running: Option<IgnoredAny>,
}

impl ContainerStatus {
    /// A container keeps its id when it has ended, and while it waits to be restarted.
    pub fn has_started(&self) -> bool {
        self.id.is_some()
    }
}

impl ContainerSpec {
    /// Whether this init container goes on running beside the others.
    pub fn is_sidecar(&self) -> bool {
        self.restart_policy.as_deref() == Some("Always")
    }

    /// `claim_of` gives the PVC of the pod's volume with a name.
    pub fn reduce(self, claim_of: impl Fn(&Str) -> Option<Str>, statuses: &[ContainerStatus]) -> Container {
        let mount =
            |it: VolumeMount| Some(Mount { claim: claim_of(&it.name)?, is_read_only: it.read_only == Some(true) });
        let is_running = |status: &&ContainerStatus| status.state.as_ref().is_some_and(|it| it.running.is_some());
        let status: Option<&ContainerStatus> = statuses.iter().find(|status| status.name == self.name);
        Container {
            mounts: self.volume_mounts.into_iter().chain(self.volume_devices).flatten().filter_map(mount).collect(),
            id: status.filter(is_running).and_then(|status| status.id.clone()),
            name: self.name,
        }
    }
}
