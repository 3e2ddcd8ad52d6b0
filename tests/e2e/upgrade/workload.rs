//! Snapshots, groups and drills that one binary leaves in flight, and that another must finish.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};
use testbed::{Fault, Kind, Method, Program, Role, World, until};

use crate::common::{PVC_FINALIZER, annotate, text};

/// A workload has a snapshot and a group that are named after each of these states, and a pair named `deleting`.
const KEPT: [&str; 3] = ["ready", "hung", "unready"];
const KINDS: [Kind; 2] = [Kind::Snapshot, Kind::Group];
const PREFIX: &str = "old";
const DRILL: &str = "snapwarden.io/drill";
const FILE: &str = "data";

pub struct Deployment {
    pub binary: PathBuf,
    pub roles: &'static [Role],
}

impl Deployment {
    pub fn start(&self, world: &World, flags: &[&str]) -> Vec<Program> {
        let start = |&role: &Role| {
            let mut command = world.command(&self.binary, role, &["--retry-interval-start=50ms"]);
            command.arg("--retry-interval-max=1s");
            command.args((role == Role::Standalone).then_some("--restore-drills"));
            command.args(flags.iter().filter(|_| role != Role::Controller));
            world.run(command)
        };
        self.roles.iter().map(start).collect()
    }
}

/// Writes the volume's handle into it, so that a restored volume shows which one it came from.
pub fn fill_volume(world: &World, handle: &str) {
    fs::write(world.driver.volume_folder(handle).join(FILE), handle).unwrap();
}

/// What the volume of a PVC holds, once that is bound.
pub fn read_volume(world: &World, pvc: &str) -> String {
    fs::read_to_string(world.driver.volume_folder(&world.volume_handle(pvc)).join(FILE)).unwrap()
}

pub struct Workload<'a> {
    pub world: &'a World,
    /// Only `standalone` offers drills.
    has_drills: bool,
}

impl<'a> Workload<'a> {
    pub fn new(world: &'a World, roles: &[Role]) -> Self {
        Self { world, has_drills: roles == [Role::Standalone] }
    }

    /// Runs the deployment until something is in each state, and then kills it. Create calls are made one at a time,
    /// so that replaying them gives the same handles.
    pub fn leave_in_flight(&self, deployment: &Deployment) {
        let (world, driver) = (self.world, &self.world.driver);
        let programs = deployment.start(world, &["--extra-create-metadata"]);
        world.storage_class(PREFIX, json!({"parameters": {"tier": "fast"}}));
        for kind in [Kind::Class, Kind::GroupClass] {
            world.class_with(kind, PREFIX, json!({"parameters": {"tier": "cold"}}));
        }

        for kind in KINDS {
            for state in ["ready", "deleting"] {
                world.ready(kind, &self.create(kind, state));
            }
        }
        if self.has_drills {
            self.leave_drills();
        }
        for (kind, method) in KINDS.into_iter().zip([Method::DeleteSnapshot, Method::DeleteVolumeGroupSnapshot]) {
            self.stall(method, Fault::stall(), || world.delete(kind, &self.name("deleting")));
        }
        for (kind, method) in KINDS.into_iter().zip([Method::CreateSnapshot, Method::CreateVolumeGroupSnapshot]) {
            let stored = driver.snapshots().len();
            self.stall(method, Fault::stall().after_work().times(1), || _ = self.create(kind, "hung"));
            until("the hung call has made its snapshot", || driver.snapshots().len() > stored);
        }
        driver.set(|settings| settings.slow = true);
        for kind in KINDS {
            world.wait(kind, &self.create(kind, "unready"), "is cut", |it| it["status"]["creationTime"].is_string());
        }

        programs.iter().for_each(Program::kill);
        // Stopping the driver drops the stalled calls, so that none of them takes effect later.
        driver.stop();
        [Method::CreateSnapshot, Method::CreateVolumeGroupSnapshot, Method::CreateVolume]
            .into_iter()
            .chain([Method::DeleteSnapshot, Method::DeleteVolumeGroupSnapshot, Method::ValidateVolumeCapabilities])
            .for_each(|method| driver.heal(method));
        driver.restart();
        driver.finish();
        // Without the classes and the flag, a create call can only be repeated from what the content records.
        for kind in [Kind::Class, Kind::GroupClass] {
            world.delete(kind, &world.scoped(PREFIX));
        }
    }

    /// Leaves one drill that has passed, one that knows its scratch volume, and one whose CreateVolume never returned.
    fn leave_drills(&self) {
        let world = self.world;
        let volumes = world.driver.volumes().len();
        self.start_drill("ready", "first");
        self.wait_for_drill("ready", "first");
        until("the scratch volume is deleted", || world.driver.volumes().len() == volumes);
        for (state, method) in [("validating", Method::ValidateVolumeCapabilities), ("creating", Method::CreateVolume)]
        {
            world.ready(Kind::Snapshot, &self.create(Kind::Snapshot, state));
            let volumes = world.driver.volumes().len();
            self.stall(method, Fault::stall().after_work(), || self.start_drill(state, "first"));
            until("the scratch volume exists", || world.driver.volumes().len() > volumes);
        }
    }

