//! The Job on temporary copies: what it is, when it is refused, how its progress is read, and how it is removed.

use std::time::Duration;

use snapwarden_model::record::Job;
use snapwarden_model::{Snapshot, keys};

use super::shop::*;
use super::*;
use crate::check::{self, Outcome, ValidVerify};
use crate::job::{self, Container, Like, Progress, Removal, Task};
use crate::restore::Stop;
use crate::types::Wait;

fn job_key() -> Key {
    in_team(Kind::Job, "look")
}

fn reader() -> Container {
    Container::idle("busybox".into(), true, false)
}

fn like(workload: &str) -> Container {
    Container::Like { like: Like::parse(workload).unwrap(), command: vec!["check".into()] }
}

/// The Job, or the refusal.
fn job_for(shop: &Shop, container: Container) -> Result<Value, String> {
    shop.ask(&monday(), |view, snapshot: &Snapshot| {
        let snapshots = vec![(snapshot.clone(), job::MOUNT_PATH.into())];
        let task = Task { snapshots, container, storage_class: None, timeout: Duration::from_secs(600) };
        match job::create(view, &job_key(), &task) {
            Ok(write) => Ok(write.body),
            Err(Stop::Refuse(refusal)) => Err(refusal.to_string()),
            Err(Stop::Step(step)) => panic!("{step:?}"),
        }
    })
}

fn pod_for(shop: &Shop, container: Container) -> Value {
    job_for(shop, container).unwrap()["spec"]["template"]["spec"].clone()
}

