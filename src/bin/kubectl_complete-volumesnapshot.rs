fn main() -> std::process::ExitCode {
    snapwarden::kubectl::complete_volumesnapshot()
}