    /// Starts the deployment, and checks that it finishes everything without cutting again, leaking or losing anything.
    pub fn finish(&self, deployment: &Deployment) {
        let (world, driver) = (self.world, &self.world.driver);
        let kept = driver.snapshots().into_iter().filter(|it| !it.source_volume_id.contains(&self.name("deleting")));
        let kept: BTreeSet<_> = kept.map(|snapshot| snapshot.snapshot_id).collect();
        let finished = || {
            let objects = KINDS.map(|kind| world.get(kind, &self.name("ready")));
            objects.map(|it| json!([it["metadata"]["annotations"], it["spec"], it["status"]]))
        };
        let before = finished();

        deployment.start(world, &[]);
        for kind in KINDS {
            world.gone(kind, &self.name("deleting"));
            for state in KEPT {
                let object = world.ready(kind, &self.name(state));
                assert!(object["status"]["error"].is_null(), "{object}");
            }
        }
        until("the storage and the contents hold exactly the snapshots that were kept", || {
            let stored: BTreeSet<_> = driver.snapshots().into_iter().map(|it| it.snapshot_id).collect();
            let contents = world.own(Kind::Content);
            let handles = contents.iter().map(|it| it["status"]["snapshotHandle"].as_str().unwrap_or("").to_owned());
            stored == kept && handles.collect::<BTreeSet<_>>() == kept
        });
        until("no PVC has the finalizer", || !json!(world.list(Kind::Pvc)).to_string().contains(PVC_FINALIZER));
        assert_eq!(finished(), before, "finished objects stay as they are");

        if self.has_drills {
            self.wait_for_drill("validating", "first");
            self.wait_for_drill("creating", "first");
            self.start_drill("ready", "second");
            self.wait_for_drill("ready", "second");
        }
        until("only volumes with a PV are left", || driver.volumes().len() == world.own(Kind::Volume).len());
    }

    /// Restores every snapshot and group member, and checks its data and the settings of its PVC.
    pub fn restore(&self) {
        let world = self.world;
        world.start_provisioner();
        let snapshots = world.list(Kind::Snapshot);
        for pvc in KEPT.iter().flat_map(|state| KINDS.map(|kind| self.pvcs(kind, state))).flatten() {
            let snapshot = snapshots.iter().find(|it| it["spec"]["source"]["persistentVolumeClaimName"] == pvc);
            let snapshot = text(&snapshot.unwrap_or_else(|| panic!("{pvc} has no snapshot"))["metadata"]["name"]);
            let copy = format!("copy-of-{pvc}");
            world.kubectl(&["volumesnapshot", "restore", snapshot, "--to", &copy]).success();
            assert_eq!(read_volume(world, &copy), format!("vol-{pvc}"));
            assert_eq!(world.get(Kind::Pvc, &copy)["spec"]["accessModes"], json!(["ReadWriteMany"]));
        }
    }

    pub fn delete(&self) {
        for kind in KINDS {
            let objects = self.world.list(kind);
            let names = objects.iter().map(|object| text(&object["metadata"]["name"]));
            names.filter(|name| name.starts_with(PREFIX)).for_each(|name| self.world.delete(kind, name));
        }
    }

    fn name(&self, state: &str) -> String {
        format!("{PREFIX}-{state}")
    }

    fn pvcs(&self, kind: Kind, state: &str) -> Vec<String> {
        let suffixes: &[&str] = if kind == Kind::Group { &["data", "wal"] } else { &["single"] };
        suffixes.iter().map(|suffix| format!("{}-{suffix}", self.name(state))).collect()
    }

    /// Creates a snapshot or a group with PVCs of its own, and returns its name.
    fn create(&self, kind: Kind, state: &str) -> String {
        let (world, name, pvcs) = (self.world, self.name(state), self.pvcs(kind, state));
        let class = world.scoped(PREFIX);
        for pvc in &pvcs {
            let labels = json!({"app": (kind == Kind::Group).then_some(&name)});
            let spec = json!({"storageClassName": class, "accessModes": ["ReadWriteMany"]});
            world.pvc_with(pvc, json!({"metadata": {"labels": labels}, "spec": spec}), json!({}));
            fill_volume(world, &format!("vol-{pvc}"));
        }
        match kind {
            Kind::Group => world.group(&name, &name, Some(&class)),
            _ => world.snapshot(&name, &pvcs[0], Some(&class)),
        };
        name
    }

    /// Injects the fault, runs the action, and waits for the call that it leads to.
    fn stall(&self, method: Method, fault: Fault, action: impl FnOnce()) {
        let calls = self.world.driver.count(method);
        self.world.driver.inject(method, fault);
        action();
        self.world.driver.called(method, calls + 1);
    }

    fn start_drill(&self, state: &str, request: &str) {
        annotate(self.world, Kind::Snapshot, &self.name(state), DRILL, request);
    }

    fn wait_for_drill(&self, state: &str, request: &str) {
        let result = until(&format!("the drill of {state} has a result"), || {
            let snapshot = self.world.get(Kind::Snapshot, &self.name(state));
            let result = snapshot["metadata"]["annotations"]["snapwarden.io/drill-result"].as_str()?;
            let result: Value = serde_json::from_str(result).unwrap();
            (result["request"] == request && result["phase"] != "Running").then_some(result)
        });
        assert_eq!(result["phase"], "Passed", "{result}");
    }
}
