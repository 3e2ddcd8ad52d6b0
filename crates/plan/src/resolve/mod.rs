//! Answers that several rules need: the class, the sources, the parameters, and which process an object is for.

pub mod binding;
pub mod class;
pub mod ownership;
pub mod parameters;
pub mod sources;
