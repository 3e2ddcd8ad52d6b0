//! Go's flag syntax on top of clap, so that the arguments in existing manifests keep their meaning.

use clap::{Arg, ArgAction, Command};

use crate::config::values;

/// Lets a switch take a value, but only after `=`.
pub fn with_go_switches(command: Command) -> Command {
    command.mut_args(|flag| match flag.get_action() {
        ArgAction::SetTrue => {
            let default = flag.get_default_values().first().cloned().unwrap_or("false".into());
            flag.action(ArgAction::Set)
                .num_args(0..=1)
                .require_equals(true)
                .default_value(default)
                .hide_default_value(true)
                .default_missing_value("true")
                .value_name("BOOL")
                .value_parser(values::boolean)
        }
        _ => flag,
    })
}

/// Spells each flag as `--name` or `--name=value`. Also returns what follows the flags, which Go leaves unread.
pub fn respell<'a>(command: &Command, mut arguments: &'a [String]) -> (Vec<String>, &'a [String]) {
    let takes_next = |name: &str| {
        command.get_arguments().find(|flag| flag.get_long() == Some(name)).is_some_and(|flag| !is_switch(flag))
    };
    let mut flags = Vec::new();
    while let Some((argument, rest)) = arguments.split_first() {
        let flag = match argument.strip_prefix("--").or(argument.strip_prefix('-')) {
            Some("") if argument == "--" => return (flags, rest),
            Some("") | None => break,
            Some("h") => "help",
            Some("V") => "version",
            Some(flag) => flag,
        };
        arguments = rest;
        flags.push(match rest.split_first() {
            Some((value, rest)) if takes_next(flag) => {
                arguments = rest;
                format!("--{flag}={value}")
            }
            _ => format!("--{flag}"),
        });
    }
    (flags, arguments)
}

fn is_switch(flag: &Arg) -> bool {
    flag.is_require_equals_set()
}
