//! The driver keeps to CSI, and misbehaves exactly as told. Other tests are only as good as that.

use std::fs;
use std::time::Duration;

use tempfile::TempDir;
use testbed::csi::controller_client::ControllerClient;
use testbed::csi::group_controller_client::GroupControllerClient;
use testbed::csi::volume_capability::{AccessMode, AccessType, BlockVolume};
use testbed::csi::volume_content_source::SnapshotSource;
use testbed::csi::*;
use testbed::{Code, Driver, Fault, Method, until};
use tonic::transport::{Channel, Endpoint};

struct Rig {
    driver: Driver,
    channel: Channel,
    _folder: TempDir,
}

impl Rig {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let driver = Driver::on_disk("test.example.com", folder.path());
        driver.add_volume("a");
        driver.add_volume("b");
        let channel = Endpoint::from_shared(format!("unix://{}", driver.socket().display())).unwrap().connect_lazy();
        Self { driver, channel, _folder: folder }
    }

    fn client(&self) -> ControllerClient<Channel> {
        ControllerClient::new(self.channel.clone())
    }

    async fn create_snapshot(&self, name: &str, volume: &str) -> Result<Snapshot, Code> {
        let request =
            CreateSnapshotRequest { name: name.into(), source_volume_id: volume.into(), ..Default::default() };
        let reply = self.client().create_snapshot(request).await.map_err(|status| status.code())?;
        Ok(reply.into_inner().snapshot.unwrap_or_default())
    }

    async fn delete(&self, id: &str) -> Result<(), Code> {
        let request = DeleteSnapshotRequest { snapshot_id: id.into(), ..Default::default() };
        self.client().delete_snapshot(request).await.map(drop).map_err(|status| status.code())
    }

    async fn restore(&self, snapshot: &str, required_bytes: i64) -> Result<Volume, Code> {
        let capability = VolumeCapability {
            access_type: Some(AccessType::Block(BlockVolume {})),
            access_mode: Some(AccessMode { mode: 1 }),
        };
        let source = SnapshotSource { snapshot_id: snapshot.into() };
        let request = CreateVolumeRequest {
            name: "restored".into(),
            capacity_range: Some(CapacityRange { required_bytes, limit_bytes: 0 }),
            volume_capabilities: vec![capability],
            volume_content_source: Some(VolumeContentSource { snapshot: Some(source) }),
            ..Default::default()
        };
        let reply = self.client().create_volume(request).await.map_err(|status| status.code())?;
        Ok(reply.into_inner().volume.unwrap())
    }
}

#[tokio::test]
async fn creates_and_deletes_can_be_repeated_but_a_name_has_one_source() {
    let rig = Rig::new();
    let snapshot = rig.create_snapshot("one", "a").await.unwrap();
    assert_eq!(rig.create_snapshot("one", "a").await.unwrap(), snapshot);
    assert_eq!(rig.create_snapshot("one", "b").await, Err(Code::AlreadyExists));
    assert_eq!(rig.create_snapshot("two", "missing").await, Err(Code::NotFound));
    for _ in 0..2 {
        assert_eq!(rig.delete(&snapshot.snapshot_id).await, Ok(()));
    }
    assert!(!rig.driver.snapshot_folder(&snapshot.snapshot_id).exists());
}

#[tokio::test]
async fn a_volume_from_a_snapshot_has_the_bytes_of_the_cut() {
    let rig = Rig::new();
    let file = rig.driver.volume_folder("a").join("file");
    fs::write(&file, "old").unwrap();
    let id = rig.create_snapshot("one", "a").await.unwrap().snapshot_id;
    fs::write(&file, "new").unwrap();

    assert_eq!(rig.restore(&id, 1).await, Err(Code::OutOfRange));
    assert_eq!(rig.restore("missing", 1 << 30).await, Err(Code::NotFound));
    let volume = rig.restore(&id, 1 << 30).await.unwrap();
    assert_eq!(rig.restore(&id, 1 << 30).await.unwrap(), volume);
    assert_eq!(fs::read_to_string(rig.driver.volume_folder(&volume.volume_id).join("file")).unwrap(), "old");
}