/// A pod spec that has the PVC `data` in its second container.
fn database() -> Value {
    let security =
        json!({"runAsUser": 999, "capabilities": {"drop": ["ALL"], "add": ["NET_ADMIN"]}, "privileged": true});
    let mounts =
        ["data", "logs", "config", "token", "host"].map(|it| json!({"name": it, "mountPath": format!("/{it}")}));
    let name = json!({"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}});
    json!({
        "hostNetwork": true, "serviceAccountName": "db", "tolerations": [{"key": "db", "operator": "Exists"}],
        "securityContext": {"fsGroup": 70, "runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
        "initContainers": [{"name": "init"}],
        "containers": [
            {"name": "proxy", "image": "proxy", "securityContext": {"runAsUser": 1}},
            {"name": "db", "image": "postgres", "args": ["serve"], "ports": [{"hostPort": 1}], "env": [name],
             "securityContext": security, "volumeMounts": mounts},
        ],
        "volumes": [
            {"name": "data", "persistentVolumeClaim": {"claimName": "data"}},
            {"name": "logs", "persistentVolumeClaim": {"claimName": "logs"}},
            {"name": "config", "configMap": {"name": "db"}},
            {"name": "token", "projected": {"sources": [{"serviceAccountToken": {}}, {"secret": {"name": "tls"}}]}},
            {"name": "host", "hostPath": {"path": "/"}},
        ],
    })
}

fn with_pod() -> Shop {
    let mut shop = Shop::new();
    shop.put(&in_team(Kind::Pod, "db"), json!({"metadata": {"labels": {"app": "db"}}, "spec": database()}));
    shop
}

#[test]
fn a_reader_runs_as_the_workload_does_and_mounts_only_a_copy_read_only() {
    let mut shop = with_pod();
    shop.record(json!({"labels": {"app": "db"}, "annotations": {"nfs.io/storage-path": "live"}}));
    let job = job_for(&shop, reader()).unwrap();
    let pod = &job["spec"]["template"]["spec"];
    assert_eq!(job["spec"]["template"]["metadata"]["labels"], json!({keys::TEMPORARY_COPY: "look"}));
    assert_eq!(
        (&job["spec"]["activeDeadlineSeconds"], &job["spec"]["ttlSecondsAfterFinished"]),
        (&json!(630), &json!(60))
    );
    assert_eq!((&pod["automountServiceAccountToken"], &pod["hostNetwork"]), (&json!(false), &Value::Null));
    assert_eq!(pod["tolerations"], database()["tolerations"]);
    says(&pod["securityContext"], &[r#""fsGroup":70"#, "OnRootMismatch", "RuntimeDefault", r#""runAsNonRoot":true"#]);
    let restricted =
        json!({"runAsUser": 999, "allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"], "add": []}});
    assert_eq!(pod["containers"][0]["securityContext"], restricted);
    assert_eq!(
        pod["containers"][0]["volumeMounts"],
        json!([{"name": "copy-0", "mountPath": "/snapshot", "readOnly": true}])
    );

    let [volume] = &pod["volumes"].as_array().unwrap()[..] else { panic!("{pod}") };
    let copy = &volume["ephemeral"]["volumeClaimTemplate"];
    assert_eq!(copy["spec"]["dataSource"]["name"], "monday");
    let labels = json!({keys::TEMPORARY_COPY: "look", keys::LEFT_OUT: "true"});
    assert_eq!(copy["metadata"], json!({"labels": labels, "annotations": {keys::RESTORED_FROM: "monday-uid"}}));
}

#[test]
fn a_workload_without_pods_still_names_the_user_and_without_one_the_namespace_decides() {
    let mut shop = Shop::new();
    shop.remove(&pvc("data"));
    assert_eq!(pod_for(&shop, reader())["securityContext"]["runAsUser"], Value::Null);
    let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    shop.put(&Key::global(Kind::Namespace, "team"), json!({"metadata": {"labels": labels}}));
    says(&pod_for(&shop, reader())["securityContext"], &[r#""runAsUser":65534"#, r#""fsGroup":65534"#]);
    shop.put(&in_team(Kind::Deployment, "db"), json!({"spec": {"replicas": 0, "template": {"spec": database()}}}));
    assert_eq!(pod_for(&shop, reader())["containers"][0]["securityContext"]["runAsUser"], 999);
}

#[test]
fn a_user_that_comes_from_the_workloads_image_is_taken_from_its_status_or_else_is_not_root() {
    let mut shop = with_pod();
    let container = json!({"name": "db", "volumeMounts": [{"name": "data"}]});
    shop.put(&in_team(Kind::Pod, "db"), json!({"spec": {"containers": [container]}}));
    assert_eq!(pod_for(&shop, reader())["containers"][0]["securityContext"]["runAsUser"], 65534);
    let status = json!({"containerStatuses": [{"name": "db", "user": {"linux": {"uid": 26}}}]});
    shop.put(&in_team(Kind::Pod, "db"), json!({"status": status}));
    assert_eq!(pod_for(&shop, reader())["containers"][0]["securityContext"]["runAsUser"], 26);
}

#[test]
fn a_failure_names_the_pvcs_that_were_empty_and_ends_with_the_end_of_the_log() {
    let mut shop = started(like("pod/db"));
    give_scheduled_pod(&mut shop);
    let annotations = shop.scene.objects[&job_key()]["spec"]["template"]["metadata"]["annotations"].clone();
    let log = format!("{}no WAL\n", "é".repeat(2000));
    let state = json!({"terminated": {"exitCode": 1, "message": log, "startedAt": NOON}});
    let status = json!({"containerStatuses": [{"name": "db", "state": state}]});
    shop.put(&its_pod(), json!({"metadata": {"annotations": annotations}, "status": status}));
    shop.put(&pvc("look-x-data"), json!({"spec": {}}));
    let outcome = Outcome::of(&progress(&shop).unwrap(), &[], Duration::ZERO, Duration::MAX).unwrap();
    says(&outcome.message, &["exited with 1", "volumes logs,"]);
    assert!(outcome.message.ends_with("éno WAL") && outcome.message.chars().count() < 1200);
}

#[test]
fn resources_are_set_where_a_quota_demands_them() {
    let mut shop = Shop::new();
    assert_eq!(pod_for(&shop, reader())["containers"][0]["resources"], json!({}));
    shop.put(&in_team(Kind::ResourceQuota, "q"), json!({"spec": {"hard": {"cpu": "4", "limits.memory": "1Gi"}}}));
    let expected = json!({"requests": {"cpu": "100m", "memory": "64Mi"}, "limits": {"memory": "256Mi"}});
    assert_eq!(pod_for(&shop, reader())["containers"][0]["resources"], expected);
}

#[test]
fn a_class_that_could_hit_live_data_or_leave_a_volume_is_refused_unless_another_stands_in() {
    let itself = json!({"annotations": {keys::DRILL_WITH: "disk"}});
    let per_pvc = json!({
        "csi.storage.k8s.io/node-stage-secret-name": "${pvc.name}", "csi.storage.k8s.io/node-stage-secret-namespace": "a",
    });
    for (fields, words) in [
        (json!({"reclaimPolicy": "Retain"}), "Retain"),
        (json!({"reclaimPolicy": "Retain", "metadata": itself}), "Retain"),
        (json!({"parameters": {"subDir": "unused"}}), "subDir"),
        (json!({"parameters": {"x": "${pv.metadata.name}"}}), "template"),
        (json!({"parameters": {"onDelete": "archive"}}), "onDelete"),
        (json!({"parameters": {"fromBackup": "s3://a"}}), "fromBackup"),
        (json!({"parameters": per_pvc}), "Secret"),
    ] {
        let mut shop = Shop::new();
        shop.put(&class("disk"), fields);
        says(job_for(&shop, reader()).unwrap_err(), &["StorageClass disk", words]);
        shop.put(&class("disk"), json!({"metadata": {"annotations": {keys::DRILL_WITH: "scratch"}}}));
        says(job_for(&shop, reader()).unwrap_err(), &["scratch does not exist"]);
        shop.put(&class("scratch"), json!({"provisioner": DRIVER}));
        says(pod_for(&shop, reader()), &[r#""storageClassName":"scratch""#]);
    }
}

#[test]
fn a_missing_right_is_named_and_never_taken_for_safety() {
    for (kind, words) in [
        (Kind::StorageClass, "get storageclasses"),
        (Kind::Pod, "list pods"),
        (Kind::NetworkPolicy, "list networkpolicies"),
    ] {
        let mut shop = with_pod();
        shop.hidden = vec![kind];
        says(job_for(&shop, like("pod/db")).unwrap_err(), &[words]);
    }
}

#[test]
fn a_block_volume_is_a_device_or_is_refused() {
    let mut shop = Shop::new();
    shop.record(json!({"volumeMode": "Block"}));
    says(job_for(&shop, reader()).unwrap_err(), &["Block"]);
    let pod = pod_for(&shop, Container::idle("busybox".into(), false, true));
    assert_eq!(pod["containers"][0]["volumeDevices"], json!([{"name": "copy-0", "devicePath": "/snapshot"}]));
}

#[test]
fn the_kubelet_does_not_rewrite_a_command() {
    let command = vec!["echo $$ $(HOME) $x".into()];
    let pod =
        pod_for(&Shop::new(), Container::Image { image: "a".into(), command, is_read_only: true, allows_block: true });
    assert_eq!(pod["containers"][0]["command"], json!(["echo $$$$ $$(HOME) $x"]));
}

#[test]
fn a_pod_that_is_like_a_workload_has_its_configuration_and_nothing_that_is_live() {
    let mut shop = Shop::new();
    let mut template = database();
    template["volumes"].as_array_mut().unwrap().remove(0);
    let spec = json!({"template": {"spec": template}, "volumeClaimTemplates": [{"metadata": {"name": "data"}}]});
    shop.put(&in_team(Kind::StatefulSet, "db"), json!({"spec": spec}));
    says(job_for(&shop, like("sts/db")).unwrap_err(), &["does not mount"]);
    says(job_for(&shop, like("deploy/db")).unwrap_err(), &["Deployment team/db does not exist"]);
    shop.put(&monday(), json!({"spec": {"source": {"persistentVolumeClaimName": "data-db-02"}}}));
    says(job_for(&shop, like("statefulsets.v1.apps/db")).unwrap_err(), &["does not mount"]);
    shop.put(&monday(), json!({"spec": {"source": {"persistentVolumeClaimName": "data-db-2"}}}));

    let pod = pod_for(&shop, like("StatefulSet.apps/db"));
    let text = pod.to_string();
    for live in [
        "persistentVolumeClaim",
        "hostPath",
        "hostNetwork",
        "hostPort",
        "serviceAccount",
        "privileged",
        "initContainers",
        "proxy",
        "serve",
    ] {
        assert!(!text.contains(live), "{live} in {text}");
    }
    assert_eq!(pod["containers"][0]["env"], json!([{"name": "POD", "value": "db-2"}]));
    says(&pod["containers"][0], &[r#""image":"postgres""#, r#""command":["check"]"#, r#""runAsUser":999"#]);
    let kinds: Vec<String> = (pod["volumes"].as_array().unwrap().iter())
        .map(|it| {
            format!(
                "{} {}",
                it["name"].as_str().unwrap(),
                it.as_object().unwrap().keys().find(|key| *key != "name").unwrap()
            )
        })
        .collect();
    assert_eq!(kinds, ["config configMap", "data ephemeral", "host emptyDir", "logs emptyDir", "token projected"]);

    let in_container = |name: &str| {
        let like = Like { container: Some(name.into()), ..Like::parse("sts/db").unwrap() };
        job_for(&shop, Container::Like { like, command: Vec::new() })
    };
    says(in_container("proxy").unwrap_err(), &["does not mount", "proxy"]);
    says(in_container("bd").unwrap_err(), &["no container", "proxy, db"]);
}

#[test]
fn a_policy_that_gives_the_pod_egress_is_named() {
    let all = json!([{}]);
    for (spec, is_refused) in [
        (json!({"podSelector": {}, "policyTypes": ["Egress"], "egress": all}), true),
        (
            json!({"podSelector": {"matchExpressions": [{"key": "job-name", "operator": "Exists"}]}, "egress": all}),
            true,
        ),
        (json!({"podSelector": {}, "policyTypes": ["Egress"]}), false),
        (json!({"podSelector": {}, "policyTypes": ["Ingress"], "egress": all}), false),
        (json!({"podSelector": {"matchLabels": {"app": "db"}}, "egress": all}), false),
    ] {
        let mut shop = with_pod();
        shop.put(&in_team(Kind::NetworkPolicy, "dns"), json!({"spec": spec}));
        let refusal = job_for(&shop, like("pod/db")).err();
        assert_eq!(refusal.is_some_and(|it| it.contains("NetworkPolicy dns")), is_refused, "{spec}");
        let like = Like { has_network: true, ..Like::parse("pod/db").unwrap() };
        assert_eq!(job_for(&shop, Container::Like { like, command: Vec::new() }).unwrap()["spec"]["parallelism"], 1);
    }
}

/// A shop with the Job for `container`, made a minute ago.
fn started(container: Container) -> Shop {
    let mut shop = with_pod();
    let job = job_for(&shop, container).unwrap();
    shop.put(&job_key(), job);
    shop.put(&job_key(), json!({"metadata": {"creationTimestamp": "2026-01-01T11:59:00Z"}}));
    shop
}

fn its_pod() -> Key {
    in_team(Kind::Pod, "look-x")
}

fn its_copy() -> Key {
    pvc("look-x-copy-0")
}

fn give_pod(shop: &mut Shop) {
    let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": "look", "uid": "look-uid", "controller": true});
    let spec = shop.scene.objects[&job_key()]["spec"]["template"]["spec"].clone();
    shop.put(&its_pod(), json!({"metadata": {"ownerReferences": [owner]}, "spec": spec}));
}

/// A pod whose gate has been lifted.
fn give_scheduled_pod(shop: &mut Shop) {
    give_pod(shop);
    shop.put(&its_pod(), json!({"spec": {"schedulingGates": null}}));
}

fn give_copy(shop: &mut Shop) {
    let mut copy = shop.scene.objects[&its_pod()]["spec"]["volumes"][0]["ephemeral"]["volumeClaimTemplate"].clone();
    copy["metadata"]["ownerReferences"] = json!([{"apiVersion": "v1", "kind": "Pod"}]);
    shop.put(&its_copy(), copy);
}

fn event(shop: &mut Shop, about: &Key, reason: &str, message: &str, time: &str) {
    let uid = shop.scene.objects[about]["metadata"]["uid"].clone();
    let metadata = json!({"creationTimestamp": format!("2026-01-01T{time}Z")});
    let event = json!({"metadata": metadata, "involvedObject": {"uid": uid}, "reason": reason, "message": message});
    shop.put(&in_team(Kind::Event, &reason.to_lowercase()), event);
}

fn progress(shop: &Shop) -> Result<Progress, Step> {
    shop.ask(&job_key(), |view, job: &Job| job::progress(view, job))
}

fn removal(shop: &Shop) -> Result<Removal, Step> {
    shop.ask(&job_key(), |view, job: &Job| job::remove(view, job))
}

/// Carries out the one write of `step`, and gives its purpose.
fn apply<T: std::fmt::Debug>(shop: &mut Shop, step: Result<T, Step>) -> &'static str {
    let Err(Step::Write(writes)) = step else { panic!("{step:?}") };
    let [write] = &writes[..] else { panic!("{writes:?}") };
    match write.action {
        Action::Delete => assert_eq!(write.body["propagationPolicy"], "Background"),
        _ => shop.put(&write.key, write.body.clone()),
    }
    write.purpose
}

#[test]
fn an_isolated_pod_starts_after_its_policy_and_stops_before_it() {
    let mut shop = started(like("pod/db"));
    assert_eq!(shop.scene.objects[&job_key()]["spec"]["parallelism"], 0);
    for purpose in ["create a NetworkPolicy", "start a Job's pod"] {
        let step = progress(&shop);
        assert_eq!(apply(&mut shop, step), purpose);
    }
    assert_eq!(progress(&shop), Ok(Progress::Starting(None)));
    give_pod(&mut shop);
    let step = removal(&shop);
    assert_eq!(apply(&mut shop, step), "stop a Job's pod");
    assert_eq!(removal(&shop), Ok(Removal::Stopping(its_pod())));
    shop.remove(&its_pod());
    let step = removal(&shop);
    assert_eq!(apply(&mut shop, step), "delete a Job");
}

#[test]
fn an_obstacle_is_named_at_once_and_ends_the_job_once_it_has_lasted() {
    let shown = |shop: &Shop| format!("{:?}", progress(shop).unwrap());
    let mut shop = started(reader());
    event(&mut shop, &job_key(), "FailedCreate", "exceeded quota: pods", "11:59:55");
    says(shown(&shop), &["Starting", "exceeded quota: pods"]);
    event(&mut shop, &job_key(), "FailedCreate", "exceeded quota: pods", "11:59:50");
    says(shown(&shop), &["Stuck", "exceeded quota: pods"]);

    give_pod(&mut shop);
    event(&mut shop, &its_pod(), "FailedBinding", "exceeded quota: storage", "11:59:00");
    says(shown(&shop), &["Stuck", "exceeded quota: storage"]);

    give_copy(&mut shop);
    let unschedulable = |shop: &mut Shop, message: &str| {
        let condition =
            json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message});
        shop.put(&its_pod(), json!({"status": {"conditions": [condition]}}));
        event(shop, &its_pod(), "FailedScheduling", message, "11:59:00");
    };
    unschedulable(&mut shop, "pod has unbound immediate PersistentVolumeClaims");
    assert_eq!(shown(&shop), "Starting(None)");
    unschedulable(&mut shop, "1 Insufficient cpu");
    says(shown(&shop), &["Stuck", "cannot be scheduled", "Insufficient cpu"]);
    event(&mut shop, &its_pod(), "TriggeredScaleUp", "", "11:59:10");
    says(shown(&shop), &["Starting", "Insufficient cpu"]);

    event(&mut shop, &its_copy(), "ProvisioningFailed", "rpc error: code = ResourceExhausted desc = full", "11:59:00");
    says(shown(&shop), &["Stuck", "full"]);
    for code in ["Unauthenticated", "PermissionDenied", "Internal", "InvalidArgument"] {
        event(&mut shop, &its_copy(), "ProvisioningFailed", &format!("rpc error: code = {code} desc = no"), "11:59:00");
        says(shown(&shop), &["Stuck", code]);
    }
    event(&mut shop, &its_copy(), "ProvisioningFailed", "rpc error: code = NotFound desc = gone", "11:59:59");
    says(shown(&shop), &["NotRestored", "gone"]);
}

#[test]
fn only_a_command_that_has_ended_by_itself_has_an_exit_code() {
    let ended = |code: i64, reason: &str| json!({"terminated": {"exitCode": code, "reason": reason, "message": "log", "startedAt": "2026-01-01T11:59:07Z"}});
    let evicted = json!({"conditions": [{"type": "DisruptionTarget", "status": "True", "message": "drain"}]});
    for (state, status, words) in [
        (json!({"running": {}}), json!({}), &["Running"][..]),
        (ended(0, "Completed"), json!({"phase": "Succeeded"}), &["code: Some(0)", "7s", "monday"]),
        (ended(2, "Error"), json!({"phase": "Failed"}), &["code: Some(2)", "log"]),
        (ended(0, "Completed"), json!({"phase": "Failed", "reason": "DeadlineExceeded"}), &["code: None"]),
        (ended(0, "Completed"), evicted, &["Stuck", "drain"]),
        (ended(0, "Completed"), json!({"phase": "Failed", "reason": "Evicted"}), &["Stuck", "Evicted"]),
        (ended(128, "StartError"), json!({"phase": "Failed"}), &["Stuck", "cannot be started"]),
        (ended(255, "Unknown"), json!({"phase": "Failed"}), &["Stuck", "lost track"]),
        (ended(77, "Error"), json!({"phase": "Failed"}), &["code: Some(77)"]),
        (ended(137, "OOMKilled"), json!({"phase": "Failed"}), &["Stuck", "memory"]),
        (
            json!({"waiting": {"reason": "ErrImagePull", "message": "no host"}}),
            json!({}),
            &["Stuck", "pulled", "no host"],
        ),
        (json!({"waiting": {"reason": "ContainerCreating"}}), json!({}), &["Starting"]),
    ] {
        let mut shop = started(reader());
        give_scheduled_pod(&mut shop);
        give_copy(&mut shop);
        shop.provision(&its_copy());
        shop.put(&its_pod(), json!({"status": status}));
        shop.put(&its_pod(), json!({"status": {"containerStatuses": [{"name": job::CONTAINER, "state": state}]}}));
        says(format!("{:?}", progress(&shop).unwrap()), words);
    }
}

#[test]
fn a_copy_that_was_bound_to_someone_elses_volume_is_neither_used_nor_deleted() {
    let mut shop = started(reader());
    shop.as_tenant();
    give_pod(&mut shop);
    give_copy(&mut shop);
    shop.put(&its_copy(), json!({"spec": {"volumeName": "archive"}}));
    says(format!("{:?}", progress(&shop)), &["Stuck", "archive"]);
    for purpose in ["keep a PVC that has someone else's volume", "delete a Job"] {
        let step = removal(&shop);
        assert_eq!(apply(&mut shop, step), purpose);
    }
    assert_eq!(shop.scene.objects[&its_copy()]["metadata"]["ownerReferences"], Value::Null);
}

#[test]
fn a_copy_that_waits_for_its_pod_is_restored_where_its_volume_was_or_else_where_its_workload_may_run() {
    let is_in = |key: &str, value: &str| json!({"key": key, "operator": "In", "values": [value]});
    let required = |all: Value| json!({"nodeSelectorTerms": [{"matchExpressions": all}]});
    let affinity =
        |all: Value| json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required(all)}});
    let (pool, zone) = (is_in("pool", "db"), is_in("zone", "b"));
    let mut shop = with_pod();
    let spec = json!({"nodeSelector": {"disk": "ssd"}, "affinity": affinity(json!([pool]))});
    shop.put(&in_team(Kind::Pod, "db"), json!({"spec": spec}));
    shop.put(&pv("pvc-data-uid"), json!({"spec": {"nodeAffinity": {"required": required(json!([zone]))}}}));
    assert_eq!(pod_for(&shop, reader())["affinity"], Value::Null);

    shop.put(&class("disk"), json!({"volumeBindingMode": "WaitForFirstConsumer"}));
    assert_eq!(pod_for(&shop, reader())["affinity"], affinity(json!([zone])));
    assert_eq!(pod_for(&shop, like("pod/db"))["affinity"], affinity(json!([pool, zone])));

    shop.as_tenant();
    let pod = pod_for(&shop, reader());
    assert_eq!((&pod["nodeSelector"], &pod["affinity"]), (&spec["nodeSelector"], &spec["affinity"]));

    shop.remove(&pvc("data"));
    shop.record(json!({"volume": {"name": "gone", "topology": [{"zone": "b"}]}}));
    assert_eq!(pod_for(&shop, reader())["affinity"], affinity(json!([zone])));
}

fn read_like_the_pod() -> Container {
    Container::Like { like: Like::parse("pod/db").unwrap(), command: Vec::new() }
}

#[test]
fn reading_like_a_workload_covers_the_whole_volume_and_takes_no_dangerous_privilege() {
    let mut shop = with_pod();
    let mut spec = database();
    spec["containers"][1]["volumeMounts"][0]["subPathExpr"] = json!("$(POD)");
    let security = &mut spec["containers"][1]["securityContext"];
    security["procMount"] = json!("Unmasked");
    security["capabilities"]["add"] = json!(["SYS_ADMIN", "CHOWN"]);
    shop.put(&in_team(Kind::Pod, "db"), json!({"spec": spec}));
    let container = &pod_for(&shop, read_like_the_pod())["containers"][0];
    assert_eq!(container["volumeMounts"], json!([{"name": "data", "mountPath": "/snapshot/data", "readOnly": true}]));
    assert_eq!(container["command"][4], "/snapshot/data");
    let kept = json!({"runAsUser": 999, "capabilities": {"drop": ["ALL"], "add": ["CHOWN"]}});
    assert_eq!(container["securityContext"], kept);
}

#[test]
fn a_read_that_lacks_a_permission_is_skipped_and_any_other_complaint_fails() {
    let mut shop = started(read_like_the_pod());
    give_scheduled_pod(&mut shop);
    shop.put(&pvc("look-x-data"), json!({"spec": {}}));
    let command = shop.scene.objects[&its_pod()]["spec"]["containers"][0]["command"].clone();
    let (denied, damaged) = ("echo 'a: Permission denied' >&2", "echo 'b: Input/output error' >&2");
    for (find, phase) in [
        (r#"[ "$3" = /data/lost+found ]"#.to_owned(), "Passed"),
        (format!("{denied}; false"), "Skipped"),
        (format!("{damaged}; {denied}"), "Failed"),
        ("false".into(), "Failed"),
    ] {
        let script = format!("find() {{ {find}; }}\n{}", command[2].as_str().unwrap());
        let output = std::process::Command::new("sh").args(["-c", &script, "read", "/data/"]).output().unwrap();
        let state = json!({"terminated": {"exitCode": output.status.code(), "startedAt": NOON}});
        shop.put(&its_pod(), json!({"status": {"containerStatuses": [{"name": "db", "state": state}]}}));
        let outcome = Outcome::of(&progress(&shop).unwrap(), &[], Duration::ZERO, Duration::MAX).unwrap();
        assert_eq!(format!("{:?}", outcome.phase), phase, "{find}");
    }
}

/// Gives `snapshot` a schedule's check that started at `time`.
fn start_check(shop: &mut Shop, snapshot: &Key, time: &str) {
    shop.put(snapshot, json!({"spec": {"source": {"persistentVolumeClaimName": "data"}}}));
    let (uid, time) = (&shop.scene.objects[snapshot]["metadata"]["uid"], format!("2026-01-01T{time}Z"));
    let state = json!({"uid": uid, "schedule": "plan", "requested": time, "started": time});
    shop.put(snapshot, json!({"metadata": {"annotations": {keys::CHECK_STATE: state.to_string()}}}));
}

/// What the operator does next for the check of `monday`.
fn follow(shop: &Shop, container: Container, minutes: u64) -> Result<Outcome, Step> {
    let verify = ValidVerify { container, every: Default::default(), timeout: Duration::from_secs(60 * minutes) };
    shop.ask(&monday(), |view, snapshot: &Snapshot| {
        let state = snapshot.check_state.as_deref().unwrap();
        check::run::follow(view, snapshot, state, state.started.unwrap(), &verify)
    })
}

fn job_of_monday(shop: &Shop) -> Key {
    shop.ask(&monday(), |_, snapshot: &Snapshot| check::run::job_key(snapshot))
}

#[test]
fn a_job_that_is_made_late_has_its_whole_timeout_and_gives_way_to_that_of_the_next_check() {
    let mut shop = with_pod();
    start_check(&mut shop, &monday(), "11:23:00");
    let step = follow(&shop, reader(), 60);
    assert_eq!(apply(&mut shop, step), "create a Job");
    let key = job_of_monday(&shop);
    assert_eq!(job::timeout_of(&shop.scene.objects[&key]), Some(Duration::from_secs(3600)));

    shop.put(&key, json!({"metadata": {"creationTimestamp": "2026-01-01T11:30:00Z"}}));
    assert_eq!(follow(&shop, reader(), 10), Err(Step::Wait(Wait::Check(None))));
    start_check(&mut shop, &monday(), "11:24:00");
    let step = follow(&shop, reader(), 60);
    assert_eq!(apply(&mut shop, step), "delete a Job");
}

#[test]
fn a_schedules_job_goes_with_its_snapshot_unless_that_would_take_its_policy_from_its_pod() {
    for (container, owner) in [(reader(), json!("monday-uid")), (like("pod/db"), Value::Null)] {
        let mut shop = with_pod();
        start_check(&mut shop, &monday(), "11:59:00");
        let step = follow(&shop, container, 60);
        apply(&mut shop, step);
        let key = job_of_monday(&shop);
        assert_eq!(shop.scene.objects[&key]["metadata"]["ownerReferences"][0]["uid"], owner);

        shop.put(&monday(), json!({"metadata": {"deletionTimestamp": NOON}}));
        let step = shop.ask(&monday(), |view, snapshot: &Snapshot| check::run::plan(view, snapshot));
        assert_eq!(apply(&mut shop, step), "delete a Job");
    }
}

#[test]
fn a_forged_start_gets_no_job_while_its_namespace_has_two_checks_or_their_pods() {
    let by_state: fn(&mut Shop, &str) = |shop, name| start_check(shop, &in_team(monday().kind, name), "11:58:00");
    let by_pod: fn(&mut Shop, &str) = |shop, name| {
        let job = format!("snapwarden-scheduled-check-{name}");
        let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": job, "uid": name, "controller": true});
        shop.put(
            &in_team(Kind::Pod, name),
            json!({"metadata": {"ownerReferences": [owner]}, "spec": {"containers": []}}),
        );
    };
    for take_place in [by_state, by_pod] {
        let mut shop = Shop::new();
        start_check(&mut shop, &monday(), "11:59:00");
        take_place(&mut shop, "a");
        assert!(matches!(follow(&shop, reader(), 60), Err(Step::Write(_))));
        take_place(&mut shop, "b");
        assert_eq!(follow(&shop, reader(), 60), Err(Step::Wait(Wait::CheckQueued)));
    }
}

#[test]
fn a_pod_is_not_scheduled_until_each_copy_is_known_to_be_restored() {
    let mut shop = started(reader());
    shop.as_tenant();
    give_pod(&mut shop);
    let (ours, other) = (json!({"name": keys::RESTORED_GATE}), json!({"name": "example.com/queue"}));
    assert_eq!(shop.scene.objects[&its_pod()]["spec"]["schedulingGates"], json!([ours]));
    shop.put(&its_pod(), json!({"spec": {"schedulingGates": [ours, other]}}));
    assert_eq!(progress(&shop), Ok(Progress::Starting(None)));
    give_copy(&mut shop);
    assert_eq!(progress(&shop), Ok(Progress::Starting(None)));
    shop.put(&its_copy(), json!({"spec": {"volumeName": "archive"}}));
    says(format!("{:?}", progress(&shop)), &["Ok(Stuck", "archive"]);

    shop.provision(&its_copy());
    shop.hidden.push(Kind::Pvc);
    says(format!("{:?}", progress(&shop)), &["Ok(Stuck", "get persistentvolumeclaims"]);
    shop.as_tenant();
    let step = progress(&shop);
    assert_eq!(apply(&mut shop, step), "let a pod use its copies");
    assert_eq!(shop.scene.objects[&its_pod()]["spec"]["schedulingGates"], json!([other]));
}

#[test]
fn a_copy_that_waits_for_a_consumer_gets_one_that_mounts_nothing() {
    let mut shop = started(like("pod/db"));
    let (copy, consumer) = (pvc("look-x-data"), in_team(Kind::Pod, "look-x-consumer"));
    shop.put(&class("disk"), json!({"volumeBindingMode": "WaitForFirstConsumer"}));
    give_pod(&mut shop);
    shop.put(&copy, json!({"spec": {"storageClassName": "disk"}}));
    let step = progress(&shop);
    assert_eq!(apply(&mut shop, step), "create the first consumer of the copies");
    let pod = shop.scene.objects[&consumer].clone();
    assert_eq!(pod["metadata"]["ownerReferences"][0]["uid"], "look-uid");
    assert_eq!(pod["spec"]["tolerations"], database()["tolerations"]);
    assert_eq!(pod["spec"]["volumes"], json!([{"name": "copy-0", "persistentVolumeClaim": {"claimName": copy.name}}]));
    let fields = Vec::from_iter(pod["spec"]["containers"][0].as_object().unwrap().keys());
    assert!(!fields.iter().any(|it| it.starts_with("volume") || it.starts_with("env")), "{fields:?}");
    assert_eq!(pod["spec"]["containers"][0]["command"], json!(["true"]));

    let full = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "no room"});
    shop.put(&consumer, json!({"status": {"conditions": [full]}}));
    says(format!("{:?}", progress(&shop)), &["cannot be scheduled: no room"]);

    shop.put(&copy, json!({"metadata": {"annotations": {keys::SELECTED_NODE: "worker"}}}));
    shop.provision(&copy);
    let step = progress(&shop);
    assert_eq!(apply(&mut shop, step), "let a pod use its copies");
    says(&shop.scene.objects[&its_pod()]["spec"]["affinity"], &["preferred", "worker"]);
}

#[test]
fn a_check_of_a_part_of_a_group_neither_passes_the_whole_nor_settles_a_failure_of_the_rest() {
    let result =
        |phase: &str, claims: Value| json!({"phase": phase, "time": NOON, "claims": claims, "uid": "monday-uid"});
    let partial = result("Passed", json!(["data-db-0"]));
    for (earlier, phase, is_replaced) in [
        (result("Failed", Value::Null), "Passed", false),
        (result("Failed", json!(["data-db-1"])), "Passed", false),
        (result("Failed", json!(["data-db-0"])), "Passed", true),
        (result("Skipped", Value::Null), "Passed", true),
        (result("Failed", Value::Null), "Failed", false),
        (result("Failed", json!(["data-db-1"])), "Failed", false),
        (result("Passed", Value::Null), "Failed", true),
    ] {
        let mut shop = Shop::new();
        shop.put(&monday(), json!({"metadata": {"annotations": {keys::CHECK_RESULT: earlier.to_string()}}}));
        let new = serde_json::from_value(result(phase, json!(["data-db-0"]))).unwrap();
        assert_eq!(shop.ask(&monday(), |_, it: &Snapshot| check::record(it, &new)).is_some(), is_replaced, "{earlier}");
    }
    let mut shop = Shop::new();
    shop.put(&monday(), json!({"metadata": {"annotations": {keys::CHECK_RESULT: partial.to_string()}}}));
    shop.ask(&monday(), |view, snapshot: &Snapshot| {
        assert_eq!(snapshot.check_verdict().unwrap().summary(), "partly passed");
        assert_eq!(crate::lineage::has_passed_check(view, snapshot), None);
    });
}
