//! The built-in sender's settings, and overrides of them.

use serde::{Deserialize, Serialize};

use crate::base::limits;
use crate::base::parse::{InputError, SourceFile};
use crate::base::time::Span;
use crate::protocol::at::Failure;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SenderSettings {
    pub max_attempts: u32,
    pub backoff: Span,
    pub timeout: Span,
    pub retry_on: Vec<Failure>,
    pub delivery_reports: bool,
    pub loopback: bool,
    pub delivery_wait: Span,
    /// The driver uses its real-modem configuration on the simulator too.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub bench_driver: bool,
}

impl Default for SenderSettings {
    fn default() -> SenderSettings {
        SenderSettings {
            max_attempts: 3,
            backoff: Span::ZERO,
            timeout: Span::secs(180),
            retry_on: vec![Failure::Temporary, Failure::Permanent, Failure::Unknown],
            delivery_reports: false,
            loopback: false,
            delivery_wait: Span::secs(60),
            bench_driver: false,
        }
    }
}

impl SenderSettings {
    pub fn validate_settings(&self) -> Result<(), InputError> {
        if !(1..=limits::ATTEMPTS).contains(&self.max_attempts) {
            return Err(InputError::new(format_args!(
                "max-attempts must be from 1 to the limit of {}",
                limits::ATTEMPTS
            )));
        }
        if self.timeout.is_zero() {
            return Err(InputError::new("the timeout must be above zero"));
        }
        Ok(())
    }

    pub fn tracks_delivery(&self) -> bool {
        self.delivery_reports || self.loopback
    }

    pub fn get_promises(&self) -> Promises {
        Promises { max_attempts: Some(self.max_attempts), timeout: self.timeout, fifo: true }
    }
}

/// The behaviour that a sender declares, which the property checker enforces.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Promises {
    /// Its maximum number of attempts per message.
    pub max_attempts: Option<u32>,
    /// How long it waits from Ctrl-Z to the result. Zero, the default, declares nothing: the timeout is then
    /// the longest latency that the profile gives an `ok` result.
    pub timeout: Span,
    /// Whether it attempts messages in queue order, and appends retries to the queue.
    pub fifo: bool,
}

impl Default for Promises {
    fn default() -> Promises {
        Promises { max_attempts: None, timeout: Span::ZERO, fifo: false }
    }
}

/// Overrides of the sender settings, from the command line or the `[sender]` table of a file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SenderOverrides {
    pub max_attempts: Option<u32>,
    pub backoff: Option<Span>,
    pub timeout: Option<Span>,
    pub retry_on: Option<Vec<Failure>>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub delivery_reports: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub loopback: bool,
    pub delivery_wait: Option<Span>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub bench_driver: bool,
}

impl SenderOverrides {
    /// Returns `base` with these overrides applied.
    pub fn apply_to(&self, base: &SenderSettings) -> Result<SenderSettings, InputError> {
        let settings = SenderSettings {
            max_attempts: self.max_attempts.unwrap_or(base.max_attempts),
            backoff: self.backoff.unwrap_or(base.backoff),
            timeout: self.timeout.unwrap_or(base.timeout),
            retry_on: self.retry_on.as_ref().unwrap_or(&base.retry_on).clone(),
            delivery_reports: self.delivery_reports || base.delivery_reports,
            loopback: self.loopback || base.loopback,
            delivery_wait: self.delivery_wait.unwrap_or(base.delivery_wait),
            bench_driver: self.bench_driver || base.bench_driver,
        };
        settings.validate_settings()?;
        Ok(settings)
    }

    /// Validates these overrides as the `[sender]` table of `source`.
    pub fn validate_in_file(&self, source: &SourceFile) -> Result<(), InputError> {
        let applied = self.apply_to(&SenderSettings::default());
        applied.map(drop).map_err(|error| InputError::from_location(&source.name, format_args!("[sender]: {error}")))
    }

    /// Returns the overrides that turn the default settings into `settings`.
    pub fn from_settings(settings: &SenderSettings) -> SenderOverrides {
        fn get_if_changed<T: PartialEq + Clone>(value: &T, default: &T) -> Option<T> {
            (value != default).then(|| value.clone())
        }
        let default = SenderSettings::default();
        SenderOverrides {
            max_attempts: get_if_changed(&settings.max_attempts, &default.max_attempts),
            backoff: get_if_changed(&settings.backoff, &default.backoff),
            timeout: get_if_changed(&settings.timeout, &default.timeout),
            retry_on: get_if_changed(&settings.retry_on, &default.retry_on),
            delivery_reports: settings.delivery_reports,
            loopback: settings.loopback,
            delivery_wait: get_if_changed(&settings.delivery_wait, &default.delivery_wait),
            bench_driver: settings.bench_driver,
        }
    }
}