#[tokio::test]
async fn a_list_comes_in_pages() {
    let rig = Rig::new();
    let ids = ["one", "two", "three"].map(|name| rig.driver.add_snapshot(name));
    let page = async |token: &str| {
        let request = ListSnapshotsRequest { max_entries: 2, starting_token: token.into(), ..Default::default() };
        rig.client().list_snapshots(request).await.map(tonic::Response::into_inner).map_err(|status| status.code())
    };
    let first = page("").await.unwrap();
    let second = page(&first.next_token).await.unwrap();
    assert_eq!((first.entries.len(), second.next_token.as_str()), (2, ""));
    let listed = first.entries.into_iter().chain(second.entries).map(|entry| entry.snapshot.unwrap().snapshot_id);
    assert_eq!(listed.collect::<Vec<_>>(), ids);
    assert_eq!(page("nonsense").await, Err(Code::Aborted));
}

#[tokio::test]
async fn members_are_deleted_only_with_their_group() {
    let rig = Rig::new();
    let group = rig.driver.add_group("group", 2);
    let members: Vec<_> = group.snapshots.iter().map(|member| member.snapshot_id.clone()).collect();
    let delete = async |ids: &[String]| {
        let (group_snapshot_id, snapshot_ids) = (group.group_snapshot_id.clone(), ids.to_vec());
        let request = DeleteVolumeGroupSnapshotRequest { group_snapshot_id, snapshot_ids, ..Default::default() };
        let reply = GroupControllerClient::new(rig.channel.clone()).delete_volume_group_snapshot(request).await;
        reply.map(drop).map_err(|status| status.code())
    };
    assert_eq!(rig.delete(&members[0]).await, Err(Code::InvalidArgument));
    assert_eq!(delete(&members[..1]).await, Err(Code::InvalidArgument));
    assert_eq!(delete(&members).await, Ok(()));
    assert_eq!((rig.driver.snapshots(), rig.driver.groups()), (vec![], vec![]));
}

#[tokio::test]
async fn a_fault_strikes_before_or_after_the_work_and_only_as_often_as_told() {
    let rig = Rig::new();
    rig.driver.inject(Method::CreateSnapshot, Fault::fail(Code::Internal, "").mentioning("never"));
    rig.driver.inject(Method::CreateSnapshot, Fault::fail(Code::Unavailable, "").after_work().times(1));
    assert_eq!((rig.create_snapshot("never", "a").await, rig.driver.snapshots().len()), (Err(Code::Internal), 0));
    assert_eq!((rig.create_snapshot("one", "a").await, rig.driver.snapshots().len()), (Err(Code::Unavailable), 1));
    assert_eq!(vec![rig.create_snapshot("one", "a").await.unwrap()], rig.driver.snapshots());
    assert_eq!(rig.driver.requests::<CreateSnapshotRequest>().len(), 3);
}

#[tokio::test]
async fn a_stalled_call_blocks_its_name_and_lands_after_its_caller_has_left() {
    let rig = Rig::new();
    rig.driver.inject(Method::CreateSnapshot, Fault::stall());
    let arrived = async {
        while rig.driver.count(Method::CreateSnapshot) == 0 {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::select! {
        reply = rig.create_snapshot("one", "a") => panic!("a stalled call answered {reply:?}"),
        () = arrived => {}
    }
    assert_eq!((rig.create_snapshot("one", "a").await, rig.driver.snapshots().len()), (Err(Code::Aborted), 0));
    rig.driver.heal(Method::CreateSnapshot);
    until("the create call takes effect", || rig.driver.snapshots().len() == 1);
}

#[tokio::test]
async fn tampering_changes_the_reply_and_not_the_storage() {
    let rig = Rig::new();
    rig.driver.tamper(|reply: &mut CreateSnapshotResponse| reply.snapshot.as_mut().unwrap().size_bytes = -1);
    assert_eq!(rig.create_snapshot("one", "a").await.unwrap().size_bytes, -1);
    rig.driver.heal(Method::CreateSnapshot);
    assert_eq!(rig.create_snapshot("one", "a").await.unwrap().size_bytes, 1 << 30);
}

#[tokio::test]
async fn a_slow_snapshot_survives_a_restart_and_turns_ready_when_told() {
    let rig = Rig::new();
    rig.driver.set(|settings| settings.slow = true);
    let unready = rig.create_snapshot("one", "a").await.unwrap();
    assert!(!unready.ready_to_use);
    rig.driver.stop();
    assert!(rig.create_snapshot("one", "a").await.is_err());
    rig.driver.restart();
    rig.driver.finish();
    assert_eq!(rig.create_snapshot("one", "a").await, Ok(Snapshot { ready_to_use: true, ..unready }));
}
