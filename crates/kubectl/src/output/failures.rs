//! Lets a command that acts on several objects go on after one of them fails, as kubectl does.

use anyhow::{Error, Result};

use crate::output::terminal;

#[derive(Default)]
pub struct Failures(Vec<Error>);

impl Failures {
    pub fn add(&mut self, error: Error) {
        self.0.push(error);
    }

    /// Keeps the error, if there is one, for the end of the command.
    pub fn check<T>(&mut self, outcome: Result<T, impl Into<Error>>) -> Option<T> {
        outcome.map_err(|error| self.add(error.into())).ok()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Prints every error but the last, which it returns for the caller to print.
    pub fn into_result(mut self) -> Result<()> {
        let last = self.0.pop();
        self.0.iter().for_each(|error| terminal::error(format_args!("{error:#}")));
        last.map_or(Ok(()), Err)
    }
}
