//! The flags that select the profile and the workload, which several commands share.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::format::push_flag;
use crate::base::parse::InputError;
use crate::base::rng::Seed;
use crate::config::profile::{Outcome, Profile, RouteMode};
use crate::config::rules::Rules;
use crate::config::run_config::RunConfig;
use crate::config::scenario::{
    Case, InboundWorkload, Lengths, MessageSource, NumberFormat, SenderOverrides, SenderSettings, TextAlphabet,
    Workload, get_own_number,
};
use crate::protocol::pdu::Address;
use crate::run::external::ExternalProgram;

const DEFAULT_REAL_MESSAGE_COUNT: u32 = 3;

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Profile and messages")]
pub struct RunFlags {
    /// A built-in profile or a file [default: flaky, or bench with a port]
    #[arg(long, value_name = "NAME_OR_FILE")]
    pub profile: Option<String>,
    /// A 64-bit number, or any text such as a commit hash [default: $SEED, or random]
    #[arg(long, allow_hyphen_values = true)]
    pub seed: Option<Seed>,
    /// The number of random messages [default: 50, or 3 when all are real]
    #[arg(long, value_name = "N", conflicts_with = "scenario")]
    pub messages: Option<u32>,
    /// Their character set: ascii, gsm7, ucs2 or mixed [default: mixed]
    #[arg(long, conflicts_with = "scenario")]
    pub alphabet: Option<TextAlphabet>,
    /// Their length in characters, N or A..B [default: biased to encoding boundaries]
    #[arg(long, conflicts_with = "scenario")]
    pub length: Option<Lengths>,
    /// Their recipients: international, or mixed to add national numbers and short codes [default: international]
    #[arg(long, value_name = "FORMAT", conflicts_with = "scenario")]
    pub number_format: Option<NumberFormat>,
    /// The number of random inbound messages [default: the target's incoming_count, or 0]
    #[arg(long, value_name = "N", conflicts_with = "scenario")]
    pub incoming: Option<u32>,
    /// Explicit messages: a TOML case, or a CSV file with the columns `to` and `text`
    #[arg(long, value_name = "FILE")]
    pub scenario: Option<PathBuf>,
    /// Treat every route as `sim`, and open no port
    #[arg(long)]
    pub sim_only: bool,
}

/// The flags combined with the scenario file and the defaults.
pub struct ResolvedRunArgs {
    pub run_config: RunConfig,
    pub seed: Seed,
    pub is_seed_explicit: bool,
    pub message_source: MessageSource,
    /// The external sender that the scenario file names.
    pub found_with: Option<String>,
}

impl RunFlags {
    /// `sender_overrides` are those of the rig file and of the command line, and the scenario's apply between the two.
    /// `rules` take precedence over the scenario's.
    pub fn resolve_args(
        &self,
        default_profile: &str,
        sender_overrides: [&SenderOverrides; 2],
        rules: &Rules,
    ) -> Result<ResolvedRunArgs> {
        self.resolve_args_in(Path::new(""), default_profile, sender_overrides, rules)
    }

    /// Like `resolve_args`, with a profile path relative to `directory`.
    pub fn resolve_args_in(
        &self,
        directory: &Path,
        default_profile: &str,
        sender_overrides: [&SenderOverrides; 2],
        rules: &Rules,
    ) -> Result<ResolvedRunArgs> {
        rules.validate_rules()?;
        let case = self.scenario.as_ref().map(Case::load).transpose()?;
        let Case { found_with, seed, profile, sender, rules: scenario_rules, scenario, .. } = case.unwrap_or_default();
        let mut profile = match (&self.profile, profile) {
            (None, Some(scenario_profile)) => scenario_profile,
            (name, _) => Profile::load_from(name.as_deref().unwrap_or(default_profile), directory)?,
        };
        let messages = self.messages.or(profile.route.mode.is_all_real().then_some(DEFAULT_REAL_MESSAGE_COUNT));
        if self.sim_only {
            profile = profile.into_simulated();
        }
        let apply_overrides = |settings, flags: &SenderOverrides| flags.apply_to(&settings);
        let sender = [sender_overrides[0], &sender, sender_overrides[1]]
            .into_iter()
            .try_fold(SenderSettings::default(), apply_overrides)?;
        let read_environment_seed = || std::env::var_os("SEED").and_then(|seed| seed.to_string_lossy().parse().ok());
        let seed = self.seed.or(seed).or_else(read_environment_seed);
        let message_source = match self.scenario {
            Some(_) => MessageSource::Fixed(scenario),
            None => MessageSource::Random(self.build_workload(messages, sender.loopback.then(get_own_number))?),
        };
        if let MessageSource::Fixed(scenario) = &message_source
            && sender.loopback
            && scenario.messages.windows(2).any(|pair| !pair[0].to.same_number(&pair[1].to))
        {
            bail!(
                "--loopback needs every message to be for the SIM's own number, and this scenario has several recipients"
            );
        }
        let has_listed_recipients = sender.loopback || profile.route.mode != RouteMode::Sim;
        if self.number_format == Some(NumberFormat::Mixed) && has_listed_recipients {
            bail!(
                "--number-format mixed generates recipients, so it cannot be combined with --loopback or a real modem"
            );
        }
        let run_config = RunConfig {
            profile,
            sender,
            external_sender: None,
            bench: None,
            receiver: None,
            timing: None,
            rules: rules.extend_scenario_rules(&scenario_rules),
        };
        let resolved = ResolvedRunArgs {
            run_config,
            seed: seed.unwrap_or_else(Seed::random),
            is_seed_explicit: seed.is_some(),
            message_source,
            found_with,
        };
        if resolved.run_config.profile.route.mode != RouteMode::Sim && resolved.has_crashes() {
            bail!("a `crash` outcome cannot be combined with a real modem: add --sim-only to simulate it all");
        }
        Ok(resolved)
    }

