//! The finalizers, annotations and labels that do not differ by family. Those that do are in [`super::family`].

/// Keeps a VolumeSnapshot until its content is gone, when the policy is `Delete`.
pub const BOUND_FINALIZER: &str = "snapshot.storage.kubernetes.io/volumesnapshot-bound-protection";
/// Keeps a member until its group is gone.
pub const MEMBER_FINALIZER: &str = "snapshot.storage.kubernetes.io/volumesnapshot-in-group-protection";
/// Keeps a PVC until its snapshot is ready.
pub const PVC_FINALIZER: &str = "snapshot.storage.kubernetes.io/pvc-as-source-protection";
/// external-provisioner's finalizer on a VolumeSnapshot that it is restoring. We never remove it.
pub const PROVISIONER_FINALIZER: &str = "provisioner.storage.kubernetes.io/volumesnapshot-as-source-protection";

/// Label on a content: the node whose sidecar serves it.
pub const NODE_LABEL: &str = "snapshot.storage.kubernetes.io/managed-by";
/// On a member's content: the handle of the group that it was created with.
pub const MEMBER_OF: &str = "groupsnapshot.storage.k8s.io/volumeGroupSnapshotHandle";
/// On a content: `true` lets it be restored into another volume mode.
pub const ALLOW_MODE_CHANGE: &str = "snapshot.storage.kubernetes.io/allow-volume-mode-change";
/// On a PVC: the scheduler has picked a node for its first consumer.
pub const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
/// On a PVC, under its present and its beta name: the driver whose external-provisioner is to make its volume.
pub const STORAGE_PROVISIONER: [&str; 2] =
    ["volume.kubernetes.io/storage-provisioner", "volume.beta.kubernetes.io/storage-provisioner"];
/// On a PVC or PV: its StorageClass, ahead of `spec.storageClassName`.
pub const BETA_STORAGE_CLASS: &str = "volume.beta.kubernetes.io/storage-class";
/// On a PV with an in-tree source: the CSI driver that serves it.
pub(crate) const MIGRATED_TO: &str = "pv.kubernetes.io/migrated-to";
/// On a PV or PVC: the binder, and not a provisioner or a user, has chosen what it is bound to.
pub const BOUND_BY_CONTROLLER: &str = "pv.kubernetes.io/bound-by-controller";
/// On an in-tree Azure File PV: the resource group of its storage account.
pub(crate) const AZURE_FILE_RESOURCE_GROUP: &str = "kubernetes.io/azure-file-resource-group";
/// On an in-tree GCE PV: the project that its disk is in, which Kubernetes does not record.
pub(crate) const GCE_PROJECT: &str = "snapwarden.io/gce-project";

/// The manager of the fields that our processes write.
pub const FIELD_MANAGER: &str = "snapwarden";

/// Class parameters under this prefix are for us, never for the driver.
pub const RESERVED_PREFIX: &str = "csi.storage.k8s.io/";

