//! A Job on temporary copies of snapshots. Checks and the plugin's commands for files all run in one.
//!
//! Each copy is a generic ephemeral volume, so its PVC belongs to the pod, and the pod to the Job. Deleting the Job removes
//! everything, and Kubernetes does that by itself after a deadline. No PVC is ever deleted by its name or its labels.
//!
//! | Question | File |
//! |---|---|
//! | Which StorageClass does a copy get, and is it safe to delete? | `copy.rs` |
//! | Which workload uses the source PVC? | `workload.rs` |
//! | As which user does the pod run? | `pod.rs` |
//! | On which node does it run? | `placement.rs` |
//! | What does it take from the workload that it is like? | `like.rs` |
//! | How is it kept off a volume that was not restored? | `gate.rs` |
//! | How is it kept off the network? | `network.rs` |
//! | Why does it not start, and how did it end? | `progress.rs` |
//! | Why is it refused? | `messages.rs` |
//! | How is it removed? | `removal.rs` |
//!
//! A caller sends the write of [`create`], and then the writes that [`progress`] and at last [`remove`] ask for.

mod copy;
mod gate;
mod like;
mod messages;
mod network;
mod placement;
mod pod;
mod progress;
mod removal;
mod workload;

use std::time::Duration;

use serde_json::{Value, json};
use snapwarden_model::record::{Job, Pod};
use snapwarden_model::selector::{Requirement, Selector, Test};
use snapwarden_model::{IndexKey, Key, Kind, Selection, Snapshot, Str, keys};

use self::copy::TemporaryCopy;
pub use self::like::Like;
pub use self::messages::{Checked, Refusal};
pub use self::pod::NOBODY;
pub use self::progress::{Exit, Progress, UNREADABLE, progress};
pub use self::removal::{Removal, remove};
use crate::types::{Draft, Flow, View, Write};

/// The name of the container, unless it is like a workload's.
pub const CONTAINER: &str = "snapshot";
pub const MOUNT_PATH: &str = "/snapshot";
pub const DEFAULT_IMAGE: &str = "docker.io/library/busybox:1.37";

/// Kubernetes needs a deadline, so this stands for none.
pub const LONGEST_TIMEOUT: Duration = Duration::from_secs(7 * 24 * 3600);
/// The Job's deadline deletes the pod with its log. So it comes this long after the pod's own, which only kills it.
const JOB_GRACE: Duration = Duration::from_secs(30);
/// For how long a Job that has ended stays, if nobody is left to read its result and delete it.
const KEPT_SECONDS: u64 = 60;

/// What to run, and on what.
#[derive(Clone, Debug)]
pub struct Task {
    /// Snapshots or groups of one namespace, each with the path of its copy. A group's members are at `PATH/PVC`.
    pub snapshots: Vec<(Snapshot, String)>,
    pub container: Container,
    /// The class for the copies, in place of that of each source PVC.
    pub storage_class: Option<Str>,
    /// Kubernetes ends the pod this long after its start.
    pub timeout: Duration,
}

/// An empty `command` reads every byte of every copy.
#[derive(Clone, Debug)]
pub enum Container {
    Image {
        image: String,
        command: Vec<String>,
        /// This is about the mount. The volume stays writable, because it may have a journal to replay.
        is_read_only: bool,
        /// Whether a Block volume becomes a device at its path. Otherwise it is refused.
        allows_block: bool,
    },
    /// A command finds the copies where the workload has its PVCs.
    Like { like: Like, command: Vec<String> },
}

impl Container {
    /// A container that does nothing, so that commands can be run in it.
    pub fn idle(image: String, is_read_only: bool, allows_block: bool) -> Container {
        let command: Vec<String> = vec!["sleep".into(), LONGEST_TIMEOUT.as_secs().to_string()];
        Container::Image { image, command, is_read_only, allows_block }
    }
}

