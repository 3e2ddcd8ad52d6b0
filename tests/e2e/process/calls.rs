//! What the caller learns from a driver on a real socket, however it behaves.

use std::time::Duration;

use snapwarden_csi as csi;
use snapwarden_model::Family;
use snapwarden_model::call::{Call, Certainty, Failure, Outcome, Reply, Secrets, SnapshotIds};
use tempfile::TempDir;
use testbed::csi::{CreateSnapshotResponse, ListSnapshotsRequest, ListSnapshotsResponse};
use testbed::{Code, Driver, Fault, Method, PATIENCE, stays, until};
use tokio::runtime::Runtime;

struct Pair {
    server: Driver,
    client: csi::Driver,
    runtime: Runtime,
    _folder: TempDir,
}

impl Pair {
    fn new() -> Pair {
        let (folder, runtime) = (TempDir::new().unwrap(), Runtime::new().unwrap());
        let server = Driver::in_memory("calls.example.com", folder.path());
        server.add_volume("volume");
        let metrics = csi::Metrics::register(&mut Default::default());
        let options = csi::Options { socket: server.socket().into(), min_version: None, timeout: PATIENCE, metrics };
        let (client, supervisor) = runtime.block_on(csi::Driver::connect(options)).unwrap();
        runtime.spawn(supervisor.run());
        Pair { server, client, runtime, _folder: folder }
    }

    fn call_within(&self, timeout: Duration, call: &Call) -> Outcome {
        let secrets = Secrets::from([("password".into(), "hunter2".into())]);
        self.runtime.block_on(self.client.call(call, &secrets, timeout))
    }

    fn call(&self, call: &Call) -> Outcome {
        self.call_within(PATIENCE, call)
    }

    fn is_connected(&self) -> bool {
        *self.client.connected().borrow()
    }
}

fn create() -> Call {
    let volumes = vec!["volume".into()];
    Call::CreateSnapshot { family: Family::Single, name: "name".into(), volumes, parameters: Default::default() }
}

fn stored(handle: &str) -> SnapshotIds {
    SnapshotIds { family: Family::Single, handle: handle.into(), members: Vec::new() }
}

#[test]
fn a_refusal_of_a_mebibyte_keeps_its_code_and_loses_the_secret() {
    let pair = Pair::new();
    let message = format!("hunter2 is wrong: {}", "é".repeat(1 << 19));
    pair.server.inject(Method::CreateSnapshot, Fault::fail(Code::InvalidArgument, message));
    let Failure { code, message, certainty, .. } = pair.call(&create()).unwrap_err();
    assert_eq!((code, certainty), ("InvalidArgument", Certainty::Settled));
    assert!(message.starts_with("[redacted] is wrong: éé") && message.len() <= 4096);
}

#[test]
fn an_empty_or_oversized_reply_leaves_the_outcome_unknown() {
    let pair = Pair::new();
    pair.server.tamper(|reply: &mut CreateSnapshotResponse| reply.snapshot = None);
    assert_eq!(pair.call(&create()).unwrap_err().certainty, Certainty::Unknown);

    pair.server.heal(Method::CreateSnapshot);
    pair.server.tamper(|reply: &mut CreateSnapshotResponse| {
        reply.snapshot.get_or_insert_default().snapshot_id = "x".repeat(17 << 20);
    });
    assert_eq!(pair.call(&create()).unwrap_err().certainty, Certainty::Unknown);
}

#[test]
fn a_call_that_times_out_may_have_taken_effect() {
    let pair = Pair::new();
    pair.server.inject(Method::CreateSnapshot, Fault::stall().after_work());
    let failure = pair.call_within(Duration::from_millis(200), &create()).unwrap_err();
    assert_eq!((failure.code, failure.certainty, failure.transient), ("DeadlineExceeded", Certainty::Unknown, true));
    assert!(failure.message.contains("deadline exceeded"), "{failure:?}");
}

#[test]
fn a_crash_in_mid_call_is_unknown_and_a_call_after_it_is_refused_unsent() {
    let pair = Pair::new();
    pair.server.inject(Method::CreateSnapshot, Fault::stall().times(1));
    let failure = std::thread::scope(|scope| {
        let call = scope.spawn(|| pair.call(&create()));
        pair.server.called(Method::CreateSnapshot, 1);
        pair.server.stop();
        call.join().unwrap().unwrap_err()
    });
    assert_eq!((failure.certainty, failure.transient), (Certainty::Unknown, true));

    until("the loss is noticed", || !pair.is_connected());
    let failure = pair.call(&create()).unwrap_err();
    assert_eq!((failure.certainty, failure.transient), (Certainty::Refused, true));
}

#[test]
fn no_call_reaches_a_restarted_driver_before_it_has_passed_the_handshake() {
    let pair = Pair::new();
    pair.server.set(|settings| (settings.ready, settings.list_snapshots) = (false, false));
    pair.server.restart();
    pair.server.called(Method::Probe, 2);
    stays("no call is sent", || !pair.is_connected() && pair.call(&create()).is_err());
    assert_eq!(pair.server.count(Method::CreateSnapshot), 0);

    pair.server.set(|settings| settings.ready = true);
    until("the driver is back", || pair.is_connected());
    assert!(matches!(pair.call(&create()), Ok(Reply::Snapshot(_))));
    assert!(!pair.client.info().lists_snapshots);
}

#[test]
fn another_snapshot_is_never_taken_for_the_one_that_was_asked_for() {
    let pair = Pair::new();
    let handle = pair.server.add_snapshot("old");
    let list = Call::ListSnapshots(stored(&handle));
    assert!(matches!(pair.call(&list), Ok(Reply::Snapshot(found)) if *found.handle == handle));

    pair.server.tamper(|reply: &mut ListSnapshotsResponse| {
        reply.entries.iter_mut().flat_map(|entry| &mut entry.snapshot).for_each(|s| s.snapshot_id = "other".into());
    });
    assert_eq!(pair.call(&list), Ok(Reply::Missing));

    let token = handle.clone();
    pair.server.tamper(move |reply: &mut ListSnapshotsResponse| reply.next_token = token.clone());
    assert!(pair.call(&list).unwrap_err().message.contains("100 pages"));
    assert_eq!(pair.server.requests::<ListSnapshotsRequest>().pop().unwrap().starting_token, handle);
}

#[test]
fn not_found_means_missing() {
    let pair = Pair::new();
    pair.server.inject(Method::ListSnapshots, Fault::fail(Code::NotFound, ""));
    assert_eq!(pair.call(&Call::ListSnapshots(stored("gone"))), Ok(Reply::Missing));
}

#[test]
fn not_found_means_deleted_only_if_a_listing_agrees() {
    let pair = Pair::new();
    let kept = pair.server.add_snapshot("kept");
    pair.server.inject(Method::DeleteSnapshot, Fault::fail(Code::NotFound, "no such pool"));
    assert_eq!(pair.call(&Call::DeleteSnapshot(stored("gone"))), Ok(Reply::Deleted));
    assert_eq!(pair.call(&Call::DeleteSnapshot(stored(&kept))).unwrap_err().message, "no such pool");

    pair.server.inject(Method::ListSnapshots, Fault::fail(Code::Unavailable, ""));
    assert_eq!(pair.call(&Call::DeleteSnapshot(stored("gone"))).unwrap_err().code, "NotFound");
}
