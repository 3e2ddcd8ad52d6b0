fn main() -> std::process::ExitCode {
    snapwarden_kubectl::main()
}