    fn build_workload(&self, message_count: Option<u32>, recipient: Option<Address>) -> Result<Workload, InputError> {
        let default = Workload::default();
        let workload = Workload {
            messages: message_count.unwrap_or(default.messages),
            alphabet: self.alphabet.unwrap_or(default.alphabet),
            length: self.length,
            number_format: self.number_format.unwrap_or(default.number_format),
            inbound: InboundWorkload { count: self.incoming.unwrap_or(0), templates: Vec::new() },
            recipients: recipient.into_iter().collect(),
            ..default
        };
        workload.validate_limits()?;
        Ok(workload)
    }

    /// Returns these flags as command-line arguments, without the seed.
    pub fn to_args(&self) -> Vec<String> {
        let mut args = Vec::new();
        push_flag(&mut args, "--profile", self.profile.as_ref());
        push_flag(&mut args, "--messages", self.messages);
        push_flag(&mut args, "--alphabet", self.alphabet);
        push_flag(&mut args, "--length", self.length);
        push_flag(&mut args, "--number-format", self.number_format);
        push_flag(&mut args, "--incoming", self.incoming);
        push_flag(&mut args, "--scenario", self.scenario.as_deref().map(Path::display));
        args.extend(self.sim_only.then(|| "--sim-only".to_owned()));
        args
    }
}

/// Returns the note for a case that runs without the sender that failed it, where a pass does not indicate a fix.
pub fn describe_missing_sender(case: &str, found_with: &str) -> String {
    format!("{case} was found with `{found_with}`, but the built-in sender runs it here: a case starts no program")
}

impl ResolvedRunArgs {
    /// Configures the run for `program` instead of the built-in sender.
    pub fn set_program(&mut self, program: &ExternalProgram, flags: &RunFlags) -> Result<()> {
        program.configure_run(&mut self.run_config);
        if let MessageSource::Random(workload) = &mut self.message_source {
            let target = &program.launcher.target;
            // A reply on a real route would be billed.
            let default_count =
                if self.run_config.profile.route.mode == RouteMode::Sim { target.inbound_count } else { 0 };
            let count = flags.incoming.unwrap_or(default_count);
            workload.inbound = InboundWorkload { count, templates: target.inbound_templates.clone() };
        }
        if let (MessageSource::Fixed(scenario), Some(path)) = (&self.message_source, &flags.scenario) {
            program.check_texts(scenario, &path.display().to_string())?;
        }
        Ok(())
    }

    /// Whether the profile or the scenario has a `crash` outcome.
    pub fn has_crashes(&self) -> bool {
        self.run_config.profile.has_crashes()
            || matches!(&self.message_source, MessageSource::Fixed(scenario) if scenario.list_faults().any(Outcome::is_crash))
    }

    /// Fails if the profile routes to a real modem. `hint` is inserted before the suggestion of `--sim-only`.
    pub fn reject_real_routes(&self, hint: &str) -> Result<()> {
        match self.run_config.profile.route.mode {
            RouteMode::Sim => Ok(()),
            _ => bail!(
                "the profile `{}` needs a real modem: {hint}add --sim-only to simulate it all",
                self.run_config.profile.name
            ),
        }
    }
}
