//! Determines, without sending, whether a modem can send, and if not, the cause.

use std::fmt;

use super::ModemUnderTest;
use super::cases::open_and_cancel_prompt;
use super::response::Response;
use crate::base::text::escape_control_chars;
use crate::base::time::Span;
use crate::checker::summary::format_row;
use crate::event::Health;

/// One failure of `AT+CMGS` may be transient.
const MAX_PROMPT_FAILURES: u32 = 2;
/// For a modem that returns an error while its SMS stack starts.
const MAX_PROMPT_TRIES: u32 = 15;
const PROMPT_RETRY_INTERVAL: Span = Span::secs(1);

#[derive(Clone, Debug, PartialEq)]
pub enum SendCapability {
    Yes,
    /// A precondition of sending could not be read.
    Unknown(String),
    No(String),
}

#[derive(Clone, Debug)]
pub struct Readiness {
    pub capability: SendCapability,
    /// `None` if set-up did not finish.
    pub health: Option<Health>,
    /// If false, every test is skipped for the reason in `capability`.
    pub is_testable: bool,
}

impl Readiness {
    /// Sets the modem up as a run does.
    pub fn assess_readiness(modem: &mut ModemUnderTest<'_>) -> Readiness {
        let health = modem.set_up();
        let health = modem.check_available().is_ok().then_some(health);
        let capability = health.as_ref().map(|health| assess_capability(modem, health));
        modem.clean_up();
        let is_testable = modem.check_available().is_ok();
        let capability = match (modem.get_bench_error(), capability) {
            (Some(reason), _) => SendCapability::No(reason),
            (None, Some(capability)) if is_testable => capability,
            _ => SendCapability::Unknown("set-up was interrupted".to_owned()),
        };
        Readiness { capability, health, is_testable }
    }
}

fn assess_capability(modem: &mut ModemUnderTest<'_>, health: &Health) -> SendCapability {
    let has_smsc = health.smsc.or(modem.settings.smsc).is_some();
    let send_error = find_registration_error(health).map(str::to_owned).or_else(|| {
        let is_smsc_empty = !has_smsc && modem.run_command("AT+CSCA?").find_value("+CSCA", r#"("")?(,\d*)?"#).is_some();
        match is_smsc_empty {
            true => Some("the SIM holds no service centre: set `smsc` under [modem] in the rig file".to_owned()),
            false => find_submit_command_error(modem),
        }
    });
    match send_error {
        Some(reason) => SendCapability::No(reason),
        None if !health.is_registered() => {
            SendCapability::Unknown("the modem does not report whether it is registered".to_owned())
        }
        None if !has_smsc => SendCapability::Unknown(
            "the modem reports no service centre; if sending fails, set `smsc` under [modem] in the rig file"
                .to_owned(),
        ),
        None => SendCapability::Yes,
    }
}

fn find_registration_error(health: &Health) -> Option<&'static str> {
    Some(match health.registration.filter(|_| !health.is_registered())? {
        3 => "the network denies registration: check the subscription, and that the SIM may use this network",
        8 | 11 => "the network allows emergency calls only: check the subscription",
        _ if health.signal_dbm.is_none() => "the modem is not registered and has no signal: check the antenna",
        _ => "the modem is not registered: check the subscription, and that the network serves its bands",
    })
}

/// Writes `AT+CMGS` and cancels it with ESC, which is not billed.
fn find_submit_command_error(modem: &mut ModemUnderTest<'_>) -> Option<String> {
    let mut failure_count = 0;
    let mut try_count = 0;
    while !modem.omits_prompt() && modem.check_available().is_ok() {
        let (prompt, escape) = open_and_cancel_prompt(modem, "");
        // A result to ESC shows that the modem was waiting for a PDU, even without a prompt.
        if prompt.contains(">") || !prompt.has_result() && escape.has_result() {
            break;
        }
        try_count += 1;
        failure_count += u32::from(!prompt.get_error().is_some_and(|cause| cause.is_busy()));
        if failure_count == MAX_PROMPT_FAILURES || try_count == MAX_PROMPT_TRIES {
            let reason = format!("the modem does not accept a message: {}", prompt.describe_response());
            if prompt.is_ok() {
                // Such a port returns `OK` to anything, and each failed test would repeat set-up.
                modem.abort(format!("{reason}; check that this is its AT port, and that its firmware supports SMS"));
            }
            return Some(reason);
        }
        modem.read_until(&mut Response::default(), PROMPT_RETRY_INTERVAL, |_| false);
        modem.clean_up();
    }
    None
}

impl fmt::Display for Readiness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let answer = match &self.capability {
            SendCapability::Yes => "yes".to_owned(),
            SendCapability::Unknown(reason) => format!("perhaps: {reason}"),
            SendCapability::No(reason) => format!("no: {reason}"),
        };
        write!(f, "{}", format_row("can send", escape_control_chars(&answer)))?;
        if let Some(health) = &self.health {
            let model = health.model.as_deref().unwrap_or("unknown");
            writeln!(f, "\n{}", format_row("modem", escape_control_chars(model)))?;
            writeln!(f, "{}", format_row("state", escape_control_chars(&health.describe_preconditions())))?;
        }
        Ok(())
    }
}
