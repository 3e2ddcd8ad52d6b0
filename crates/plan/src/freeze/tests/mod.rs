//! The simulator runs whole freezes. These tests cover what its models leave out.

mod pods;
#[cfg(target_os = "linux")]
mod script;
mod thaw;
