//! Selects the flags that `-h` shows. `--help`, the man pages and the completions have all of them.

use clap::Command;

/// For each command with many flags, those that most users need.
const SHORT_HELP_FLAGS: [(&str, &[&str]); 6] = [
    ("run", &["profile", "seed", "messages", "scenario", "target", "port", "to", "rig", "require", "log"]),
    ("sweep", &["seeds", "exhaustive", "known", "out", "profile", "seed", "messages", "target", "require", "junit"]),
    ("replay", &["outcomes", "target", "require"]),
    ("shrink", &["out", "target", "require"]),
    ("serve", &["pty", "tcp", "serial", "control", "profile", "seed", "scenario", "log"]),
    ("daemon", &["runs", "every", "log-dir", "listen", "profile", "messages", "port", "to", "rig"]),
];

pub fn shorten_help(root: Command) -> Command {
    root.mut_subcommands(|command| {
        let Some((_, flags)) = SHORT_HELP_FLAGS.iter().find(|(name, _)| *name == command.get_name()) else {
            return command;
        };
        command.mut_args(|argument| {
            let is_hidden = argument.get_long().is_some_and(|name| !flags.contains(&name));
            argument.hide_short_help(is_hidden)
        })
    })
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;
    use crate::cli::args::Cli;

    #[test]
    fn every_listed_flag_exists() {
        let root = Cli::command();
        for (name, flags) in SHORT_HELP_FLAGS {
            let command = root.find_subcommand(name).unwrap();
            for &flag in flags {
                assert!(command.get_arguments().any(|argument| argument.get_long() == Some(flag)), "{name} --{flag}");
            }
        }
    }
}
