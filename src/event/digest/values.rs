//! The encoding of each value that an event or the sender settings hold. No encoding may change.
//!
//! A variant that was added after release 0.1.0 needs no entry in a `digest_enum!` table: it is hashed by the text
//! that the log stores for it. A field that is added to a struct goes through `HashState::write_added_field`.

use std::fmt::{Display, Write};

use super::{Digestible, HashState};
use crate::base::time::{Span, Time};
use crate::config::profile::Outcome;
use crate::config::scenario::{Boundary, MessageId, SenderSettings, TextRange};
use crate::event::{
    AttemptResult, DisplayFailure, GuardDecision, Health, ProxyCommand, RecoveryStep, Side, Stage, State,
    UnmatchedPart, WireBytes,
};
use crate::protocol::at::{Cause, Failure};
use crate::protocol::pdu::{Address, Concat, ReportStatus};

/// Follows a string. It is not a byte of UTF-8.
const STRING_TERMINATOR: u64 = 0xFF;

/// Implements `Digestible` for `$type` by running `$body` with the value and the hash state.
macro_rules! digest {
    ($type:ty, |$value:ident, $state:ident| $body:expr) => {
        impl Digestible for $type {
            #[inline(always)]
            fn write_to(&self, $state: &mut HashState) {
                let $value = self;
                $body
            }
        }
    };
}

/// Encodes each listed variant as its code and its parameter, and any other variant as its stored text.
macro_rules! digest_enum {
    ($type:ident { $($variant:ident $(($parameter:ident))? = $code:literal),+ $(,)? }) => {
        digest!($type, |value, state| match value {
            $($type::$variant $(($parameter))? => {
                state.write_u64($code);
                $(state.write($parameter);)?
            })+
            #[allow(unreachable_patterns)]
            added_variant => *state = add_stored_text(*state, *added_variant),
        });
    };
}

/// Encodes the fields in the listed order. Fields that were added after release 0.1.0 follow a semicolon.
macro_rules! digest_struct {
    ($type:ident { $($field:ident),+ $(; $($key:literal => $added_field:ident),+)? }) => {
        digest!($type, |value, state| {
            let $type { $($field,)+ $($($added_field,)+)? } = value;
            $(state.write($field);)+
            $($(state.write_added_field($key, $added_field);)+)?
        });
    };
}

/// Takes both arguments by value, because a reference into an event would force it into memory on the hot path.
#[cold]
fn add_stored_text(mut state: HashState, value: impl Display) -> HashState {
    // Writing to a `HashState` cannot fail.
    _ = write!(state, "{value}");
    state.write_u64(STRING_TERMINATOR);
    state
}

digest!(bool, |flag, state| state.write_u64(u64::from(*flag)));
digest!(u8, |number, state| state.write_u64(u64::from(*number)));
digest!(u16, |number, state| state.write_u64(u64::from(*number)));
digest!(u32, |number, state| state.write_u64(u64::from(*number)));
digest!(u64, |number, state| state.write_u64(*number));
digest!(i16, |number, state| state.write_u64(i64::from(*number).cast_unsigned()));
digest!(str, |text, state| {
    state.write_bytes(text.as_bytes());
    state.write_u64(STRING_TERMINATOR);
});
digest!(String, |text, state| state.write(text.as_str()));

impl<T: Digestible> Digestible for Option<T> {
    #[inline(always)]
    fn write_to(&self, state: &mut HashState) {
        state.write(&self.is_some());
        if let Some(value) = self {
            state.write(value);
        }
    }
}

impl<T: Digestible> Digestible for Box<T> {
    #[inline(always)]
    fn write_to(&self, state: &mut HashState) {
        T::write_to(self, state);
    }
}

impl<T: Digestible> Digestible for Vec<T> {
    #[inline]
    fn write_to(&self, state: &mut HashState) {
        state.write_u64(self.len() as u64);
        self.iter().for_each(|item| state.write(item));
    }
}

