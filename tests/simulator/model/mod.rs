//! What snapwarden talks to.

pub mod api;
pub mod driver;
pub mod layout;
pub mod object;
pub mod rbac;
