//! Why the process ends, and with which code. The codes are those that external-snapshotter's users know.

use std::fmt::Display;

#[derive(Debug, PartialEq, Eq)]
pub struct Exit {
    pub code: u8,
    pub message: String,
}

impl Exit {
    /// The work cannot start, or cannot go on.
    pub fn failure(message: impl Display) -> Exit {
        Exit::new(1, message)
    }

    /// A flag is unknown or has a bad value.
    pub fn usage(message: impl Display) -> Exit {
        Exit::new(2, message)
    }

    /// The pod lacks something: a gate, a variable, a port or a key pair.
    pub fn setup(message: impl Display) -> Exit {
        Exit::new(255, message)
    }

    fn new(code: u8, message: impl Display) -> Exit {
        // The alternate form makes `anyhow` print the causes too.
        Exit { code, message: format!("{message:#}") }
    }
}
