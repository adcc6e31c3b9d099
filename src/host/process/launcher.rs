//! Locates a target's executables, and builds their command lines.

use std::collections::HashMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::directory::CONTROL_SOCKET_NAME;
use crate::base::parse::InputError;
use crate::config::target_file::{CommandTemplate, Target, TemplateValues};
use crate::host::guard::PIN_VARIABLE;

/// The directories of daemons, which an ordinary user's `$PATH` omits.
const DAEMON_DIRECTORIES: &str = "/usr/local/sbin:/usr/sbin:/sbin";
pub(super) const DIRECTORY_VARIABLE: &str = "GSMRIG_DIR";

/// A target whose executables are all installed, and the speed to run it at.
#[derive(Clone, Debug)]
pub struct Launcher {
    pub target: Target,
    /// The rate of the simulator's clock, relative to the program's real one.
    pub speed: u32,
    executable_paths: HashMap<String, PathBuf>,
    /// Preloaded directly, since the `faketime` command would hide the program's exit status.
    faketime_library: Option<String>,
}

impl Launcher {
    /// Fails with the name of a missing executable, and the package that has it.
    pub fn new(target: Target, speed: u32) -> Result<Launcher, InputError> {
        let values = TemplateValues { base_directory: target.base_directory.clone(), ..TemplateValues::default() };
        let mut executable_paths = HashMap::new();
        for name in target.iter_commands().map(|command| command.program.render(&values)) {
            let path =
                find_executable(&name, &target.base_directory).ok_or_else(|| make_missing_error(&name, &target))?;
            executable_paths.insert(name, path);
        }
        let faketime_library = (speed > 1 && target.allows_faketime()).then(find_faketime_library).transpose()?;
        Ok(Launcher { target, speed, executable_paths, faketime_library })
    }

    /// Returns the rate of the program's own clock, relative to the wall clock.
    pub fn get_program_speed(&self) -> u32 {
        if self.faketime_library.is_some() { self.speed } else { 1 }
    }

    pub(super) fn build_command(&self, template: &CommandTemplate, values: &TemplateValues) -> Command {
        let name = template.program.render(values);
        let mut command = Command::new(self.executable_paths.get(&name).map_or(Path::new(&name), PathBuf::as_path));
        command.args(template.arguments.iter().map(|argument| argument.render(values)));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        if !self.target.keeps_working_directory {
            command.current_dir(&values.scenario_directory);
        }
        command.env_remove(PIN_VARIABLE).env("TMPDIR", &values.scenario_directory);
        command.env("GSMRIG_PORT", &values.port).env("GSMRIG_SPEED", self.speed.to_string());
        command.env("GSMRIG_CONTROL", Path::new(&values.scenario_directory).join(CONTROL_SOCKET_NAME));
        command.envs(self.target.environment.iter().map(|(name, value)| (name, value.render(values))));
        command.env(DIRECTORY_VARIABLE, &values.scenario_directory);
        if let Some(library) = self.faketime_library.as_ref().filter(|_| template.allows_faketime) {
            command.env("LD_PRELOAD", library).env("FAKETIME", format!("+0 x{}", self.speed)).env("GSMRIG_SPEED", "1");
        }
        command
    }
}

fn find_executable(name: &str, base_directory: &str) -> Option<PathBuf> {
    let mut search_path = env::var_os("PATH").unwrap_or_else(|| OsString::from("/usr/bin:/bin"));
    search_path.extend([":", DAEMON_DIRECTORIES].map(OsStr::new));
    which::which_in(name, Some(search_path), base_directory).ok()
}

fn make_missing_error(name: &str, target: &Target) -> InputError {
    if name.contains('/') && Path::new(&target.base_directory).join(name).is_file() {
        return InputError::new(format_args!("the program `{name}` is not executable"));
    }
    let hint = match target.packages.as_slice() {
        [] if name.contains(' ') => ": give the program and each argument as a word of its own".to_owned(),
        [] => String::new(),
        packages => format!(": on Debian or Ubuntu, run `apt-get install {}`", packages.join(" ")),
    };
    InputError::new(format_args!("the program `{name}` was not found{hint}"))
}

fn find_faketime_library() -> Result<String, InputError> {
    let output = find_executable("faketime", "/").and_then(|faketime| {
        let arguments = ["-m", "-f", "+0", "/bin/sh", "-c", "echo \"$LD_PRELOAD\""];
        Command::new(faketime).args(arguments).process_group(0).output().ok()
    });
    let library = output.map(|output| String::from_utf8_lossy(&output.stdout).trim().to_owned());
    library.filter(|library| !library.is_empty()).ok_or_else(|| {
        InputError::new(
            "--speed needs the program `faketime` for this target: on Debian or Ubuntu, run `apt-get install faketime`",
        )
    })
}