/// The write that creates the Job `key`.
pub fn create(view: &View, key: &Key, task: &Task) -> Checked<Write> {
    ensure_listable(view, Kind::Pod, &key.namespace)?;
    let copies: Vec<TemporaryCopy> = copy::plan_all(view, key, task)?;
    let (mut spec, emptied): (Value, Vec<String>) = match &task.container {
        Container::Image { image, command, is_read_only, allows_block } => {
            if let Some(block) = copies.iter().find(|copy| copy.is_block && !allows_block) {
                return Err(Refusal::Block(block.snapshot.clone()).into());
            }
            (pod::of_image(view, &key.namespace, &copies, image, command, *is_read_only)?, Vec::new())
        }
        Container::Like { like, command } => like::pod_spec(view, &key.namespace, like, &copies, command)?,
    };
    let is_isolated: bool = matches!(&task.container, Container::Like { like, .. } if !like.has_network);
    if is_isolated {
        network::ensure_no_egress(view, &key.namespace, &network::expected_labels(key))?;
    }
    let timeout: Duration = task.timeout.clamp(Duration::from_secs(1), LONGEST_TIMEOUT);
    pod::run_once(&mut spec, timeout.as_secs());
    spec["schedulingGates"] = gate::gates();
    spec["containers"][0]["terminationMessagePolicy"] = json!("FallbackToLogsOnError");

    let labels: Value = json!({keys::TEMPORARY_COPY: key.name});
    let mut annotations: Value = no_sidecars();
    if !emptied.is_empty() {
        annotations[keys::EMPTIED] = json!(emptied.join(", "));
    }
    let job: Value = json!({
        "parallelism": if is_isolated { 0 } else { 1 },
        "completions": 1,
        "backoffLimit": 0,
        "activeDeadlineSeconds": (timeout + JOB_GRACE).as_secs(),
        "ttlSecondsAfterFinished": KEPT_SECONDS,
        "template": {"metadata": {"labels": labels, "annotations": annotations}, "spec": spec},
    });
    let draft: Draft = Draft::of(key, &[]).set(&["metadata", "labels"], &labels).set(&["spec"], job);
    Ok(draft.annotate(keys::ISOLATED, is_isolated.then_some("true")).to("create a Job"))
}

/// The timeout that the Job with this JSON was made with.
pub(crate) fn timeout_of(job: &Value) -> Option<Duration> {
    job["spec"]["template"]["spec"]["activeDeadlineSeconds"].as_u64().map(Duration::from_secs)
}

/// The pods that carry the label of the Job `key`.
pub fn pods(key: &Key) -> Selection {
    let label = Requirement { label: keys::TEMPORARY_COPY.into(), test: Test::In(vec![key.name.clone()]) };
    Selection::all(Kind::Pod, &key.namespace).with_labels(&Selector(vec![label]))
}

/// A Job without retries has only one pod.
fn pod_of<'a>(view: &View<'a>, job: &Job) -> Flow<Option<&'a Pod>> {
    let is_owned = |pod: &&Pod| {
        pod.workload.as_ref().is_some_and(|(kind, name)| **kind == *Kind::Job.name() && *name == job.meta.key.name)
    };
    Ok(view.list::<Pod>(pods(&job.meta.key))?.into_iter().find(is_owned))
}

/// The annotations that keep service meshes from adding containers to a pod.
fn no_sidecars() -> Value {
    json!({"sidecar.istio.io/inject": "false", "linkerd.io/inject": "disabled"})
}

/// For an object that goes with `job`.
fn owner_reference(job: &Job) -> Value {
    json!({"apiVersion": "batch/v1", "kind": Kind::Job.name(), "name": job.meta.key.name, "uid": job.meta.uid})
}

fn ensure_listable(view: &View, kind: Kind, namespace: &Str) -> Result<(), Refusal> {
    let may_list: bool = view.may_read(IndexKey::All { kind, namespace: namespace.clone() });
    if may_list { Ok(()) } else { Err(Refusal::Forbidden { verb: "list", kind }) }
}

/// The items of a JSON array, of which anything else has none.
fn items(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}

/// An object with those of `fields` that `object` has.
fn pick(object: &Value, fields: &[&str]) -> Value {
    let present = fields.iter().filter(|field| !object[**field].is_null());
    Value::Object(present.map(|field| ((*field).to_owned(), object[*field].clone())).collect())
}
