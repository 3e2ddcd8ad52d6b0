//! What PVC a snapshot becomes, and which restores are refused.

use snapwarden_model::{Pvc, Snapshot, keys};

use super::shop::*;
use super::*;
use crate::restore::{self, Members, Overrides, Purpose, Refusal, Request, Stop};

/// The new PVC with its warnings, or the refusal.
fn restore_to(shop: &Shop, pvc: &Key) -> Result<Value, Refusal> {
    shop.ask(&monday(), |view, snapshot: &Snapshot| {
        let purpose = Purpose::Lasting { is_one_of_several: false };
        match restore::plan(view, &Request { snapshot, pvc, purpose, overrides: &Overrides::default() }) {
            Ok(plan) => {
                let warnings = Vec::from_iter(plan.warnings.iter().map(ToString::to_string));
                Ok(json!({"metadata": plan.metadata, "spec": plan.spec, "warnings": warnings}))
            }
            Err(Stop::Refuse(refusal)) => Err(*refusal),
            Err(Stop::Step(step)) => panic!("{step:?}"),
        }
    })
}

/// `disk` is an NFS class with this `subDir`, and the volume of `data` is in `folder`.
fn on_nfs(sub_dir: &str, folder: &str) -> Shop {
    let mut shop = Shop::new();
    shop.put(&class("disk"), json!({"parameters": {"server": "nfs", "share": "/export", "subDir": sub_dir}}));
    let attributes = json!({"server": "nfs", "share": "/export", "subdir": folder});
    shop.put(&pv("pvc-data-uid"), json!({"spec": {"csi": {"volumeAttributes": attributes}}}));
    shop
}

fn is_shared(shop: &Shop, namespace: &str, name: &str) -> bool {
    matches!(restore_to(shop, &Key::pvc(namespace, name)), Err(Refusal::SharedLocation { .. }))
}

#[test]
fn a_new_volume_is_never_aimed_at_the_place_of_an_existing_one() {
    let both = "${pvc.metadata.namespace}/${pvc.metadata.name}";
    // The template, the folder of `data`, the new PVC, and whether an admin and a tenant are refused.
    for (sub_dir, folder, (namespace, name), refused) in [
        ("live", "live", ("team", "copy"), [true, true]),
        ("live", "Live/", ("team", "copy"), [true, true]),
        ("live", "live/db", ("team", "copy"), [true, true]),
        ("live", "lively", ("team", "copy"), [false, true]),
        ("${pvc.metadata.namespace}", "team", ("team", "copy"), [true, true]),
        ("${pvc.metadata.name}", "data", ("staging", "data"), [true, true]),
        ("${pvc.metadata.name}", "data", ("team", "copy"), [false, true]),
        ("${pvc.annotations['a']}", "a", ("team", "copy"), [true, true]),
        (both, "team/data", ("team", "data"), [true, true]),
        (both, "team/data", ("team", "copy"), [false, false]),
        (both, "team/data", ("staging", "data"), [false, false]),
        ("${pv.metadata.name}", "pvc-data-uid", ("team", "data"), [false, false]),
    ] {
        let mut shop = on_nfs(sub_dir, folder);
        let of_admin = is_shared(&shop, namespace, name);
        shop.as_tenant();
        assert_eq!([of_admin, is_shared(&shop, namespace, name)], refused, "{sub_dir} {folder} {namespace}/{name}");
    }
}

#[test]
fn a_place_is_known_by_its_server_and_whole_path_whatever_the_class_of_its_pv() {
    let is_taken_by = |attributes: Value| {
        let mut shop = on_nfs("live", "elsewhere");
        let csi = json!({"driver": DRIVER, "volumeHandle": "static", "volumeAttributes": attributes});
        shop.put(&pv("static"), json!({"spec": {"csi": csi}}));
        is_shared(&shop, "team", "copy")
    };
    assert!(is_taken_by(json!({"server": "nfs", "share": "/export/live"})));
    assert!(is_taken_by(json!({"server": "nfs", "share": "/", "subDir": "export/live"})));
    assert!(!is_taken_by(json!({"server": "other", "share": "/export", "subDir": "live"})));
    assert!(!is_taken_by(json!({"server": "nfs", "share": "/export"})));
}

#[test]
fn a_template_that_the_driver_does_not_expand_is_one_place() {
    let mut shop = on_nfs("${pv.metadata.name}", "${pv.metadata.name}");
    shop.put(&pv("pvc-data-uid"), json!({"spec": {"csi": {"volumeHandle": "nfs#export#${pv.metadata.name}#uid#"}}}));
    assert!(is_shared(&shop, "team", "copy"));
}

