//! Where the programs that the testbed runs are found.

use std::env;
use std::path::{Path, PathBuf};

/// The top of the checkout.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the testbed is a folder of the checkout")
}

/// Looks in `KUBEBUILDER_ASSETS`, on `PATH` and in `.tools/bin`, in the same order as `scripts/install-tools`.
pub fn find_tool(name: &str) -> Option<PathBuf> {
    let assets = env::var_os("KUBEBUILDER_ASSETS").map(PathBuf::from);
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = assets.into_iter().chain(env::split_paths(&path)).chain([repository().join(".tools/bin")]);
    folders.map(|folder| folder.join(name)).find(|file| file.is_file())
}

/// Like [`find_tool`], for a program that must be there.
#[track_caller]
pub fn tool(name: &str) -> PathBuf {
    find_tool(name).unwrap_or_else(|| panic!("{name} is not installed: run `make test`, or `make tools` first"))
}

/// The folder in which cargo put this build's binaries, such as `target/debug`.
pub fn built() -> PathBuf {
    let mut folder = env::current_exe().expect("the path of this program");
    folder.pop();
    if folder.ends_with("deps") {
        folder.pop();
    }
    folder
}
