fn main() -> std::process::ExitCode {
    mci::main()
}
