fn main() -> std::process::ExitCode {
    snapwarden::kubectl::volumesnapshot()
}
