//! `snapwarden webhook`, as the API server and the kubelet use it.

use std::fs;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use k8s_openapi::ByteString;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use serde_json::{Value, json};
use tempfile::TempDir;
use testbed::{Cluster, Crds, Kind, Options, PATIENCE, Program, free_port, until};

const SAVED_LIST: &str = "groupsnapshot.storage.kubernetes.io/volume-snapshot-info-list";
const LOOPBACK: &str = "127.0.0.1";

pub struct Pair {
    pub cert: String,
    pub key: String,
}

impl Pair {
    fn new() -> Pair {
        let pair = rcgen::generate_simple_self_signed([LOOPBACK.to_owned()]).unwrap();
        Pair { cert: pair.cert.pem(), key: pair.signing_key.serialize_pem() }
    }
}

/// The program, with its pair laid out as the kubelet lays out a Secret volume.
pub struct Webhook {
    program: Program,
    port: u16,
    volume: TempDir,
}

impl Webhook {
    pub fn start(pair: &Pair) -> Webhook {
        let webhook = Webhook::spawn(pair);
        webhook.program.logs("Serving conversions");
        webhook
    }

    fn spawn(pair: &Pair) -> Webhook {
        let (volume, port) = (TempDir::new().unwrap(), free_port());
        project(&volume, pair);
        let mut command = Command::new(env!("CARGO_BIN_EXE_snapwarden"));
        command.args(["webhook", &format!("--port={port}")]);
        for (flag, name) in [("--tls-cert-file", "tls.crt"), ("--tls-private-key-file", "tls.key")] {
            symlink(PathBuf::from("..data").join(name), volume.path().join(name)).unwrap();
            command.arg(flag).arg(volume.path().join(name));
        }
        Webhook { program: Program::start(command, &volume.path().join("log")), port, volume }
    }

    /// Whether a client that trusts only `authority`, and expects the name `host`, finds the webhook ready.
    pub fn is_ready_for(&self, authority: &str, host: &str) -> bool {
        let reply = self.send(authority, host, "GET /readyz HTTP/1.1\r\nHost: webhook\r\nConnection: close\r\n\r\n");
        reply.is_ok_and(|reply| reply.starts_with("HTTP/1.1 200") && reply.ends_with("ok"))
    }

    fn send(&self, authority: &str, host: &str, request: &str) -> io::Result<String> {
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(authority.as_bytes()).unwrap()).unwrap();
        #[allow(deprecated, reason = "ring is the only provider in this build")]
        let config = ClientConfig::builder().with_root_certificates(roots).with_no_client_auth();
        let session = ClientConnection::new(Arc::new(config), host.to_owned().try_into().unwrap()).unwrap();
        let mut stream = StreamOwned::new(session, self.connect());
        stream.write_all(request.as_bytes())?;
        io::read_to_string(stream)
    }

    fn connect(&self) -> TcpStream {
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port)).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream
    }
}

/// Writes the pair into a new folder, and then swaps the link `..data` to it.
fn project(volume: &TempDir, pair: &Pair) {
    let folder = TempDir::new_in(volume).unwrap().keep();
    fs::write(folder.join("tls.crt"), &pair.cert).unwrap();
    fs::write(folder.join("tls.key"), &pair.key).unwrap();
    symlink(folder, volume.path().join("..data_tmp")).unwrap();
    fs::rename(volume.path().join("..data_tmp"), volume.path().join("..data")).unwrap();
}

fn cluster_that_calls(webhook: &Webhook, authority: &str) -> Cluster {
    let client = json!({
        "url": format!("https://{LOOPBACK}:{}/convert", webhook.port),
        "caBundle": ByteString(authority.into()),
    });
    let mut crds = Crds::Groups.read();
    crds.retain(|crd| crd["spec"]["names"]["kind"] == "VolumeGroupSnapshotContent");
    crds[0]["spec"]["conversion"] =
        json!({"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": client}});
    let cluster = Cluster::start(Options { crds: Crds::None, ..Options::default() });
    cluster.install(&crds);
    cluster
}

