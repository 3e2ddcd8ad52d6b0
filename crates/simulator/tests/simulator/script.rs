//! A run of the simulator, as data. A move that does not apply in a state does nothing, so any part of a script is a
//! valid script.
//!
//! A `u8` that picks one of several things wraps around. A case prints as the Rust that builds it.

use snapwarden_model::{Family, Kind};
use tonic::Code;

use crate::actors::Hooks;

#[derive(Clone, Debug, PartialEq)]
pub struct Case {
    pub setup: Vec<Setup>,
    pub moves: Vec<Move>,
}

/// A way in which the cluster differs from the default one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setup {
    /// A controller and a sidecar, in place of `standalone`.
    Split,
    /// The cluster has the group kinds.
    Groups,
    /// `--restore-drills`.
    Drills,
    /// The classes ask for a drill of every snapshot.
    DrillingClass,
    /// The StorageClasses pin the folder of their volumes, so a drill would restore over live data.
    PinningClass,
    /// The StorageClasses have the reclaim policy `Retain`.
    RetainingStorageClass,
    /// The snapshot classes have the deletion policy `Retain`.
    RetainingClass,
    /// The classes name a Secret.
    Secrets,
    /// The driver reports a snapshot as ready only in its third answer.
    SlowDriver,
    /// The driver lacks `LIST_SNAPSHOTS`.
    NoListSnapshots,
    /// `--max-create-attempts=1`.
    OneCreateAttempt,
    /// At most one CSI call and two API requests are in flight.
    FewWorkers,
    /// A third claim is in another namespace, under the name of the first.
    TwoNamespaces,
    /// A third claim has another driver, with processes of its own. The two drivers' handles coincide.
    TwoDrivers,
    /// Each of two nodes has its own storage and processes, and a third claim is on the second node.
    PerNode,
    /// Only the answer that makes a snapshot has its id as it is. Later ones spell it in another way, as LINSTOR does.
    RespellingDriver,
    /// The operator runs, and so do Kubernetes' controllers. This goes with one namespace, driver and node.
    Operator,
    /// The driver goes on copying from the snapshot for 20 minutes after a restored PVC is bound, as Longhorn does.
    CopyingDriver,
    /// The StorageClass has `subDir: ${pvc.metadata.name}`, so PVCs of one name share a folder across namespaces.
    FolderPerName,
    /// The snapshot classes keep deleted snapshots for half an hour.
    RecycleBin,
    /// The driver dates each snapshot truly. Otherwise all have one date, which is long past.
    PunctualDriver,
}

/// In place of the number of a process, this picks the operator.
pub const OPERATOR: u8 = u8::MAX;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Move {
    /// Runs up to this many steps without faults. In a step the watches catch up, and then the oldest message is
    /// served. If there is none, one of Kubernetes' controllers acts, or else time passes.
    Run(u8),
    /// Runs until a rollback has reached a stage, if one does.
    RunUntil(Stage),
    /// Runs until nothing more happens. Each unfinished object must then have a reason to wait.
    Settle,
    /// Serves one message out of turn, and lets no watch catch up.
    Serve(u8),
    /// One watch delivers one event.
    Deliver(u8),
    /// Every watch that is not stalled delivers all that it has.
    CatchUp,
    /// Time passes until the next timer, even if messages are in flight.
    Wait,
    /// Time passes until the schedule's next run is due.
    NextRun,
    /// This many hours pass at once.
    Sleep(u8),
    /// Kubernetes' controllers do up to this many things, while our requests wait.
    Reconcile(u8),
    User(Act),

    /// The next API request suffers this fault.
    FailRequest(RequestFault),
    /// The next CSI call suffers this fault.
    FailCall(CallFault),
    /// A request or a call that its sender has given up on takes effect.
    ApplyLate(u8),
    /// A process dies and starts again. Its requests and calls in flight may still take effect.
    Crash(u8),
    /// Like `Crash`, but the process comes back with another name prefix, and with drills turned on or off.
    Reconfigure(u8),
    /// A process dies, and a standby takes over whose list of this kind lacks the latest few changes. Its watch delivers
    /// them after five seconds. A first list from the API server's watch cache can be stale in the same way.
    TakeOver(u8, Kind, u8),
    /// A process dies and starts again, and its lists of snapshots and contents stall for five seconds, after as many
    /// objects as the second number says. The watches beside them start as many changes back as the third says.
    ListSlowly(u8, u8, u8),
    /// A second replica of a process starts, or dies if there is one.
    ToggleReplica(u8),
    /// A watch delivers nothing for five seconds.
    Stall(u8, Kind),
    /// A watch loses what it has not delivered, and lists again.
    Relist(u8, Kind),
    /// The driver is down for two seconds. Calls in flight may still take effect.
    RestartDriver,
    /// The driver is down for longer than `--settle-timeout`.
    StopDriver,
    /// One of the binder's watches delivers nothing for five seconds.
    StallBinder(Kind),
    /// The provisioner does nothing for longer than the schedule's period.
    StallProvisioner,
}

