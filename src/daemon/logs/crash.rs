//! Completes a log that a crash has truncated. It only appends events, and resends nothing.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use anyhow::Result;

use crate::base::time::Time;
use crate::config::scenario::MessageId;
use crate::event::attempts::AttemptTracker;
use crate::event::log::{LogReader, TRUNCATED_LINE_MARKER, to_json};
use crate::event::{AttemptResult, Event, Record, State};

/// `partial_line` holds the bytes after the log's last line feed. Returns the message that was in flight.
pub fn record_crash(path: &Path, partial_line: &[u8]) -> Result<Option<MessageId>> {
    let (header, mut reader) = LogReader::open(path)?;
    let mut tracker = AttemptTracker::new(&header.run_config);
    let mut last_time = Time::START;
    reader.for_each(|record| {
        last_time = last_time.max(record.time);
        tracker.handle_record(&record);
    })?;
    let in_flight =
        tracker.take_last_attempt().filter(|attempt| !attempt.is_complete && attempt.real_submission_count > 0);
    let in_flight = in_flight.and_then(|attempt| Some((attempt.message?, attempt.number)));
    let unknown_events = in_flight.into_iter().flat_map(|(message, attempt)| {
        [
            Event::Attempt { message, attempt, result: AttemptResult::Unknown, cause: None },
            Event::Outcome { message, state: State::Unknown, attempts: attempt },
        ]
    });
    let mut appended_bytes = match partial_line {
        [] => Vec::new(),
        line if serde_json::from_slice::<serde::de::IgnoredAny>(line).is_ok() => b"\n".to_vec(),
        _ => TRUNCATED_LINE_MARKER.to_vec(),
    };
    let side = header.run_config.get_sender_side();
    for event in [Event::Crash {}].into_iter().chain(unknown_events) {
        writeln!(appended_bytes, "{}", to_json(&Record { time: last_time, side, event }))?;
    }
    let mut file = File::options().append(true).open(path)?;
    file.write_all(&appended_bytes)?;
    file.sync_data()?;
    Ok(in_flight.map(|(message, _)| message))
}

pub fn describe_recovery(path: &Path, result: &Result<Option<MessageId>>) -> String {
    let path = path.display();
    match result {
        Ok(None) => format!("{path} was cut short, with no real submission in flight"),
        Ok(Some(message)) => {
            format!(
                "{path} was cut short: message {message} was in flight, is recorded as unknown, and is not repeated"
            )
        }
        Err(error) => format!("{path} was cut short, and the crash event cannot be appended: {error}"),
    }
}