#[test]
fn a_v1beta1_client_reads_and_edits_a_content_and_loses_nothing() {
    let pair = Pair::new();
    let webhook = Webhook::start(&pair);
    let cluster = cluster_that_calls(&webhook, &pair.cert);
    let api = &cluster.api;
    let in_version = |version: &str, method: &str, name: &str, body: Value| {
        let path = format!("/apis/groupsnapshot.storage.k8s.io/{version}/volumegroupsnapshotcontents/{name}");
        api.request(method, path.trim_end_matches('/'), body).unwrap()
    };
    let handles =
        |index: i64| json!({"volumeHandle": format!("vol-{index}"), "snapshotHandle": format!("snap-{index}")});
    let details =
        |index: i64| json!({"creationTime": 1_767_225_600_123_456_789 + index, "readyToUse": true, "restoreSize": 1});
    let infos: Vec<_> = (0..200).map(|index| testbed::merged(handles(index), details(index))).collect();
    let spec = json!({
        "driver": "disk.example.com",
        "deletionPolicy": "Delete",
        "source": {"volumeHandles": ["vol-0"]},
        "volumeGroupSnapshotRef": {"namespace": "default", "name": "group"},
    });
    api.create(Kind::GroupContent, "content", json!({"spec": spec}));
    api.patch_status(Kind::GroupContent, "content", json!({"volumeSnapshotInfoList": infos}));

    let mut old = in_version("v1beta1", "GET", "", Value::Null)["items"][0].take();
    assert_eq!(old["status"], json!({"volumeSnapshotHandlePairList": Vec::from_iter((0..200).map(handles))}));
    assert!(old["metadata"]["annotations"][SAVED_LIST].is_string());

    old["spec"]["deletionPolicy"] = "Retain".into();
    let mut old = in_version("v1beta1", "PUT", "content", old);
    for version in ["v1", "v1beta2"] {
        let new = in_version(version, "GET", "content", Value::Null);
        assert_eq!(new["spec"]["deletionPolicy"], "Retain");
        assert_eq!(new["status"], json!({"volumeSnapshotInfoList": infos}));
        assert_eq!(new["metadata"]["annotations"], Value::Null);
    }

    old["status"]["volumeSnapshotHandlePairList"] = json!([handles(7), handles(999)]);
    in_version("v1beta1", "PUT", "content/status", old);
    let expected = json!({"volumeSnapshotInfoList": [infos[7], handles(999)]});
    assert_eq!(api.get(Kind::GroupContent, "content")["status"], expected);
}

#[test]
fn a_renewed_certificate_is_served_and_a_bad_one_is_not() {
    let [first, second, third] = [(); 3].map(|()| Pair::new());
    let webhook = Webhook::start(&first);
    assert!(webhook.is_ready_for(&first.cert, LOOPBACK));
    assert!(!webhook.is_ready_for(&second.cert, LOOPBACK));

    project(&webhook.volume, &second);
    until("the second certificate is served", || webhook.is_ready_for(&second.cert, LOOPBACK));

    project(&webhook.volume, &Pair { cert: third.cert.clone(), key: first.key });
    webhook.program.logs("Keeping the last good certificate");
    assert!(webhook.is_ready_for(&second.cert, LOOPBACK));

    project(&webhook.volume, &third);
    until("the third certificate is served", || webhook.is_ready_for(&third.cert, LOOPBACK));
}

#[test]
fn it_does_not_start_without_a_usable_pair() {
    let webhook = Webhook::spawn(&Pair { key: String::new(), ..Pair::new() });
    assert!(!webhook.program.exited().success());
    assert!(webhook.program.log().contains("tls.key holds no"), "{}", webhook.program.log());
}

#[test]
fn clients_that_stall_are_dropped_and_hold_up_nobody() {
    let pair = Pair::new();
    let webhook = Webhook::start(&pair);
    let mut silent = webhook.connect();
    assert!(webhook.is_ready_for(&pair.cert, LOOPBACK));

    let head = "POST /convert HTTP/1.1\r\nHost: webhook\r\nContent-Type: application/json\r\nContent-Length: 9\r\n\r\n";
    assert!(webhook.send(&pair.cert, LOOPBACK, head).unwrap().starts_with("HTTP/1.1 408"));
    assert_eq!(silent.read(&mut [0]).unwrap(), 0);
}

#[test]
fn it_exits_cleanly_when_told_to() {
    let webhook = Webhook::start(&Pair::new());
    webhook.program.signal("TERM");
    assert!(webhook.program.exited().success());
}
