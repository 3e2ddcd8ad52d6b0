//! Says what PVC a snapshot becomes, and whether that is safe.

mod group;

pub use group::Members;
