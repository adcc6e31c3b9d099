//! The guard between a sender and a real modem: recipient list, budgets, PIN rules and privacy filter.
//!
//! Only `GuardedPort` writes to a `Port`.

mod budget;
mod guarded;
mod pin;
mod power_cycle;
mod privacy;
mod state_directory;

pub use budget::{BudgetUsage, DailyBudget};
pub use guarded::{GuardedPort, SubmissionObserver, is_daily_budget_error};
pub use pin::{PIN_VARIABLE, PinLockout, is_pin};
pub use privacy::PrivacyFilter;
pub use state_directory::StateDirectory;

pub use super::transport::port::Port;
use super::transport::port::PortError;
use crate::base::parse::InputError;
use crate::checker::summary::Exit;
use crate::config::rig::{ModemSection, PortName, Rig};
use crate::config::run_config::RunConfig;
use crate::config::scenario::{BenchSettings, Message};
use crate::host::cancel::CancelToken;
use crate::protocol::pdu::Address;
use pin::Pin;

/// An error of the port, the SIM or the guard's state. It gives exit code 3.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct BenchError(pub String);

impl From<PortError> for BenchError {
    fn from(error: PortError) -> BenchError {
        BenchError(error.to_string())
    }
}

/// Returns the exit code of a command that ended with `error`.
pub fn get_exit_code(error: &anyhow::Error) -> Exit {
    if error.is::<BenchError>() { Exit::BenchError } else { Exit::BadInput }
}

/// One modem of a rig, which is `rig.modem`, with its PIN loaded and its state directory selected.
#[derive(Clone, Debug)]
pub struct Bench {
    pub rig: Rig,
    pub port: PortName,
    pub state_directory: StateDirectory,
    /// Stops any run on this bench after the submission in flight.
    pub cancel_token: CancelToken,
    pin: Option<Pin>,
}

impl Bench {
    /// Returns the bench of `modem`, which is one of the senders of `rig` or its receiver.
    pub fn new(
        rig: &Rig,
        modem: &ModemSection,
        state_directory: &StateDirectory,
        cancel_token: &CancelToken,
    ) -> Result<Bench, InputError> {
        let port = modem.port.clone();
        let port = port.ok_or_else(|| InputError::new(format_args!("{} has no `port`", modem.format_table())))?;
        let is_receiver = rig.receiver.as_ref() == Some(modem);
        let pin = Pin::load(modem, !is_receiver && rig.senders.len() == 1)?;
        let mut rig = rig.clone();
        rig.modem = modem.clone();
        if is_receiver {
            // The guard then denies every submission.
            rig.guard.recipients.clear();
        }
        Ok(Bench { rig, port, state_directory: state_directory.clone(), cancel_token: cancel_token.clone(), pin })
    }

    pub fn get_daily_budget(&self) -> DailyBudget {
        DailyBudget::new(&self.state_directory, &self.rig.guard, &self.rig.modem)
    }

    pub fn get_pin_lockout(&self) -> PinLockout {
        PinLockout::new(&self.state_directory, self.rig.modem.name)
    }

    pub fn open_port(&self) -> Result<Port, BenchError> {
        Ok(Port::open(&self.port, &self.rig.modem)?)
    }

    pub fn get_settings(&self) -> BenchSettings {
        self.rig.get_bench_settings()
    }

    /// Changes `config` so that it describes a run in which this modem sends.
    pub fn configure_run(&self, config: &mut RunConfig) {
        config.bench = Some(self.get_settings());
        if let Some(receiver) = &mut config.receiver {
            receiver.originator = self.rig.modem.number;
        }
    }

    pub fn get_recipients(&self) -> &[Address] {
        &self.rig.guard.recipients
    }

    pub fn is_recipient_allowed(&self, to: &Address) -> bool {
        self.get_recipients().iter().any(|listed| listed.same_number(to))
    }

    /// Checks that the recipient list is not empty and contains the recipient of each of `messages`.
    pub fn check_recipients(&self, messages: &[Message]) -> Result<(), InputError> {
        if self.get_recipients().is_empty() {
            return Err(InputError::new(
                "real messages go only to listed recipients: give --to NUMBER, or `recipients` under [guard] in the rig file",
            ));
        }
        let Some(index) = messages.iter().position(|message| !self.is_recipient_allowed(&message.to)) else {
            return Ok(());
        };
        let recipient = &messages[index].to;
        let hint = if self.get_recipients().iter().any(|listed| listed.resembles(recipient)) {
            " (a number with `+` and one without are different numbers)"
        } else {
            ""
        };
        Err(InputError::new(format_args!(
            "message {} is for {recipient}, who is not a listed recipient{hint}; nothing was sent",
            index + 1
        )))
    }
}