#[test]
fn a_volume_of_another_class_is_found_although_its_attribute_is_still_a_template() {
    let is_taken_by = |pvc: &str, handle: &str| {
        let mut shop = Shop::new();
        let parameters = json!({"shareName": "${pvc.metadata.name}"});
        shop.put(&class("disk"), json!({"parameters": parameters}));
        let csi = json!({"driver": DRIVER, "volumeHandle": handle, "volumeAttributes": parameters});
        let reference = json!({"namespace": "team", "name": pvc, "uid": "uid"});
        shop.put(&pv("share"), json!({"spec": {"csi": csi, "storageClassName": "other", "claimRef": reference}}));
        is_shared(&shop, "staging", "files")
    };
    assert!(is_taken_by("files", "opaque") && is_taken_by("files-before", "group#account#files#"));
    assert!(!is_taken_by("logs", "group#account#logs#"));
}

#[test]
fn a_volume_that_a_rollback_has_moved_keeps_the_place_of_its_first_pvc() {
    let mut shop = on_nfs("${pvc.metadata.namespace}/${pvc.metadata.name}", "team/spare");
    shop.put(&pvc("data"), json!({"metadata": {"annotations": {keys::PROVISIONED_FOR: "spare"}}}));
    shop.as_tenant();
    assert!(is_shared(&shop, "team", "spare"));
}

#[test]
fn a_refusal_names_the_classes_that_would_do_and_an_unreadable_class_is_a_warning() {
    let mut shop = on_nfs("live", "live");
    shop.put(&class("plain"), json!({"provisioner": DRIVER}));
    shop.put(&class("foreign"), json!({"provisioner": "other.example.com"}));
    let refusal = restore_to(&shop, &pvc("copy")).unwrap_err().to_string();
    assert!(
        refusal.contains("PersistentVolume pvc-data-uid") && refusal.ends_with("--storage-class: plain"),
        "{refusal}"
    );
    shop.hidden = vec![Kind::StorageClass];
    says(&restore_to(&shop, &pvc("copy")).unwrap()["warnings"], &["you may not read storageclasses"]);
}

