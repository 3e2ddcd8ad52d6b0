//! Other people's annotations cost no memory, and are never lost.

use serde_json::json;
use testbed::{Kind, Role, World, until};

use crate::common::{has_pvc_finalizer, start};

#[test]
fn the_controller_updates_a_large_pvc_without_losing_its_annotations() {
    let world = World::alone();
    let note = "x".repeat(250 << 10);
    world.pvc_with("data", json!({"metadata": {"labels": {"app": "db"}, "annotations": {"note": note}}}), json!({}));
    start(&world, Role::Controller, &[]);
    world.group("group", "db", Some(&world.group_class("gold")));
    until("the PVC has our finalizer", || has_pvc_finalizer(&world, "data"));
    start(&world, Role::Sidecar, &[]);
    world.ready(Kind::Group, "group");
    until("the PVC loses our finalizer", || !has_pvc_finalizer(&world, "data"));
    assert!(world.get(Kind::Pvc, "data")["metadata"]["annotations"]["note"] == note);
}

#[test]
#[cfg(target_os = "linux")]
fn memory_does_not_follow_the_annotations_of_pvcs() {
    let world = World::private(testbed::Options::default());
    let peak_mib = |role| {
        let program = start(&world, role, &[]);
        let status = std::fs::read_to_string(format!("/proc/{}/status", program.pid())).unwrap();
        program.kill();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        line.trim().trim_end_matches(" kB").parse::<u64>().unwrap() >> 10
    };
    let roles = [Role::Standalone, Role::Controller];
    let idle = roles.map(peak_mib);
    let fields = json!({"metadata": {"annotations": {"note": "x".repeat(250 << 10)}}});
    for number in 0..100 {
        world.pending_pvc(&format!("data-{number}"), fields.clone());
    }
    for (role, idle) in roles.into_iter().zip(idle) {
        let peak = peak_mib(role);
        assert!(peak <= idle + 8, "{role:?} took {peak} MiB, against {idle} MiB without the PVCs");
    }
}
