fn main() -> std::process::ExitCode {
    gsmrig::cli::main()
}
