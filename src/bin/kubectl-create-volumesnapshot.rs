fn main() -> std::process::ExitCode {
    snapwarden::launch(env!("CARGO_BIN_NAME"))
}
