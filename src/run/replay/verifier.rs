//! Verifies that a log is unmodified, without using the sender, the simulator or the checker.

use std::fmt::Display;

use super::release_audit::ReleaseAudit;
use crate::event::digest::{Digest, Digester};
use crate::event::log::{Kind, LogFooter, LogHeader};
use crate::event::{Record, RecordRef};

/// Evidence that a log was modified.
#[derive(Clone, Debug)]
pub struct Mismatch {
    pub reason: String,
    pub stored: String,
    pub computed: String,
}

impl Mismatch {
    /// Describes a value called `name` that is `stored` in the log, but `computed` from the rest of it.
    pub(super) fn new(reason: impl Display, name: &str, stored: impl Display, computed: impl Display) -> Mismatch {
        Mismatch {
            reason: reason.to_string(),
            stored: format!("{name} {stored}"),
            computed: format!("{name} {computed}"),
        }
    }
}

pub struct LogVerifier<'a> {
    digester: Digester,
    /// A sweep log has the digest of events that it does not contain.
    has_events: bool,
    /// Replaces the checksum in a log of release 0.1.0.
    release_audit: Option<ReleaseAudit<'a>>,
}

impl<'a> LogVerifier<'a> {
    /// `message_count` is the number of messages in the log, including any that `header` does not keep in memory.
    pub fn new(header: &'a LogHeader<'a>, message_count: usize) -> LogVerifier<'a> {
        LogVerifier {
            digester: Digester::new(&header.run_config, header.seed),
            has_events: header.kind != Kind::Sweep,
            release_audit: header.build_id.is_none().then(|| ReleaseAudit::new(header, message_count)),
        }
    }

    #[inline]
    pub fn handle_record(&mut self, record: &Record<'_>) {
        self.digester.add(RecordRef::new(record.time, record.side, &record.event));
        self.audit_record(record);
    }

    /// Like `handle_record`, for a caller that computes the digest itself and then calls `verify_with_digest`.
    #[inline]
    pub fn audit_record(&mut self, record: &Record<'_>) {
        if let Some(audit) = &mut self.release_audit {
            audit.handle_record(record);
        }
    }

    /// Returns the digest of the events so far.
    pub fn get_digest(&self) -> Digest {
        self.digester.compute_digest()
    }

    /// Compares `footer` with the header and all events.
    pub fn verify_log(&self, footer: &LogFooter) -> Result<(), Mismatch> {
        self.verify_with_digest(footer, self.get_digest())
    }

    /// Like `verify_log`, with the `digest` of all events.
    pub fn verify_with_digest(&self, footer: &LogFooter, digest: Digest) -> Result<(), Mismatch> {
        if self.has_events && footer.digest != digest {
            let reason = "its events do not match its digest";
            return Err(Mismatch::new(reason, "digest", footer.digest, digest));
        }
        if footer.has_trailing_entries {
            return Err(Mismatch::new("events follow its `end` line", "last line", "an event", "`end`"));
        }
        match &self.release_audit {
            Some(audit) if footer.stored_checksum.is_none() => audit.verify_summary(&footer.summary),
            _ if footer.stored_checksum == Some(footer.computed_checksum) => Ok(()),
            _ => {
                let reason = "its first line, last line or program output does not match its checksum";
                let stored = footer.stored_checksum.map_or("missing".to_owned(), |checksum| checksum.to_string());
                Err(Mismatch::new(reason, "checksum", stored, footer.computed_checksum))
            }
        }
    }
}
