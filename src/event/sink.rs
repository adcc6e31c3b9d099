//! The interface for consumers of a run's events.

use std::cell::RefCell;
use std::io;
use std::rc::Rc;

use super::Record;

/// Receives each event of a run when it is recorded.
pub trait EventSink {
    fn handle_record(&mut self, record: &Record<'_>);

    /// Writes buffered data to the operating system, and returns any write error so far.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A shared sink, whose state the caller reads after the run.
impl<S: EventSink> EventSink for Rc<RefCell<S>> {
    fn handle_record(&mut self, record: &Record<'_>) {
        self.borrow_mut().handle_record(record);
    }

    fn flush(&mut self) -> io::Result<()> {
        self.borrow_mut().flush()
    }
}
