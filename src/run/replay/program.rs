//! Exact replay of an external program under virtual time: it runs again, and its events are compared with the log.

use std::path::Path;

use super::{Divergence, LogVerifier};
use crate::base::parse::InputError;
use crate::event::digest::{Digest, Digester};
use crate::event::log::{LogReader, to_json};
use crate::event::{Event, Record, RecordRef};

/// Reads the events of a log that its digest covers.
struct DigestedEvents {
    reader: LogReader,
    initial_digester: Digester,
}

impl DigestedEvents {
    fn open(path: &Path) -> Result<DigestedEvents, InputError> {
        let (header, reader) = LogReader::open(path)?;
        Ok(DigestedEvents { reader, initial_digester: Digester::new(&header.run_config, header.seed) })
    }

    /// Returns the next event, with a digest of that event alone.
    fn read_event(&mut self) -> Result<Option<(Digest, Record<'static>)>, InputError> {
        while let Some(record) = self.reader.read_record()? {
            let mut digester = self.initial_digester;
            digester.add(RecordRef::new(record.time, record.side, &record.event));
            if digester.compute_digest() != self.initial_digester.compute_digest() {
                return Ok(Some((digester.compute_digest(), record)));
            }
        }
        Ok(None)
    }
}

/// Returns the first difference between the log at `original_path` and that of its replay at `replay_path`.
/// An original that was truncated or stopped is compared up to that point.
pub fn find_divergence(original_path: &Path, replay_path: &Path) -> Result<Option<Divergence>, InputError> {
    let mut original = DigestedEvents::open(original_path)?;
    let mut replay = DigestedEvents::open(replay_path)?;
    loop {
        let logged = original.read_event()?;
        let replayed = replay.read_event()?;
        match (&logged, &replayed) {
            (None, None) => return Ok(None),
            (None, _) if !original.reader.has_footer() => return Ok(None),
            (Some((_, Record { event: Event::Stop {}, .. })), _) => return Ok(None),
            (Some((logged_digest, _)), Some((replayed_digest, _))) if logged_digest == replayed_digest => {}
            _ => {
                let format_event = |event: &Option<(Digest, Record<'_>)>| {
                    event.as_ref().map_or("nothing".to_owned(), |(_, record)| to_json(record))
                };
                let location = original.reader.get_location();
                return Ok(Some(Divergence {
                    location,
                    logged: format_event(&logged),
                    replayed: format_event(&replayed),
                }));
            }
        }
    }
}

/// Returns how the log at `path` was modified, if it was.
pub fn find_modification(path: &Path) -> Result<Option<String>, InputError> {
    let (header, mut reader) = LogReader::open(path)?;
    let mut verifier = LogVerifier::new(&header, header.scenario.messages.len());
    while let Some(record) = reader.read_record()? {
        verifier.handle_record(&record);
    }
    Ok(reader.take_footer().and_then(|footer| verifier.verify_log(&footer).err()).map(|mismatch| mismatch.reason))
}
