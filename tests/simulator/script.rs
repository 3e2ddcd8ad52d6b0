//! A run as data. Every move makes sense in every state, if only as doing nothing, so any part of a script is a script.
//!
//! A `u8` that picks one of several things counts round, and a case prints as the Rust that builds it.

use snapwarden::api::{Family, Kind};
use tonic::Code;

#[derive(Clone, Debug, PartialEq)]
pub struct Case {
    pub setup: Vec<Setup>,
    pub moves: Vec<Move>,
}

/// A way in which the cluster differs from the plainest one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setup {
    /// A controller and a sidecar, in place of `standalone`.
    Split,
    /// The cluster has the group kinds.
    Groups,
    /// Drills are on offer.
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
    /// A snapshot is ready only when it is asked after for the third time.
    SlowDriver,
    /// The driver lacks `LIST_SNAPSHOTS`.
    NoListSnapshots,
    /// `--max-create-attempts=1`.
    OneCreateAttempt,
    /// One call and two requests at a time.
    FewWorkers,
    /// A third claim is in another namespace, under the name of the first.
    TwoNamespaces,
    /// A third claim has another driver, with processes of its own. The two drivers' handles coincide.
    TwoDrivers,
    /// Each of two nodes has its own storage and processes, and a third claim is on the second node.
    PerNode,
    /// Only the answer that makes a snapshot has its id as it is. Later ones spell it in another way, as LINSTOR does.
    RespellingDriver,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Move {
    /// Up to this many steps in good order: the watches catch up, and then the oldest thing in flight is served or, if
    /// there is none, time passes.
    Run(u8),
    /// Steps until nothing more happens. Whatever is unfinished must then have a reason.
    Settle,
    /// Serves one thing in flight out of turn, with no watch catching up.
    Serve(u8),
    /// One watch delivers one event.
    Deliver(u8),
    /// Every watch that is not stalled delivers all that it has.
    CatchUp,
    /// Time passes up to the next alarm, whatever is in flight.
    Wait,
    User(Act),

    /// The next request meets this.
    FailRequest(RequestFault),
    /// The next call meets this.
    FailCall(CallFault),
    /// A request or a call that its sender has given up on takes effect.
    ApplyLate(u8),
    /// A process dies and starts again. What it had in flight may yet land.
    Crash(u8),
    /// Likewise, and it comes back with another name prefix and with drills switched over.
    Reconfigure(u8),
    /// A second replica of a process starts, or dies if there is one.
    ToggleReplica(u8),
    /// A watch delivers nothing for five seconds.
    Stall(u8, Kind),
    /// A watch loses what it has not delivered, and lists again.
    Relist(u8, Kind),
    /// The driver is away for two seconds. Calls in flight may yet land.
    RestartDriver,
    /// Likewise, for longer than `--settle-timeout`.
    StopDriver,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RequestFault {
    Request,
    /// The request fails for its sender, and may yet land.
    LateRequest,
    Reply,
    /// The reply arrives after whatever else has happened by its turn.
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
    /// We give up on the call, which may yet land.
    Timeout,
    /// It carries out a create, and answers that call and this many repeats with the code.
    Repeatedly(Code, u8),
    /// Likewise for every repeat, even once faults have stopped.
    Forever(Code),
    /// It deletes the snapshot that a create names, if that is not ready, and says `INTERNAL`. So does Manila, where the
    /// next repeat makes another with a new id.
    Discard,
}

/// What users and other programs do.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Act {
    /// Asks for a snapshot. The bits pick its name, its claim, and whether it names its class.
    TakeSnapshot(u8),
    /// Asks for a group of the claims in a namespace. The bits pick its namespace, and whether it names its class.
    TakeGroup(u8),
    /// Deletes a snapshot, a member or a group.
    Delete(u8),
    /// Deletes one that has no finalizer yet, in such a way that the API server misses the one that it gets next.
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
    ToggleClaim(u8),
    /// Deletes a Node or brings it back. All are back once faults have stopped.
    ToggleNode(u8),
    ToggleSecret,
    ToggleStorageClass,
    /// Someone's own finalizer on a content.
    ToggleFinalizer(u8),
    /// Labels and annotates a snapshot, a content or a claim.
    Label(u8),
    AskForDrill(u8),
    /// A tenant asks for a drill, with annotations that pass off a volume in use as its scratch volume.
    ForgeDrill(u8),

    /// A Pending claim restores from a snapshot, and the provisioner holds the snapshot if it is usable.
    Restore(u8),
    /// The same with a provisioner that holds nothing.
    RestoreWithoutFinalizer(u8),
    /// A Pending claim names a snapshot in another namespace, and Kubernetes hands it to the driver.
    RestoreInOtherNamespace(u8),
    /// The same with a claim that no provisioner takes up.
    StuckPvcInOtherNamespace(u8),
    EndRestore,
    /// Velero sets `Retain`, deletes the content and deletes the snapshot, with no pause.
    EndBackup(u8),
    /// Velero makes an import from saved objects, stale annotations and all. The bits pick name, order, policy
    /// and place.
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

/// The thing that `number` picks.
pub fn pick<T>(things: impl IntoIterator<Item = T>, number: u8) -> Option<T> {
    let mut things: Vec<T> = things.into_iter().collect();
    let index = usize::from(number).checked_rem(things.len())?;
    Some(things.swap_remove(index))
}
