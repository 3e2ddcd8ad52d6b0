//! Answers that several rules need: the class, the sources, the parameters, and which process an object is for.

pub(crate) mod binding;
pub mod class;
pub(crate) mod ownership;
pub mod parameters;
pub mod sources;
