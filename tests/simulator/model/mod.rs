//! Models of the API server and of the CSI drivers.

pub mod api;
pub mod driver;
pub mod layout;
pub mod object;
pub mod rbac;
