fn main() -> std::process::ExitCode {
    snapwarden_server::main()
}
