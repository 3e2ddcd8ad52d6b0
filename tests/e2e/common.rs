//! Helpers for the tests of the controller.

use serde_json::{Value, json};
use testbed::{Kind, Program, Role, World};

pub const BINARY: &str = env!("CARGO_BIN_EXE_snapwarden");
pub const PVC_FINALIZER: &str = "snapshot.storage.kubernetes.io/pvc-as-source-protection";
pub const CONTENT_FINALIZER: &str = "snapshot.storage.kubernetes.io/volumesnapshotcontent-bound-protection";

/// Starts a program that retries quickly, and waits until its caches are synced.
pub fn start(world: &World, role: Role, flags: &[&str]) -> Program {
    let program =
        world.start(BINARY, role, &[&["--retry-interval-start=50ms", "--retry-interval-max=1s"], flags].concat());
    program.logs("caches are filled");
    program
}

/// A world with `standalone` running, the PVC `data`, and the class whose name is returned.
pub fn running(flags: &[&str]) -> (World, String) {
    let world = World::new();
    world.pvc("data");
    let class = world.class("gold");
    start(&world, Role::Standalone, flags);
    (world, class)
}

pub fn has_pvc_finalizer(world: &World, pvc: &str) -> bool {
    world.finalizers(Kind::Pvc, pvc).iter().any(|finalizer| finalizer == PVC_FINALIZER)
}

pub fn annotate(world: &World, kind: Kind, name: &str, key: &str, value: &str) -> Value {
    world.patch(kind, name, json!({"metadata": {"annotations": {key: value}}}))
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}
