//! The possible outcomes of one submission, and what each does to the simulator.

use std::fmt;
use std::str::FromStr;

use strum::{IntoDiscriminant, IntoEnumIterator};

use crate::base::parse::{ParseError, named_enum, parse_name, serde_as_text};
use crate::base::time::Span;
use crate::protocol::at::{Cause, Failure};

/// What the simulator does with one submission. Its text form is that of a profile, such as `cms:42`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::EnumDiscriminants, strum::EnumIter)]
#[strum_discriminants(name(OutcomeKind), derive(strum::Display, strum::IntoStaticStr, strum::VariantArray))]
#[strum_discriminants(strum(serialize_all = "kebab-case"))]
#[non_exhaustive]
pub enum Outcome {
    /// Accepted, with the standard response.
    Ok,
    /// Accepted, with URCs before the response.
    Urc,
    /// Refused with `+CMS ERROR`.
    Cms(u16),
    /// Refused with `+CME ERROR`.
    Cme(u16),
    /// Refused with a bare `ERROR`.
    Error,
    /// Accepted, but the response is `+CMS ERROR`.
    SentButCms(u16),
    /// Accepted, with no response.
    ReplyLost,
    /// Accepted, with the response after this delay.
    ReplyLate(Span),
    /// Not accepted, with no response.
    Silence,
    /// Not accepted, but the response is `OK`.
    OkWithoutReference,
    /// The command gets no prompt.
    NoPrompt,
    /// Not accepted: the modem restarts with a banner.
    Reboot,
    /// Accepted: the port is disconnected for this duration.
    Unplug(Span),
    /// `OK` follows the prompt at once. A body is still accepted, with no response.
    EarlyOk,
    /// Accepted: the response has the reference and no final `OK`.
    ReferenceWithoutOk,
    /// Accepted: the reference is corrupted on the line.
    Garbled,
    /// Not accepted: the modem restarts without a banner.
    SilentReboot,
    /// Not accepted, with no response. Later sends fail as busy until a reset.
    StuckBusy,
    /// Not accepted: the modem ignores all input for this duration.
    Mute(Span),
    /// Refused: the SIM is missing until a reset.
    SimGone,
    /// Refused: there is no coverage for this duration.
    Outage(Span),
    /// The sender is killed at this point of the submission, and started again. The modem keeps its state.
    Crash(CrashPoint),
}

named_enum! {
    /// The point of a submission at which the sender is killed.
    #[derive(Default)]
    pub enum CrashPoint as "crash point" {
        /// The modem waits for the body, and the network does not get the part.
        #[default]
        AtPrompt,
        /// The network has the part, and the result is pending.
        AfterSubmit,
        /// The sender has received the success result, and has written nothing since.
        AfterResult,
    }
}

impl CrashPoint {
    /// The modem time from a crash to the restart of the sender.
    pub(crate) const RESTART_DELAY: Span = Span::secs(1);
}

/// The effects of an outcome. The simulator and the property checker interpret these fields.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct OutcomeSpec {
    /// Whether the network has the part afterwards.
    pub is_accepted: bool,
    pub prompt_fault: Option<PromptFault>,
    pub response: SubmitResponse,
    /// Replaces the profile's latency. The modem executes no command until it has elapsed.
    pub delay: Option<Span>,
    pub lasting_fault: Option<LastingFault>,
    pub crash: Option<CrashPoint>,
}

/// A fault that occurs before the body is known.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PromptFault {
    Missing,
    FollowedByOk,
    SenderCrash,
}

/// What the host receives after the body.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SubmitResponse {
    Reference(&'static ReferenceFormat),
    Error(Cause),
    BareOk,
    Silence,
    Restart { has_banner: bool },
    Unplug(Span),
}

/// The output around `+CMGS: <mr>`.
#[derive(Debug, PartialEq)]
pub struct ReferenceFormat {
    pub preceding_urcs: &'static [&'static str],
    /// Bytes directly after the digits, which make the reference unreadable.
    pub corruption: &'static [u8],
    pub has_final_ok: bool,
}

/// A state that outlasts the submission and affects later ones.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LastingFault {
    Busy,
    SimMissing,
    NoCoverage(Span),
}

impl LastingFault {
    /// A fault that needs a modem reset also ends after this long, so that a scenario ends without a reset.
    pub const DURATION_MAX: Span = Span::secs(600);
}

