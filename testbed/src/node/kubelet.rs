//! The settings and the start-up of containerd, the kubelet and the scheduler.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{env, fs};

use serde_json::{Value, json};

use super::{API_ADDRESS, BRIDGE, NODE_ADDRESS, NODE_NAME, POD_RANGE, images};
use crate::wait::poll;
use crate::{Cluster, Kind, Program, repository, tool};

const START_LIMIT: Duration = Duration::from_secs(180);

/// Where `scripts/install-tools` has put a package's files.
pub(super) fn installed(folder: &str) -> PathBuf {
    let path: PathBuf = repository().join(".tools").join(folder);
    path.canonicalize().unwrap_or_else(|_| panic!("{} is missing: run `make tools` as root", path.display()))
}

/// Returns when the node takes pods.
pub(super) fn start(cluster: &Cluster) -> [Program; 3] {
    let start = |name: &str, mut command: Command| {
        command.current_dir(cluster.folder());
        Program::start(command, &cluster.folder().join(format!("{name}.log")))
    };
    let containerd: Program = start("containerd", containerd(cluster.folder()));
    wait(&containerd, || containerd.log().contains("containerd successfully booted"));
    images::import_all();
    let scheduler: Program = start("kube-scheduler", scheduler(cluster));
    let kubelet: Program = start("kubelet", kubelet(cluster));
    wait(&kubelet, || takes_pods(&cluster.api.get(Kind::Node, NODE_NAME)));
    [containerd, kubelet, scheduler]
}

fn wait(program: &Program, is_ready: impl Fn() -> bool) {
    let settled: Option<()> = poll(START_LIMIT, || !program.is_running() || is_ready());
    assert!(settled.is_some() && program.is_running(), "the node did not start\n{}", program.tail());
}

fn takes_pods(node: &Value) -> bool {
    let mut conditions = node["status"]["conditions"].as_array().into_iter().flatten();
    conditions.any(|it| it["type"] == "Ready" && it["status"] == "True") && node["spec"]["taints"].is_null()
}

fn containerd(folder: &Path) -> Command {
    let runtime: PathBuf = installed("runtime/usr");
    let networks: PathBuf = folder.join("cni");
    let addresses: Value = json!({
        "type": "host-local",
        "subnet": POD_RANGE,
        "routes": [{"dst": format!("{API_ADDRESS}/32"), "gw": NODE_ADDRESS}],
    });
    let network: Value = json!({
        "cniVersion": "0.4.0",
        "name": BRIDGE,
        "plugins": [{"type": "bridge", "bridge": BRIDGE, "ipam": addresses}],
    });
    let config: String = format!(
        r#"version = 2
# This one would create /opt/containerd.
disabled_plugins = ["io.containerd.internal.v1.opt"]

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{pause}"
# Root in a container may not lower an OOM score.
restrict_oom_score_adj = true
# containerd would load a profile into the machine's kernel.
disable_apparmor = true
cni = {{ bin_dir = {plugins:?}, conf_dir = {networks:?} }}
"#,
        pause = images::PAUSE,
        plugins = runtime.join("lib/cni"),
    );
    fs::create_dir(&networks).expect("a folder in our own folder");
    fs::write(networks.join("pods.conflist"), network.to_string()).expect("a file in our own folder");
    fs::write(folder.join("containerd.toml"), config).expect("a file in our own folder");

    let inherited = env::var_os("PATH").unwrap_or_default();
    let folders = [runtime.join("bin"), runtime.join("sbin")].into_iter().chain(env::split_paths(&inherited));
    let mut command: Command = Command::new(runtime.join("bin/containerd"));
    command.arg("--config=containerd.toml").env("PATH", env::join_paths(folders).expect("a PATH"));
    command
}

fn kubelet(cluster: &Cluster) -> Command {
    let config: Value = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "authentication": {"x509": {"clientCAFile": "tls.crt"}, "webhook": {"enabled": false}},
        "authorization": {"mode": "AlwaysAllow"},
        // Change nothing of the machine, and do not fail where root may not.
        "protectKernelDefaults": true,
        "makeIPTablesUtilChains": false,
        "volumePluginDir": "/var/lib/kubelet/volume-plugins",
        "featureGates": {"KubeletInUserNamespace": true},
        "oomScoreAdj": 0,
        "failSwapOn": false,
        "maxPods": 250,
        // No image can be pulled again, and a busy machine is no reason to end a test's pod.
        "imageGCHighThresholdPercent": 100,
        "evictionHard": {"memory.available": "100Mi"},
        "resolvConf": "",
        // Nothing answers there unless a test does. Without it, every pod gets a warning.
        "clusterDNS": [NODE_ADDRESS],
        // How soon a pod sees a change to a ConfigMap or a Secret.
        "syncFrequency": "10s",
    });
    fs::write(cluster.folder().join("kubelet.json"), config.to_string()).expect("a file in our own folder");
    let mut command: Command = Command::new(tool("kubelet"));
    command.arg("--kubeconfig").arg(cluster.kubeconfig()).arg(format!("--node-ip={NODE_ADDRESS}"));
    command.arg("--config").arg(cluster.folder().join("kubelet.json"));
    command
}

fn scheduler(cluster: &Cluster) -> Command {
    let mut command: Command = Command::new(tool("kube-scheduler"));
    command.arg("--kubeconfig").arg(cluster.kubeconfig()).args(["--leader-elect=false", "--secure-port=0"]);
    // The scheduler can miss that a pod's PVC has been bound. By default it then tries that pod again after 5 minutes.
    command.arg("--pod-max-in-unschedulable-pods-duration=1s");
    command
}
