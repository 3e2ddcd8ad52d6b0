use serde_json::{Value, json};

use super::*;
use crate::Pv;

const EBS: &str = "ebs.csi.aws.com";
const GCE: &str = "pd.csi.storage.gke.io";
const AZURE_DISK: &str = "disk.csi.azure.com";
const AZURE_FILE: &str = "file.csi.azure.com";
const CINDER: &str = "cinder.csi.openstack.org";
const VSPHERE: &str = "csi.vsphere.vmware.com";

fn volume(driver: &str, metadata: Value, spec: Value) -> Pv {
    let mut object = json!({
        "metadata": {"name": "pv", "uid": "1", "resourceVersion": "1", "annotations": {keys::MIGRATED_TO: driver}},
        "spec": {"claimRef": {"namespace": "team", "name": "data"}},
    });
    json_patch::merge(&mut object, &json!({"metadata": metadata, "spec": spec}));
    Pv::decode(&object.to_string()).unwrap()
}

/// The handle, or why there is none.
fn handle(driver: &str, metadata: Value, spec: Value) -> Result<String, NoHandle> {
    let volume = volume(driver, metadata, spec);
    match (volume.csi, *volume.migration.unwrap()) {
        (Some(csi), Migration::Translated { .. }) if *csi.driver == *driver => Ok(csi.handle.to_string()),
        (None, Migration::Failed(problem)) => Err(problem),
        other => panic!("{other:?}"),
    }
}

fn affinity(label: &str, values: &[&str]) -> Value {
    let term = |value| json!({"matchExpressions": [{"key": label, "operator": "In", "values": [value]}]});
    json!({"required": {"nodeSelectorTerms": Value::from_iter(values.iter().map(term))}})
}

#[test]
fn four_plugins_have_the_handle_in_their_source() {
    let uri = "/subscriptions/1/resourceGroups/db/providers/Microsoft.Compute/disks/data";
    let path = "[vsanDatastore] kubevols/data.vmdk";
    for (driver, spec, expected) in [
        (CINDER, json!({"cinder": {"volumeID": "4f1c", "fsType": "xfs"}}), "4f1c"),
        ("pxd.portworx.com", json!({"portworxVolume": {"volumeID": "ID7", "fsType": "xfs"}}), "ID7"),
        (VSPHERE, json!({"vsphereVolume": {"volumePath": path, "fsType": "xfs"}}), path),
        (AZURE_DISK, json!({"azureDisk": {"diskName": "data", "diskURI": uri, "fsType": "xfs"}}), uri),
    ] {
        let csi = volume(driver, json!({}), spec).csi.unwrap();
        assert_eq!((&*csi.driver, &*csi.handle, csi.fs_type.as_deref()), (driver, expected, Some("xfs")));
    }
}

#[test]
fn an_ebs_id_loses_its_scheme_and_zone() {
    let of = |id: &str| handle(EBS, json!({}), json!({"awsElasticBlockStore": {"volumeID": id}}));
    for id in ["vol-0a1", "aws:///vol-0a1", "aws://us-west-2a/vol-0a1", "aws://us-west-2a/vol-0a1/"] {
        assert_eq!(of(id).unwrap(), "vol-0a1");
    }
    for id in ["aws://us-west-2a/0a1", "aws://vol-0a1", "aws://us-west-2a/vol-0a1/more", "aws://"] {
        assert_eq!(of(id), Err(NoHandle::EbsId(id.into())));
    }
}

#[test]
fn a_gce_disk_is_zonal_or_regional_by_its_labels_or_else_its_affinity() {
    let of = |labels: Value, affinity: Value| {
        handle(GCE, json!({"labels": labels}), json!({"gcePersistentDisk": {"pdName": "d"}, "nodeAffinity": affinity}))
    };
    let at = |location: &str| Ok(format!("projects/UNSPECIFIED/{location}/disks/d"));
    for label in ZONE {
        for (zones, expected) in [
            (&["us-east1-a"][..], at("zones/us-east1-a")),
            (&["us-central1-a", "us-central1-c"], at("regions/us-central1")),
            (&["us-east1-a", "us-west1-a"], Err(NoHandle::GceZones("us-east1-a, us-west1-a".into()))),
            (&["east-a", "east-b"], Err(NoHandle::GceZones("east-a, east-b".into()))),
        ] {
            assert_eq!(of(json!({label: zones.join("__")}), affinity(label, &["eu-west1-b"])), expected);
            assert_eq!(of(json!({}), affinity(label, zones)), expected);
        }
    }
    assert_eq!(of(json!({}), Value::Null), at("zones/UNSPECIFIED"));
    assert_eq!(of(json!({ZONE[0]: "us-east1-a", ZONE[1]: "us-east1-b"}), Value::Null), at("zones/us-east1-a"));
}

