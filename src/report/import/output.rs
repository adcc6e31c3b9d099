//! The events and messages of an import, on their way to the log. Serializing them is about half of the work, so
//! another thread does it.

use std::io;
use std::sync::mpsc::{self, SyncSender};
use std::thread::{self, JoinHandle};

use crate::base::rng::Seed;
use crate::base::time::Time;
use crate::config::run_config::RunConfig;
use crate::config::scenario::Message;
use crate::event::digest::Digester;
use crate::event::log::LogSpool;
use crate::event::{Event, Record, RecordRef, Side};

const BATCH_LENGTH: usize = 1024;
const QUEUED_BATCHES_MAX: usize = 2;

enum SpoolItem {
    Record(Record<'static>),
    Message(Message),
}

pub struct ImportWriter {
    pub digester: Digester,
    /// Whether the writer has stopped after an error, which `finish_writing` returns.
    pub has_failed: bool,
    last_time: Time,
    batch: Vec<SpoolItem>,
    batch_sender: SyncSender<Vec<SpoolItem>>,
    writer: JoinHandle<io::Result<LogSpool>>,
}

impl ImportWriter {
    pub fn new(mut spool: LogSpool, config: &RunConfig, seed: Seed) -> io::Result<ImportWriter> {
        let (batch_sender, batches) = mpsc::sync_channel::<Vec<SpoolItem>>(QUEUED_BATCHES_MAX);
        let writer = thread::Builder::new().spawn(move || {
            for item in batches.into_iter().flatten() {
                match item {
                    SpoolItem::Record(record) => spool.write_record(&record)?,
                    SpoolItem::Message(message) => spool.write_message(&message)?,
                }
            }
            Ok(spool)
        })?;
        let digester = Digester::new(config, seed);
        Ok(ImportWriter {
            digester,
            has_failed: false,
            last_time: Time::START,
            batch: Vec::new(),
            batch_sender,
            writer,
        })
    }

    /// Writes `event` at `time`, or at the time of the previous event if that is later.
    pub fn write_event(&mut self, time: Time, event: Event<'static>) {
        self.last_time = self.last_time.max(time);
        let record = Record { time: self.last_time, side: Side::Real, event };
        self.digester.add(RecordRef::new(record.time, record.side, &record.event));
        self.push_item(SpoolItem::Record(record));
    }

    pub fn write_message(&mut self, message: Message) {
        self.push_item(SpoolItem::Message(message));
    }

    fn push_item(&mut self, item: SpoolItem) {
        self.batch.push(item);
        if self.batch.len() == BATCH_LENGTH {
            let batch = std::mem::replace(&mut self.batch, Vec::with_capacity(BATCH_LENGTH));
            self.has_failed |= self.batch_sender.send(batch).is_err();
        }
    }

    /// Waits for the writer, and returns its spool or its first error.
    pub fn finish_writing(self) -> io::Result<LogSpool> {
        _ = self.batch_sender.send(self.batch);
        drop(self.batch_sender);
        self.writer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}
