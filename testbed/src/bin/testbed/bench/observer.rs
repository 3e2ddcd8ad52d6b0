//! The three watches from which every contender is timed.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

use anyhow::Result;
use serde_json::Value;
use testbed::{Client, Kind};

use super::objects::*;

/// When a snapshot was first seen to reach each stage.
#[derive(Default)]
struct Stages {
    ready: Option<Instant>,
    protected: Option<Instant>,
    content_finished: Option<Instant>,
    gone: Option<Instant>,
    content_gone: Option<Instant>,
}

#[derive(Default)]
struct Claim {
    held: bool,
    freed: Option<Instant>,
}

#[derive(Default)]
pub struct Seen {
    snapshots: HashMap<String, Stages>,
    claims: HashMap<String, Claim>,
    pub failure: Option<anyhow::Error>,
}

impl Seen {
    pub fn ready(&self, ask: &Ask) -> Option<Instant> {
        self.snapshots.get(&ask.name)?.ready
    }

    /// When the last write of the create was seen, which includes the release of a claim that was held after `asked`.
    pub fn created(&self, ask: &Ask, asked: Instant) -> Option<Instant> {
        let (stages, claim) = (self.snapshots.get(&ask.name)?, self.claims.get(&ask.claim)?);
        let freed = claim.freed.filter(|&freed| !claim.held && freed > asked)?;
        Some(stages.ready?.max(stages.protected?).max(stages.content_finished?).max(freed))
    }

    pub fn deleted(&self, ask: &Ask) -> Option<Instant> {
        let stages = self.snapshots.get(&ask.name)?;
        Some(stages.gone?.max(stages.content_gone?))
    }

    fn note(&mut self, kind: Kind, event: Event, now: Instant) {
        let Slim { metadata, spec, status } = event.object;
        let deleted = event.r#type == "DELETED";
        let reach = |stage: &mut Option<Instant>, reached: bool| *stage = stage.or(reached.then_some(now));
        match kind {
            Kind::Snapshot => {
                let protected = metadata.has(SOURCE_FINALIZER) && metadata.has(BOUND_FINALIZER);
                let stages = self.snapshots.entry(metadata.name).or_default();
                reach(&mut stages.ready, status.ready_to_use);
                reach(&mut stages.protected, protected);
                reach(&mut stages.gone, deleted);
            }
            Kind::Content => {
                let settled = metadata.has(CONTENT_FINALIZER) && !metadata.annotations.contains_key(BEING_CREATED);
                let stages = self.snapshots.entry(spec.volume_snapshot_ref.name).or_default();
                reach(&mut stages.content_finished, status.ready_to_use && settled);
                reach(&mut stages.content_gone, deleted);
            }
            _ => {
                let held = metadata.has(CLAIM_FINALIZER);
                let claim = self.claims.entry(metadata.name).or_default();
                if claim.held && !held {
                    claim.freed = Some(now);
                }
                claim.held = held;
            }
        }
    }
}

/// Watches from now on, for as long as the runtime that started it lives.
pub struct Observer(Arc<Mutex<Seen>>);

impl Observer {
    pub async fn start(client: &Client) -> Result<Self> {
        let seen = Arc::<Mutex<Seen>>::default();
        for kind in [Kind::Snapshot, Kind::Content, Kind::Claim] {
            let list: Slim = client.request("GET", &format!("{}?limit=1", kind.collection("")), &Value::Null).await?;
            let (client, seen) = (client.clone(), seen.clone());
            tokio::spawn(async move {
                let note = |event| seen.lock().unwrap().note(kind, event, Instant::now());
                let failure = follow(&client, kind, list.metadata.resource_version, note).await;
                seen.lock().unwrap().failure = Some(failure);
            });
        }
        Ok(Self(seen))
    }

    pub fn seen(&self) -> MutexGuard<'_, Seen> {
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
        let (ask, start, mut seen) = (Ask::other("snap"), Instant::now(), Seen::default());
        let claim = |finalizers: &[&str]| json!({"metadata": {"name": ask.claim, "finalizers": finalizers}});
        let content = |annotations| {
            let metadata = json!({"finalizers": [CONTENT_FINALIZER], "annotations": annotations});
            let spec = json!({"volumeSnapshotRef": {"name": "snap"}});
            json!({"metadata": metadata, "spec": spec, "status": {"readyToUse": true}})
        };
        let metadata = json!({"name": "snap", "finalizers": [SOURCE_FINALIZER, BOUND_FINALIZER]});
        let writes = [
            (Kind::Snapshot, json!({"metadata": metadata, "status": {"readyToUse": true}})),
            (Kind::Claim, claim(&[])),
            (Kind::Content, content(json!({BEING_CREATED: "yes"}))),
            (Kind::Content, content(json!({}))),
            (Kind::Claim, claim(&[CLAIM_FINALIZER])),
            (Kind::Claim, claim(&[])),
        ];

        let at = |second| start + Duration::from_secs(second);
        for (second, (kind, object)) in (1..).zip(writes) {
            assert_eq!(seen.created(&ask, start), None, "before write {second}");
            seen.note(kind, serde_json::from_value(json!({"type": "MODIFIED", "object": object})).unwrap(), at(second));
        }
        assert_eq!((seen.ready(&ask), seen.created(&ask, start)), (Some(at(1)), Some(at(6))));
    }
}