/// On a content: the create call as it was sent, so that it can be replayed.
pub const CREATE_REQUEST: &str = "snapwarden.io/create-request";
/// On a content that is being deleted: how far it is in its [search](super::record::content::Search) for its snapshot.
pub const SEARCH: &str = "snapwarden.io/search";
/// On a content that has never been ready: when we made it.
pub const CREATED_AT: &str = "snapwarden.io/created-at";
/// On a content: the driver's own spelling of its handle, where that differs from the one in its status.
pub const DRIVER_HANDLE: &str = "snapwarden.io/driver-handle";
/// On a content: how many create calls the driver has refused in a row, when there is a limit.
pub const REFUSALS: &str = "snapwarden.io/refusals";
/// On a content: the limit of refusals was reached. Holds the last one.
pub const GAVE_UP: &str = "snapwarden.io/gave-up";
/// On a snapshot: start again after giving up. Removed once it has been acted on.
pub const RETRY: &str = "snapwarden.io/retry";
/// On a terminating content: `true` has its finalizer removed without a call to the driver.
pub const ABANDON: &str = "snapwarden.io/abandon";
/// On a snapshot and its content: the source record, which describes the PVC when the snapshot was taken.
pub const SOURCE: &str = "snapwarden.io/source";
/// On a snapshot taken with `--before` or `--after`: a random id, by which the plugin finds it after a lost response.
pub const REQUEST_ID: &str = "snapwarden.io/request-id";
/// On an imported content: the status of the content that it was copied from.
pub const ORIGINAL_STATUS: &str = "snapwarden.io/original-status";
/// Label on the snapshot and the content through which a PVC is cloned: the uid of the original snapshot.
pub const COPY_OF: &str = "snapwarden.io/copy-of";
/// On a restored PVC: the uid of its snapshot, since a snapshot's name can be used again for other data.
pub const RESTORED_FROM: &str = "snapwarden.io/restored-from";
/// On our trimmed copy of a large PVC, never on the API server's: annotations were left out of it.
pub const TRUNCATED: &str = "snapwarden.io/truncated";
/// On a PV that a rollback moves to another PVC: its [swap record](super::swap).
pub const SWAP: &str = "snapwarden.io/swap";
/// The uid of a rollback: a label on its temporary PVCs, and an annotation on a PVC that it is about to delete. A PVC
/// that it has made has the annotation, with another value, until its PV is Bound.
pub const ROLLBACK: &str = "snapwarden.io/rollback";
/// On a PVC whose volume a rollback has moved: the name of the PVC that the volume was provisioned for.
pub const PROVISIONED_FOR: &str = "snapwarden.io/provisioned-for";
/// Label on a PVC that keeps a previous volume: the name of the rollback that has replaced that volume.
pub const REPLACED_BY: &str = "snapwarden.io/replaced-by";
/// On the PVC that a rollback has made: its [record](super::rolled_back) of the PVC that it stands for.
pub const ROLLED_BACK: &str = "snapwarden.io/rolled-back";
/// On a rollback that has replaced its PVCs, so that a copy of it does nothing.
pub const CARRIED_OUT: &str = "snapwarden.io/carried-out";
/// Keeps a rollback until its swap is finished or undone.
pub const ROLLBACK_FINALIZER: &str = "snapwarden.io/rollback-protection";
/// On a snapshot: any new value asks for a restore drill. On a class: `true` asks for one of each new snapshot.
pub const DRILL: &str = "snapwarden.io/drill";
/// On a StorageClass: the name of the StorageClass with which to drill the snapshots of its PVCs.
pub const DRILL_WITH: &str = "snapwarden.io/drill-with";
/// On a snapshot: how the last drill went.
pub const DRILL_RESULT: &str = "snapwarden.io/drill-result";
/// On a content: the last drill, and the scratch volume that it may have made.
pub const DRILL_STATE: &str = "snapwarden.io/drill-state";
/// On a snapshot: how the last check went.
pub const CHECK_RESULT: &str = "snapwarden.io/check-result";
/// On a snapshot: a schedule's check that is queued or under way.
pub const CHECK_STATE: &str = "snapwarden.io/check-state";
/// Label on a Job that uses temporary copies, and on its pod, PVCs and NetworkPolicy: the name of the Job.
pub const TEMPORARY_COPY: &str = "snapwarden.io/temporary-copy";
/// The scheduling gate of such a Job's pod, until its copies are known to be restored.
pub const RESTORED_GATE: &str = "snapwarden.io/copies-restored";
/// On such a Job: `true` if its pod must not run without a NetworkPolicy.
pub const ISOLATED: &str = "snapwarden.io/isolated";
/// On the pod of such a Job: the volumes that are PVCs in the workload that it is like, and are empty here.
pub const EMPTIED: &str = "snapwarden.io/emptied";

/// On a snapshot class: the StorageClasses, separated by commas, for whose PVCs it is the default.
pub const DEFAULT_FOR: &str = "snapwarden.io/default-for-storage-classes";
/// On a class, and copied to its contents: for how long the content of a deleted snapshot stays, such as `7d`.
pub const RECYCLE_BIN: &str = "snapwarden.io/recycle-bin";
/// On a content that has entered the recycle bin: the [record](super::recycle_bin::RecycleBinEntry) of that.
pub const DELETED: &str = "snapwarden.io/deleted";
/// On such a content: the [labels and annotations](super::recycle_bin::DeletedMetadata) of its snapshot.
pub const DELETED_METADATA: &str = "snapwarden.io/deleted-metadata";
/// On a content that `undelete` has set to `Retain`, and is about to replace: the policy that it had.
pub const UNDELETING: &str = "snapwarden.io/undeleting";
/// On a snapshot that `undelete` has made: the name of the content that it was brought back from.
pub const UNDELETED_FROM: &str = "snapwarden.io/undeleted-from";

/// Label on a snapshot: the SnapshotSchedule whose retention covers it.
pub const SCHEDULE: &str = "snapwarden.io/schedule";
/// Label on a snapshot: the ClusterSnapshotSchedule whose retention covers it.
pub const CLUSTER_SCHEDULE: &str = "snapwarden.io/cluster-schedule";
/// On a snapshot: the time of the run that it belongs to, in RFC 3339.
pub const SCHEDULED_FOR: &str = "snapwarden.io/scheduled-for";
/// On a scheduled snapshot: the uid of its PVC, which tells that PVC from a later one of the same name.
pub const PVC_UID: &str = "snapwarden.io/pvc-uid";
/// On a scheduled snapshot: `true` if its run was asked for, and `false` if it was due.
pub const ON_REQUEST: &str = "snapwarden.io/on-request";
/// On a snapshot of a schedule with hooks: its [consistency](super::consistency::Consistency).
pub const CONSISTENCY: &str = "snapwarden.io/consistency";
/// On the same snapshot: [how its freeze went](super::consistency::FreezeResult).
pub const FREEZE: &str = "snapwarden.io/freeze";
/// Keeps a SnapshotFreeze until no thaw is owed, and its snapshots say what they are.
pub const THAW_FINALIZER: &str = "snapwarden.io/thaw-protection";
/// Label on a PVC that a schedule leaves out of its groups, and that has no other label to tell it by.
pub const LEFT_OUT: &str = "snapwarden.io/left-out";
/// Label on a PVC: `true` keeps every schedule from selecting it.
pub const EXCLUDE: &str = "snapwarden.io/exclude";
/// Label or annotation on a snapshot: `true` keeps a schedule from deleting it.
pub const KEEP: &str = "snapwarden.io/keep";
/// On a schedule: any new value starts a run.
pub const RUN: &str = "snapwarden.io/run";
