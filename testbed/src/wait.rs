//! Waiting for conditions, and for futures from blocking code.

use std::panic::resume_unwind;
use std::sync::{LazyLock, mpsc};
use std::thread::sleep;
use std::time::{Duration, Instant};

use tokio::runtime::Runtime;

/// How long a wait may take. Only a failing test spends it, so it allows for a very busy machine.
pub const PATIENCE: Duration = Duration::from_secs(60);

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

/// What a condition returns: a `bool`, or an `Option` whose value the wait passes on.
pub trait Outcome {
    type Value;
    fn reached(self) -> Option<Self::Value>;
}

impl Outcome for bool {
    type Value = ();
    fn reached(self) -> Option<()> {
        self.then_some(())
    }
}

impl<T> Outcome for Option<T> {
    type Value = T;
    fn reached(self) -> Option<T> {
        self
    }
}

/// Polls until the condition is `true` or `Some`, and panics after [`PATIENCE`].
#[track_caller]
pub fn until<O: Outcome>(what: &str, condition: impl FnMut() -> O) -> O::Value {
    until_within(PATIENCE, what, condition)
}

/// [`until`] with a deadline of its own.
#[track_caller]
pub fn until_within<O: Outcome>(limit: Duration, what: &str, condition: impl FnMut() -> O) -> O::Value {
    let Some(value) = poll(limit, condition) else { panic!("not within {limit:?}: {what}") };
    value
}

/// Checks that the condition holds for a whole second. That shows nothing unless whatever could break it is known to have
/// looked, which [`World::stays`](crate::World::stays) sees to.
#[track_caller]
pub fn stays(what: &str, mut condition: impl FnMut() -> bool) {
    assert!(poll(Duration::from_secs(1), || !condition()).is_none(), "did not hold: {what}");
}

pub(crate) fn poll<O: Outcome>(limit: Duration, mut condition: impl FnMut() -> O) -> Option<O::Value> {
    let deadline = Instant::now() + limit;
    let mut pause = FIRST_PAUSE;
    loop {
        let value = condition().reached();
        if value.is_some() || Instant::now() >= deadline {
            return value;
        }
        sleep(pause);
        pause = LONGEST_PAUSE.min(pause.mul_f32(1.3));
    }
}

/// Outlives every test, because tests share connections to one control plane.
pub(crate) static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().expect("a runtime"));

/// Unlike `Runtime::block_on`, this may be called from within another runtime.
pub(crate) fn block_on<T: Send + 'static>(future: impl Future<Output = T> + Send + 'static) -> T {
    let (sender, receiver) = mpsc::channel();
    let task = RUNTIME.spawn(future);
    RUNTIME.spawn(async move { sender.send(task.await).ok() });
    receiver.recv().expect("the runtime never stops").unwrap_or_else(|error| resume_unwind(error.into_panic()))
}
