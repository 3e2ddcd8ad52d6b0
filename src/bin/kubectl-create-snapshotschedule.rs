fn main() -> std::process::ExitCode {
    snapwarden::kubectl::create_snapshotschedule()
}