/// The value after the colon in an outcome's text form.
enum Argument<'a> {
    None,
    Code(&'a mut u16),
    Duration(&'a mut Span),
    CrashPoint(&'a mut CrashPoint),
}

impl Outcome {
    #[inline(always)]
    pub fn spec(self) -> OutcomeSpec {
        use SubmitResponse::{BareOk, Error, Reference, Restart, Silence, Unplug};
        const STANDARD: ReferenceFormat = ReferenceFormat { preceding_urcs: &[], corruption: b"", has_final_ok: true };
        const URCS: &[&str] = &["RING", "^RSSI:14", "+CREG: 1", "NO CARRIER"];
        let accepted = OutcomeSpec::make_accepted;
        let refused = OutcomeSpec::make_refused;
        match self {
            Outcome::Ok => accepted(Reference(&STANDARD)),
            Outcome::Urc => accepted(Reference(&ReferenceFormat { preceding_urcs: URCS, ..STANDARD })),
            Outcome::Cms(code) => refused(Error(Cause::Cms(code))),
            Outcome::Cme(code) => refused(Error(Cause::Cme(code))),
            Outcome::Error => refused(Error(Cause::Error)),
            Outcome::SentButCms(code) => accepted(Error(Cause::Cms(code))),
            Outcome::ReplyLost => accepted(Silence),
            Outcome::ReplyLate(delay) => accepted(Reference(&STANDARD)).with_delay(delay),
            Outcome::Silence => refused(Silence),
            Outcome::OkWithoutReference => refused(BareOk),
            Outcome::NoPrompt => refused(Silence).with_prompt_fault(PromptFault::Missing),
            Outcome::Reboot => refused(Restart { has_banner: true }),
            Outcome::Unplug(duration) => accepted(Unplug(duration)),
            Outcome::EarlyOk => accepted(Silence).with_prompt_fault(PromptFault::FollowedByOk),
            Outcome::ReferenceWithoutOk => accepted(Reference(&ReferenceFormat { has_final_ok: false, ..STANDARD })),
            Outcome::Garbled => accepted(Reference(&ReferenceFormat { corruption: b"\xfd", ..STANDARD })),
            Outcome::SilentReboot => refused(Restart { has_banner: false }),
            Outcome::StuckBusy => refused(Silence).with_lasting_fault(LastingFault::Busy),
            Outcome::Mute(duration) => refused(Silence).with_delay(duration),
            Outcome::SimGone => refused(Error(Cause::Cms(310))).with_lasting_fault(LastingFault::SimMissing),
            Outcome::Outage(duration) => {
                refused(Error(Cause::Cms(331))).with_lasting_fault(LastingFault::NoCoverage(duration))
            }
            Outcome::Crash(point @ CrashPoint::AtPrompt) => {
                refused(Silence).with_prompt_fault(PromptFault::SenderCrash).with_crash(point)
            }
            Outcome::Crash(point) => accepted(Reference(&STANDARD)).with_crash(point),
        }
    }

    fn get_argument(&mut self) -> Argument<'_> {
        use Outcome::*;
        match self {
            Cms(code) | Cme(code) | SentButCms(code) => Argument::Code(code),
            ReplyLate(duration) | Unplug(duration) | Mute(duration) | Outage(duration) => Argument::Duration(duration),
            Crash(point) => Argument::CrashPoint(point),
            Ok | Urc | Error | ReplyLost | Silence | OkWithoutReference | NoPrompt | Reboot | EarlyOk
            | ReferenceWithoutOk | Garbled | SilentReboot | StuckBusy | SimGone => Argument::None,
        }
    }

    /// Whether the network has the part afterwards.
    #[inline]
    pub fn is_accepted(self) -> bool {
        self.spec().is_accepted
    }

    /// Whether the sender is killed.
    #[inline]
    pub(crate) fn is_crash(self) -> bool {
        matches!(self, Outcome::Crash(_))
    }

    /// Whether the host gets a complete success response within the profile's latency.
    #[inline]
    pub(crate) fn is_success(self) -> bool {
        let spec = self.spec();
        let is_complete = |format: &ReferenceFormat| format.has_final_ok && format.corruption.is_empty();
        spec.delay.is_none()
            && spec.crash != Some(CrashPoint::AfterSubmit)
            && matches!(spec.response, SubmitResponse::Reference(format) if is_complete(format))
    }

    /// Returns the failure that a sender with an unlimited timeout observes, or `None` for a success.
    pub(crate) fn get_observed_cause(self) -> Option<Cause> {
        let spec = self.spec();
        match (spec.prompt_fault, spec.response) {
            (Some(PromptFault::Missing | PromptFault::SenderCrash), _) => Some(Cause::NoPrompt),
            (Some(PromptFault::FollowedByOk), _) | (_, SubmitResponse::BareOk) => Some(Cause::BareOk),
            (_, SubmitResponse::Reference(format)) => (!format.corruption.is_empty()).then_some(Cause::BareOk),
            (_, SubmitResponse::Error(cause)) => Some(cause),
            (_, SubmitResponse::Silence | SubmitResponse::Restart { has_banner: false }) => Some(Cause::Timeout),
            (_, SubmitResponse::Restart { has_banner: true }) => Some(Cause::Reboot),
            (_, SubmitResponse::Unplug(_)) => Some(Cause::PortLost),
        }
    }

    /// Whether the outcome changes the results of later messages.
    pub(crate) fn affects_later_messages(self) -> bool {
        let spec = self.spec();
        spec.lasting_fault.is_some()
            || spec.crash.is_some()
            || spec.delay.is_some() && spec.response == SubmitResponse::Silence
    }

    /// Applies `map_duration` to the outcome's duration, if it has one.
    pub(crate) fn map_delay(mut self, map_duration: impl FnOnce(Span) -> Span) -> Outcome {
        if let Argument::Duration(duration) = self.get_argument() {
            *duration = map_duration(*duration);
        }
        self
    }
}

impl OutcomeSpec {
    #[inline(always)]
    fn make_accepted(response: SubmitResponse) -> OutcomeSpec {
        OutcomeSpec { is_accepted: true, prompt_fault: None, response, delay: None, lasting_fault: None, crash: None }
    }

    #[inline(always)]
    fn make_refused(response: SubmitResponse) -> OutcomeSpec {
        OutcomeSpec { is_accepted: false, ..OutcomeSpec::make_accepted(response) }
    }

    #[inline(always)]
    fn with_delay(self, delay: Span) -> OutcomeSpec {
        OutcomeSpec { delay: Some(delay), ..self }
    }

    #[inline(always)]
    fn with_prompt_fault(self, fault: PromptFault) -> OutcomeSpec {
        OutcomeSpec { prompt_fault: Some(fault), ..self }
    }

    #[inline(always)]
    fn with_lasting_fault(self, fault: LastingFault) -> OutcomeSpec {
        OutcomeSpec { lasting_fault: Some(fault), ..self }
    }

    #[inline(always)]
    fn with_crash(self, point: CrashPoint) -> OutcomeSpec {
        OutcomeSpec { crash: Some(point), ..self }
    }
}

impl SubmitResponse {
    /// Whether the response is a result of the command, as opposed to silence, a restart or a disconnection.
    #[inline]
    pub fn is_result(self) -> bool {
        matches!(self, SubmitResponse::Reference(_) | SubmitResponse::Error(_) | SubmitResponse::BareOk)
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = self.discriminant();
        let mut outcome = *self;
        match outcome.get_argument() {
            Argument::None => kind.fmt(f),
            Argument::Code(code) => write!(f, "{kind}:{code}"),
            Argument::Duration(duration) => write!(f, "{kind}:{duration}"),
            Argument::CrashPoint(point) => write!(f, "{kind}:{point}"),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ParseOutcomeError {
    /// The name is unknown, or the duration is invalid.
    #[error(transparent)]
    Syntax(#[from] ParseError),
    #[error("`{0}` needs an error code from 0 to 65535, as in `{0}:500`")]
    InvalidCode(OutcomeKind),
    #[error("`{0}` needs a duration, as in `{0}:3s`")]
    MissingDuration(OutcomeKind),
    #[error("`crash` needs a point: `crash:at-prompt`, `crash:after-submit` or `crash:after-result`")]
    MissingCrashPoint,
    #[error("`{0}` takes no argument")]
    UnexpectedArgument(OutcomeKind),
    #[error(
        "code {0} is a refusal by the modem before transmission: `sent-but-cms` takes a network cause \
         (1 to 255, 331 or 332), or a code with an unknown result such as 500"
    )]
    LocalRefusal(u16),
}

impl FromStr for Outcome {
    type Err = ParseOutcomeError;

    fn from_str(text: &str) -> Result<Outcome, ParseOutcomeError> {
        use ParseOutcomeError as Error;
        let (name, argument_text) = match text.split_once(':') {
            Some((name, argument_text)) => (name, Some(argument_text.trim())),
            None => (text, None),
        };
        let kind: OutcomeKind = parse_name("outcome", name)?;
        let mut outcome =
            Outcome::iter().find(|outcome| outcome.discriminant() == kind).expect("each kind has a variant");
        match (outcome.get_argument(), argument_text) {
            (Argument::None, None) => {}
            (Argument::None, Some(_)) => return Err(Error::UnexpectedArgument(kind)),
            (Argument::Code(code), digits) => {
                *code = digits.and_then(|digits| digits.parse().ok()).ok_or(Error::InvalidCode(kind))?;
            }
            (Argument::Duration(_), None) => return Err(Error::MissingDuration(kind)),
            (Argument::Duration(duration), Some(text)) => {
                *duration = text.parse()?;
            }
            (Argument::CrashPoint(point), text) => *point = text.ok_or(Error::MissingCrashPoint)?.parse()?,
        }
        match outcome {
            Outcome::SentButCms(code) if !can_follow_acceptance(code) => Err(Error::LocalRefusal(code)),
            _ => Ok(outcome),
        }
    }
}

/// Whether a modem can report `+CMS ERROR: code` for a part that the service centre holds. A modem repeats an
/// unanswered SMS-SUBMIT by itself (TS 23.040 9.2.3.6), so any network cause may belong to a repeat.
fn can_follow_acceptance(code: u16) -> bool {
    matches!(code, 1..=255 | 331) || Cause::Cms(code).after_submission() == Failure::Unknown
}

serde_as_text!(Outcome, "an outcome in quotes, such as \"cms:42\"");