/// A moment in the rollback of the PVC `data`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    /// Its temporary PVC is bound.
    Restored,
    /// The next request scales the workload.
    ScaleDown,
    /// The next request reserves the new PV for the name.
    Reservation,
    /// Every PV is reserved, and the binder has seen that.
    Reserved,
    /// The next request gives an old PV back to its PVC.
    Retreat,
    /// The next request deletes the old PVC.
    Deletion,
    /// That PVC is gone.
    Gap,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RequestFault {
    Request,
    /// The request fails for its sender, and may still take effect.
    LateRequest,
    Reply,
    /// The reply is queued behind the other messages in flight.
    SlowReply,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CallFault {
    /// The driver answers with this code before it has done anything.
    Before(Code),
    /// It answers with this code after it has done the work.
    After(Code),
    /// It does the work, and the connection breaks.
    BrokenConnection,
    /// The call times out, and may still take effect.
    Timeout,
    /// It carries out a create, and answers that call and this many repeats with the code.
    Repeatedly(Code, u8),
    /// Like `Repeatedly`, for every repeat, even after faults have stopped.
    Forever(Code),
    /// It deletes the snapshot that a create names, if that is not ready, and says `INTERNAL`. So does Manila, where the
    /// next repeat makes another with a new id.
    Discard,
}

/// What users and other programs do.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Act {
    /// Creates a VolumeSnapshot. The bits pick its name, its PVC, and whether it names its class.
    TakeSnapshot(u8),
    /// Creates a group of the PVCs in a namespace. The bits pick the namespace, and whether it names its class.
    TakeGroup(u8),
    /// Deletes a snapshot, a member or a group.
    Delete(u8),
    /// Deletes a snapshot that has no finalizer yet. The API server misses the finalizer that it gets next.
    DeleteInARace(u8),
    DeleteGroup,
    DeleteInForeground,
    /// Deletes the group with `--cascade=orphan`.
    DeleteOrphaning,
    DeleteContent(u8),
    FlipPolicy(u8),
    Abandon(u8),
    Retry(u8),
    /// Deletes the class or, if it is gone, makes it again with other parameters.
    ToggleClass(Family),
    TogglePvc(u8),
    /// Deletes a Node or brings it back. All are back once faults have stopped.
    ToggleNode(u8),
    ToggleSecret,
    ToggleStorageClass,
    /// Adds another program's finalizer to a content, or removes it.
    ToggleFinalizer(u8),
    /// Labels and annotates a snapshot, a content or a PVC.
    Label(u8),
    AskForDrill(u8),
    /// A tenant asks for a drill, with annotations that pass off a volume in use as its scratch volume.
    ForgeDrill(u8),

    /// A Pending PVC restores from a snapshot. The provisioner puts its finalizer on the snapshot if that is usable.
    Restore(u8),
    /// Like `Restore`, with a provisioner that sets no finalizer.
    RestoreWithoutFinalizer(u8),
    /// A Pending PVC names a snapshot in another namespace, and Kubernetes hands it to the driver.
    RestoreInOtherNamespace(u8),
    /// A Pending PVC names a snapshot in another namespace, and no provisioner takes it up.
    StuckPvcInOtherNamespace(u8),
    EndRestore,
    /// Velero sets `Retain`, deletes the content and deletes the snapshot, with no pause.
    EndBackup(u8),
    /// Velero imports a snapshot from saved objects, with their stale annotations. The bits pick the name, the order of
    /// creation, the policy and the namespace.
    Import(u8),
    ImportGroup(u8),
    /// Velero makes an unbound content with the policy `Delete`, to delete it.
    Expire,
    /// Velero's data mover makes a second pair for the handle of a ready snapshot.
    MoveData(u8),
    /// A user copies a ready snapshot, to the other namespace if there is one, by importing its handle. The bits pick
    /// the original, the copy's name, its policy and the spelling of the handle.
    Copy(u8),
    /// Velero takes the members out of the ready group, and deletes it with `Retain`.
    Detach,

    /// `kubectl volumesnapshot undelete` starts, and reads the contents. It writes nothing yet.
    BeginUndelete(u8),
    /// Each such command makes up to this many more writes.
    ContinueUndeletes(u8),
    /// Each such command is interrupted.
    InterruptUndeletes,

    // The rest need `Setup::Operator`.
    /// Creates or changes the schedule. The bits pick its mode, its rule of retention, and `afterClaimGone`.
    Schedule(u8),
    /// Gives the schedule checks. They are like a workload, or else read every byte.
    Verify(bool),
    /// Data that a check reads from here on is damaged, or is good again.
    ToggleDamage,
    /// The commands of checks do not end, or end again.
    ToggleHang,
    DeleteJob,
    /// A tenant writes the state of a check on a snapshot.
    ForgeCheck(u8),
    ToggleSuspend,
    AskForRun,
    Hooks(Hooks),
    TogglePin(u8),
    /// Takes `data` or `logs` out of the selectors of the schedule and of groups, or puts it back.
    ToggleSelected(u8),

    /// Rolls a PVC back to a ready snapshot. The oldest comes first.
    RollBack(u8),
    /// Likewise, with a timeout of three seconds.
    RollBackInAHurry(u8),
    RollBackGroup(u8),
    /// Moves the volume of another PVC to `data`.
    RollBackFromPvc(u8),
    /// Undoes a rollback.
    Undo(u8),
    DeleteRollback(u8),
    /// Deletes a rollback and removes its finalizer.
    ForceDeleteRollback(u8),
    /// A tenant overwrites the status of every rollback.
    ForgeStatus(u8),
    /// A tenant puts a rollback's label and annotation on a PVC, or removes them.
    ForgeMetadata(u8),
    /// A tenant of another namespace makes a PVC that names one of the PVs, and a rollback from that PVC.
    ClaimFromOtherNamespace(u8),

    /// Runs `kubectl volumesnapshot restore`. The bits pick the PVC's name, which may be `data`, and the snapshot.
    RestoreWithPlugin(u8),
    /// Likewise, with `--to-namespace`.
    CloneWithPlugin(u8),
    /// That command removes its copies of snapshots, where their PVCs are bound.
    EndClones,

    /// A StatefulSet or a GitOps tool makes `data` or `logs`, empty, if it is missing.
    MakePvc(u8),
    DeletePvc(u8),
    /// Starts or stops the pod that uses `data` or `logs`.
    TogglePod(u8),
    /// Creates a StatefulSet or a Deployment that runs both pods. Rollbacks restart it from then on.
    StartWorkload(u8),
    /// A user or a GitOps tool gives it one, three or no replicas.
    ScaleWorkload(u8),
    /// Gives it `whenScaled: Delete`, or takes that back.
    ToggleWhenScaled,
    /// The quota has no room for another PVC, or has room again.
    ToggleQuota,
    /// Every restore from one of the snapshots fails from here on.
    FailRestores(u8),
    /// An admin gives the PV of `data` the reclaim policy `Retain`, unless a rollback has begun.
    RetainVolume,
}

impl Case {
    pub fn has(&self, wanted: Setup) -> bool {
        self.setup.contains(&wanted)
    }
}

impl std::fmt::Display for Case {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "&{:?}, &{:?}", self.setup, self.moves)
    }
}

/// What follows the creation of a snapshot that is deleted in a race with its first finalizer. The first process gets
/// no news of the deletion for a while, and goes on to make a content.
pub fn raced_deletion(family: Family) -> [Move; 3] {
    [Move::CatchUp, Move::User(Act::DeleteInARace(0)), Move::Stall(0, Kind::Snapshot(family))]
}

/// Every code but `OK`.
pub fn codes() -> impl Iterator<Item = Code> {
    (1..=16).map(Code::from_i32)
}

/// The item at `number`, which wraps around.
pub fn pick<T>(things: impl IntoIterator<Item = T>, number: u8) -> Option<T> {
    let mut things: Vec<T> = things.into_iter().collect();
    let index = usize::from(number).checked_rem(things.len())?;
    Some(things.swap_remove(index))
}
