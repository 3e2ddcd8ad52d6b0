//! The whole of each plugin other than `kubectl-volumesnapshot`. kubectl finds a plugin by its file name, so every
//! name needs a program, and this keeps all but one of them small.

use std::env;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

const PLUGIN: &str = "kubectl-volumesnapshot";

/// Replaces this process with the real plugin, which acts as the program `name`.
pub fn launch(name: &str) -> ExitCode {
    // The plugin of the same release lies beside this file. If this file was copied away alone, PATH may have one.
    let beside: Option<PathBuf> =
        env::current_exe().and_then(|path| path.canonicalize()).map(|path| path.with_file_name(PLUGIN)).ok();
    let plugin: PathBuf = beside.filter(|path| path.exists()).unwrap_or_else(|| PLUGIN.into());
    let error: io::Error = Command::new(plugin).arg0(name).args(env::args_os().skip(1)).exec();
    let _ = writeln!(io::stderr(), "error: {name} needs {PLUGIN} in the same folder or on PATH: {error}");
    ExitCode::FAILURE
}