#[test]
fn a_restore_is_refused_if_kubernetes_would_bind_an_available_volume() {
    let would_bind = |changes: Value| {
        let mut shop = Shop::new();
        let spec =
            json!({"storageClassName": "disk", "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "2Gi"}});
        shop.put(&pv("spare"), json!({"spec": spec, "status": {"phase": "Available"}}));
        shop.put(&pv("spare"), json!({"spec": changes}));
        restore_to(&shop, &pvc("copy")) == Err(Refusal::AvailableVolume(pv("spare")))
    };
    assert!(would_bind(json!({})));
    assert!(would_bind(json!({"storageClassName": "other", "claimRef": {"namespace": "team", "name": "copy"}})));
    assert!(!would_bind(json!({"claimRef": {"namespace": "team", "name": "other"}})));
    assert!(!would_bind(json!({"storageClassName": "other"})));
    assert!(!would_bind(json!({"capacity": {"storage": "1Mi"}})));
    assert!(!would_bind(json!({"volumeMode": "Block"})));
}

#[test]
fn a_pvc_is_unchanged_only_while_it_has_the_volume_that_was_restored_for_it() {
    let mut shop = Shop::new();
    shop.put(&pvc("copy"), restore_to(&shop, &pvc("copy")).unwrap());
    shop.provision(&pvc("copy"));
    shop.as_tenant();
    let existing = |shop: &Shop| {
        shop.ask(&pvc("copy"), |view, pvc: &Pvc| {
            restore::existing(view, view.get(&monday()).unwrap(), pvc, &Overrides::default())
        })
    };
    assert_eq!(existing(&shop), Ok(Vec::new()));
    shop.put(&pvc("copy"), json!({"spec": {"volumeName": "pvc-another-uid"}}));
    assert!(matches!(existing(&shop), Err(Refusal::NotRestored { .. })));
    let record = json!({"volume": "pvc-another-uid"}).to_string();
    shop.put(&pvc("copy"), json!({"metadata": {"annotations": {keys::ROLLED_BACK: record}}}));
    assert_eq!(existing(&shop), Err(Refusal::OtherContents(pvc("copy"))));
}

#[test]
fn the_size_is_that_of_the_volume_at_the_cut() {
    let size = |shop: &Shop| restore_to(shop, &pvc("copy")).unwrap()["spec"]["resources"]["requests"]["storage"].take();
    let mut shop = Shop::new();
    shop.put(&pvc("data"), json!({"status": {"capacity": {"storage": "5Gi"}}}));
    shop.record(json!({"request": "10Mi"}));
    for restore_size in [Value::Null, json!("12345"), json!("1Gi")] {
        shop.put(&monday(), json!({"status": {"restoreSize": restore_size}}));
        assert_eq!(size(&shop), "1Gi");
    }
    shop.put(&monday(), json!({"metadata": {"annotations": null}}));
    assert_eq!(size(&shop), "1Gi");
}

#[test]
fn both_classes_of_the_source_are_carried_over_however_it_names_them() {
    let mut shop = Shop::new();
    shop.put(&monday(), json!({"metadata": {"annotations": null}}));
    let spec = json!({"storageClassName": null, "volumeAttributesClassName": "fast"});
    shop.put(&pvc("data"), json!({"metadata": {"annotations": {keys::BETA_STORAGE_CLASS: "disk"}}, "spec": spec}));
    let spec = &restore_to(&shop, &pvc("copy")).unwrap()["spec"];
    assert_eq!([&spec["storageClassName"], &spec["volumeAttributesClassName"]], ["disk", "fast"]);
}

#[test]
fn a_class_with_another_file_system_is_refused_and_a_secret_of_its_own_is_named() {
    let mut shop = Shop::new();
    shop.record(json!({"volume": {"name": "pv", "fsType": "xfs"}}));
    let secret = "csi.storage.k8s.io/node-stage-secret";
    let parameters = json!({format!("{secret}-name"): "${pvc.name}-key", format!("{secret}-namespace"): "keys"});
    shop.put(&class("disk"), json!({"parameters": parameters}));
    says(&restore_to(&shop, &pvc("copy")).unwrap()["warnings"], &["keys/copy-key"]);
    shop.put(&class("disk"), json!({"parameters": {"csi.storage.k8s.io/fstype": "ext4"}}));
    assert!(matches!(restore_to(&shop, &pvc("copy")), Err(Refusal::FileSystem { .. })));
}

#[test]
fn a_clone_belongs_to_no_release_or_application() {
    let mut shop = Shop::new();
    let labels = json!({
        "app": "db", "app.kubernetes.io/managed-by": "Helm", "app.kubernetes.io/instance": "shop",
        "kustomize.toolkit.fluxcd.io/name": "shop",
    });
    let annotations =
        json!({"meta.helm.sh/release-name": "shop", "argocd.argoproj.io/tracking-id": "shop:/PVC:team/data"});
    shop.record(json!({"labels": labels, "annotations": annotations}));
    let clone = json!({"labels": {"app": "db"}, "annotations": {keys::RESTORED_FROM: "monday-uid"}});
    assert_eq!(restore_to(&shop, &Key::pvc("staging", "data")).unwrap()["metadata"], clone);
    assert_eq!(restore_to(&shop, &pvc("data")).unwrap()["metadata"]["labels"], labels);
}

#[test]
fn a_group_is_whole_only_with_every_member_that_its_content_lists() {
    let mut shop = Shop::new();
    let (group, content) = (Key::snapshot(Family::Group, "team", "nightly"), Key::content(Family::Group, "content"));
    let status = json!({"readyToUse": true, "boundVolumeGroupSnapshotContentName": "content"});
    shop.put(&group, json!({"spec": {"source": {"selector": {}}}, "status": status}));
    let is_whole = |shop: &Shop| {
        shop.ask(&group, |view, group: &Snapshot| {
            let members = Members::of(group, view.get(&content), view.find(group.members()));
            assert_eq!(members.is_whole(), restore::members(view, group).is_ok());
            members.is_whole()
        })
    };
    assert!(!is_whole(&shop));
    let owner = json!({"apiVersion": group.kind.api_version("v1"), "kind": group.kind.name(), "name": "nightly", "uid": "nightly-uid"});
    shop.put(&monday(), json!({"metadata": {"ownerReferences": [owner]}}));
    assert!(is_whole(&shop));
    shop.put(&monday(), json!({"metadata": {"deletionTimestamp": NOON}}));
    assert!(!is_whole(&shop));

    shop.put(&monday(), json!({"metadata": {"deletionTimestamp": null}}));
    let spec = json!({
        "driver": DRIVER, "deletionPolicy": "Delete", "source": {"volumeHandles": ["a", "b"]},
        "volumeGroupSnapshotRef": {"namespace": "team", "name": "nightly", "uid": "nightly-uid"},
    });
    let listed = json!([{"volumeHandle": "a"}, {"volumeHandle": "b"}]);
    shop.put(&content, json!({"spec": spec, "status": {"volumeSnapshotInfoList": listed}}));
    assert!(!is_whole(&shop));
}