digest!(Time, |time, state| state.write_u64(time.as_micros()));
digest!(Span, |span, state| state.write_u64(span.as_micros()));
digest!(MessageId, |id, state| state.write_u64(id.index() as u64 + 1));
digest!(WireBytes<'_>, |bytes, state| state.write_bytes(&bytes.0));
digest!(Address, |address, state| {
    let (padded_value, nibble_count) = address.get_padded_value();
    state.write_u64(padded_value.len() as u64);
    state.write_bytes(padded_value);
    state.write(&nibble_count);
    state.write(&address.toa());
});

digest_struct!(Concat { reference, total, sequence, wide });
digest_struct!(TextRange { start, end, concat });
digest_struct!(UnmatchedPart { to, text, concat });
digest_struct!(Health { model, sim, registration, signal_dbm, smsc; "firmware" => firmware, "operator" => operator });
digest!(SenderSettings, |settings, state| {
    let SenderSettings {
        max_attempts,
        backoff,
        timeout,
        retry_on,
        delivery_reports,
        loopback,
        delivery_wait,
        bench_driver,
    } = settings;
    state.write(max_attempts);
    state.write(backoff);
    state.write(timeout);
    state.write(retry_on);
    state.write(delivery_reports);
    state.write(loopback);
    state.write(delivery_wait);
    state.write_added_field("bench_driver", &bench_driver.then_some(true));
});

digest!(DisplayFailure, |failure, state| *state = add_stored_text(*state, *failure));
digest_enum!(Side { Sim = 0, Real = 1, Receiver = 2 });
digest_enum!(AttemptResult { Sent = 0, Refused = 1, Unknown = 2 });
digest_enum!(State { Sent = 0, Unreachable = 1, Unknown = 2, Skipped = 3 });
digest_enum!(Stage { Unsent = 0, Submitted = 1, Late = 2 });
digest_enum!(Failure { Temporary = 0, Permanent = 1, Unknown = 2 });
digest_enum!(RecoveryStep {
    LeavePrompt = 0,
    Probe = 1,
    Initialise = 2,
    Reopen = 3,
    ResetRadio = 4,
    PowerCycle = 5,
    AwaitSim = 6,
    AwaitNetwork = 7,
    SkipForeignReply = 8,
    NameServiceCentre = 9,
});
digest_enum!(Boundary {
    Empty = 0,
    FullGsm7 = 1,
    FullUcs2 = 2,
    SplitGsm7 = 3,
    SplitUcs2 = 4,
    EscapePairAtCut = 5,
    SurrogatePairAtCut = 6,
    ThirdPart = 7,
});
digest_enum!(Cause {
    Cms(code) = 0,
    Cme(code) = 1,
    Error = 2,
    Timeout = 3,
    BareOk = 4,
    NoPrompt = 5,
    Reboot = 6,
    PortLost = 7,
    Withheld = 8,
});
digest_enum!(Outcome {
    Ok = 0,
    Urc = 1,
    Cms(code) = 2,
    Cme(code) = 3,
    Error = 4,
    SentButCms(code) = 5,
    ReplyLost = 6,
    ReplyLate(delay) = 7,
    Silence = 8,
    OkWithoutReference = 9,
    NoPrompt = 10,
    Reboot = 11,
    Unplug(duration) = 12,
    EarlyOk = 13,
    ReferenceWithoutOk = 14,
    Garbled = 15,
    SilentReboot = 16,
    StuckBusy = 17,
    Mute(duration) = 18,
    SimGone = 19,
    Outage(duration) = 20,
});

digest!(ReportStatus, |status, state| state.write_u64(match status {
    ReportStatus::Delivered => 0,
    ReportStatus::Pending => 1,
    ReportStatus::Failed => 2,
    ReportStatus::Unconfirmed => 3,
}));

digest!(GuardDecision, |decision, state| match decision {
    GuardDecision::Allow => state.write_u64(0),
    GuardDecision::WaitUntil(time) => {
        state.write_u64(1);
        state.write(time);
    }
    GuardDecision::Drop => state.write_u64(2),
    GuardDecision::Stop(reason) => {
        state.write_u64(3);
        state.write(reason);
    }
});

digest!(ProxyCommand, |command, state| match command {
    ProxyCommand::Submit { pdu, message, text_range } => {
        state.write_u64(0);
        state.write(pdu);
        state.write(message);
        state.write(text_range);
    }
    ProxyCommand::Finish => state.write_u64(1),
    ProxyCommand::Close => state.write_u64(2),
    ProxyCommand::Abort(reason) => {
        state.write_u64(3);
        state.write(reason);
    }
    ProxyCommand::ListenForReports => state.write_u64(4),
});
