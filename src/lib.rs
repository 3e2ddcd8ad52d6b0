//! snapwarden
