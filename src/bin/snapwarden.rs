fn main() -> std::process::ExitCode {
    snapwarden::main()
}