#[test]
fn an_annotation_names_the_gce_project() {
    let of = |project: &str| {
        let metadata = json!({"labels": {ZONE[1]: "us-east1-a"}, "annotations": {keys::GCE_PROJECT: project}});
        handle(GCE, metadata, json!({"gcePersistentDisk": {"pdName": "d"}}))
    };
    assert_eq!(of(" shop-7\r\n").unwrap(), "projects/shop-7/zones/us-east1-a/disks/d");
    assert_eq!(of("projects/shop-7"), Err(NoHandle::GceProject("projects/shop-7".into())));
}

#[test]
fn an_azure_file_handle_has_five_parts() {
    let source = |secret: &str, namespace: Option<&str>| json!({"azureFile": {"shareName": "share", "secretName": secret, "secretNamespace": namespace}});
    let of = |spec| handle(AZURE_FILE, json!({}), spec);
    assert_eq!(of(source("login", Some("vault"))).unwrap(), "#login#share#pv#vault");
    assert_eq!(of(source("login", None)).unwrap(), "#login#share#pv#team");
    assert_eq!(of(source("azure-storage-account-shop-eu-secret", None)).unwrap(), "#shop-eu#share#pv#team");
    let in_group = json!({"annotations": {keys::AZURE_FILE_RESOURCE_GROUP: "rg"}});
    assert_eq!(handle(AZURE_FILE, in_group, source("login", None)).unwrap(), "rg#login#share#pv#team");

    let mut unbound = source("login", None);
    unbound["claimRef"] = Value::Null;
    assert_eq!(of(unbound), Err(NoHandle::NoSecretNamespace));
}

#[test]
fn only_a_managed_azure_disk_has_a_handle() {
    let of =
        |kind| handle(AZURE_DISK, json!({}), json!({"azureDisk": {"diskName": "d", "diskURI": "u", "kind": kind}}));
    assert_eq!(of("Managed").unwrap(), "u");
    assert_eq!(of("Dedicated"), Err(NoHandle::UnmanagedDisk("Dedicated".into())));
}

#[test]
fn the_annotation_must_name_the_plugins_driver() {
    let spec = || json!({"cinder": {"volumeID": "4f1c"}});
    assert_eq!(handle(EBS, json!({}), spec()), Err(NoHandle::OtherDriver { named: EBS.into(), driver: CINDER }));
    let unmigrated = volume(CINDER, json!({"annotations": null}), spec());
    assert!(unmigrated.csi.is_none() && unmigrated.migration.is_none());
}

#[test]
fn the_topology_has_the_drivers_keys() {
    let of = |driver, labels: Value, spec| match *volume(driver, json!({"labels": labels}), spec).migration.unwrap() {
        Migration::Translated { topology } => json!(topology),
        Migration::Failed(problem) => panic!("{problem}"),
    };
    let ebs = json!({"awsElasticBlockStore": {"volumeID": "vol-1"}, "nodeAffinity": affinity(ZONE[0], &["b"])});
    assert_eq!(of(EBS, json!({ZONE[1]: "a", REGION[1]: "r"}), ebs), json!([{"topology.ebs.csi.aws.com/zone": "b"}]));
    assert_eq!(
        of(VSPHERE, json!({ZONE[0]: "a", REGION[0]: "r"}), json!({"vsphereVolume": {"volumePath": "p"}})),
        json!([{"topology.csi.vmware.com/zone": "a", "topology.csi.vmware.com/region": "r"}])
    );
    assert_eq!(
        of(AZURE_DISK, json!({ZONE[0]: "0"}), json!({"azureDisk": {"diskName": "d", "diskURI": "u"}})),
        json!([])
    );
}
