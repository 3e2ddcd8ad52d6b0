//! The three watches from which every contender is timed.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

use anyhow::Result;
use serde_json::Value;
use testbed::{Client, Kind};

use super::objects::*;

/// The time at which a watch first showed each milestone of a snapshot.
#[derive(Default)]
struct Milestones {
    ready: Option<Instant>,
    finalizers_added: Option<Instant>,
    content_finished: Option<Instant>,
    gone: Option<Instant>,
    content_gone: Option<Instant>,
}

#[derive(Default)]
struct PvcState {
    has_finalizer: bool,
    finalizer_removed: Option<Instant>,
}

#[derive(Default)]
pub struct Observations {
    snapshots: HashMap<String, Milestones>,
    pvcs: HashMap<String, PvcState>,
    pub failure: Option<anyhow::Error>,
}

impl Observations {
    pub fn ready(&self, request: &SnapshotRequest) -> Option<Instant> {
        self.snapshots.get(&request.name)?.ready
    }

    /// Returns when `count` snapshots were first ready together.
    pub fn nth_ready(&self, count: usize) -> Option<Instant> {
        let mut times: Vec<_> = self.snapshots.values().filter_map(|milestones| milestones.ready).collect();
        times.sort();
        times.get(count.checked_sub(1)?).copied()
    }

    /// Returns when the last write of the create was seen. That includes the removal of the PVC's finalizer.
    pub fn created(&self, request: &SnapshotRequest, requested_at: Instant) -> Option<Instant> {
        let (milestones, pvc) = (self.snapshots.get(&request.name)?, self.pvcs.get(&request.pvc)?);
        let removed = pvc.finalizer_removed.filter(|&at| !pvc.has_finalizer && at > requested_at)?;
        Some(milestones.ready?.max(milestones.finalizers_added?).max(milestones.content_finished?).max(removed))
    }

    pub fn deleted(&self, request: &SnapshotRequest) -> Option<Instant> {
        let milestones = self.snapshots.get(&request.name)?;
        Some(milestones.gone?.max(milestones.content_gone?))
    }

    fn record(&mut self, kind: Kind, event: WatchEvent, now: Instant) {
        let PartialObject { metadata, spec, status } = event.object;
        let deleted = event.r#type == "DELETED";
        let reach = |milestone: &mut Option<Instant>, reached: bool| *milestone = milestone.or(reached.then_some(now));
        match kind {
            Kind::Snapshot => {
                let finalizers_added =
                    metadata.has_finalizer(SOURCE_FINALIZER) && metadata.has_finalizer(BOUND_FINALIZER);
                let milestones = self.snapshots.entry(metadata.name).or_default();
                reach(&mut milestones.ready, status.ready_to_use);
                reach(&mut milestones.finalizers_added, finalizers_added);
                reach(&mut milestones.gone, deleted);
            }
            Kind::Content => {
                let settled =
                    metadata.has_finalizer(CONTENT_FINALIZER) && !metadata.annotations.contains_key(BEING_CREATED);
                let milestones = self.snapshots.entry(spec.volume_snapshot_ref.name).or_default();
                reach(&mut milestones.content_finished, status.ready_to_use && settled);
                reach(&mut milestones.content_gone, deleted);
            }
            _ => {
                let has_finalizer = metadata.has_finalizer(PVC_FINALIZER);
                let pvc = self.pvcs.entry(metadata.name).or_default();
                if pvc.has_finalizer && !has_finalizer {
                    pvc.finalizer_removed = Some(now);
                }
                pvc.has_finalizer = has_finalizer;
            }
        }
    }
}

/// Watches from now on, for as long as the runtime that started it lives.
pub struct Observer(Arc<Mutex<Observations>>);

impl Observer {
    pub async fn start(client: &Client) -> Result<Self> {
        let seen = Arc::<Mutex<Observations>>::default();
        for kind in [Kind::Snapshot, Kind::Content, Kind::Pvc] {
            let list: PartialObject =
                client.request("GET", &format!("{}?limit=1", kind.collection("")), &Value::Null).await?;
            let (client, seen) = (client.clone(), seen.clone());
            tokio::spawn(async move {
                let record = |event| seen.lock().unwrap().record(kind, event, Instant::now());
                let failure = watch_forever(&client, kind, list.metadata.resource_version, record).await;
                seen.lock().unwrap().failure = Some(failure);
            });
        }
        Ok(Self(seen))
    }

    pub fn observations(&self) -> MutexGuard<'_, Observations> {
        self.0.lock().unwrap()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use serde_json::json;

    use super::*;

    #[test]
    fn a_create_ends_with_its_last_write_and_not_when_it_is_ready() {
        let (request, start, mut seen) = (SnapshotRequest::other("snap"), Instant::now(), Observations::default());
        let pvc = |finalizers: &[&str]| json!({"metadata": {"name": request.pvc, "finalizers": finalizers}});
        let content = |annotations| {
            let metadata = json!({"finalizers": [CONTENT_FINALIZER], "annotations": annotations});
            let spec = json!({"volumeSnapshotRef": {"name": "snap"}});
            json!({"metadata": metadata, "spec": spec, "status": {"readyToUse": true}})
        };
        let metadata = json!({"name": "snap", "finalizers": [SOURCE_FINALIZER, BOUND_FINALIZER]});
        let writes = [
            (Kind::Snapshot, json!({"metadata": metadata, "status": {"readyToUse": true}})),
            (Kind::Pvc, pvc(&[])),
            (Kind::Content, content(json!({BEING_CREATED: "yes"}))),
            (Kind::Content, content(json!({}))),
            (Kind::Pvc, pvc(&[PVC_FINALIZER])),
            (Kind::Pvc, pvc(&[])),
        ];

        let at = |second| start + Duration::from_secs(second);
        for (second, (kind, object)) in (1..).zip(writes) {
            assert_eq!(seen.created(&request, start), None, "before write {second}");
            seen.record(
                kind,
                serde_json::from_value(json!({"type": "MODIFIED", "object": object})).unwrap(),
                at(second),
            );
        }
        assert_eq!((seen.ready(&request), seen.created(&request, start)), (Some(at(1)), Some(at(6))));
    }
}
