//! What snapwarden talks to.

pub mod api;
pub mod driver;
pub mod object;
pub mod rbac;
