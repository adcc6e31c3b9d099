//! Computes `GSMRIG_BUILD_ID`, a hash of the source code. Logs store it, so that `replay` can tell changed code from
//! nondeterminism whether or not the version number was raised.
//!
//! Where the target supports virtual time, also compiles its in-process runtime and sets `cfg(virtual_time)`.

use std::hash::{DefaultHasher, Hasher};
use std::path::Path;
use std::process::Command;
use std::{env, fs, io};

const SOURCE_PATHS: [&str; 2] = ["Cargo.toml", "src"];
const RUNTIME_DIRECTORY: &str = "src/host/virtual_time/runtime";

fn main() -> io::Result<()> {
    let mut hasher = DefaultHasher::new();
    for path in SOURCE_PATHS {
        println!("cargo::rerun-if-changed={path}");
        hash_sources(Path::new(path), &mut hasher)?;
    }
    println!("cargo::rustc-env=GSMRIG_BUILD_ID={:016x}", hasher.finish());

    println!("cargo::rustc-check-cfg=cfg(virtual_time)");
    let platform = ["OS", "ARCH", "POINTER_WIDTH"].map(|name| get_variable(&format!("CARGO_CFG_TARGET_{name}")));
    if env::var_os("CARGO_FEATURE_VIRTUAL_TIME").is_some() && platform == ["linux", "x86_64", "64"] {
        compile_runtime()?;
        println!("cargo::rustc-cfg=virtual_time");
    }
    Ok(())
}

fn get_variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}

/// The user's `RUSTFLAGS` are not passed on, since the runtime's entry code saves only the registers of baseline x86-64.
fn compile_runtime() -> io::Result<()> {
    let mut command = Command::new(get_variable("RUSTC"));
    command.arg(format!("{RUNTIME_DIRECTORY}/main.rs"));
    command.args(["--edition=2024", "--crate-name=gsmrig_runtime", "--target", &get_variable("TARGET")]);
    command.args(["-Copt-level=2", "-Cpanic=abort", "-Ccodegen-units=1", "-Crelocation-model=static"]);
    command.arg(format!("-Clink-args=-nostartfiles -static -Wl,--oformat=binary,-T,{RUNTIME_DIRECTORY}/link.ld"));
    if get_variable("CARGO_CFG_TARGET_ENV") == "musl" {
        command.arg("-Clink-self-contained=no");
    }
    if let Ok(linker) = env::var("RUSTC_LINKER") {
        command.arg(format!("-Clinker={linker}"));
    }
    command.arg("-o").arg(Path::new(&get_variable("OUT_DIR")).join("runtime.bin"));
    if !command.status()?.success() {
        return Err(io::Error::other(
            "cannot compile the virtual-time runtime; --no-default-features builds without it",
        ));
    }
    Ok(())
}

/// Adds the file at `path` to `hasher`, or every Rust file below it if it is a directory.
fn hash_sources(path: &Path, hasher: &mut DefaultHasher) -> io::Result<()> {
    if path.is_dir() {
        let mut children = fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
        children.sort();
        children.iter().try_for_each(|child| hash_sources(child, hasher))?;
    } else if path.is_file() && path.extension().is_some_and(|extension| extension == "rs" || extension == "toml") {
        hasher.write(&fs::read(path)?);
    }
    Ok(())
}
