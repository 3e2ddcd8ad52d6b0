//! Every decision, as pure functions from what is known to the next step.

mod settings;

pub use settings::{Drills, Placement, Role, Settings};
