//! The driver of a receiver: a modem that sends nothing, and reads the parts that other modems send to it.

use super::command::AtCommand;
use super::{Driver, DriverState};
use crate::base::time::Time;
use crate::protocol::pdu::Deliver;
use crate::sender::wire::Wire;

impl Driver {
    /// From now on, each announced slot is read. The privacy filter must pass expected parts only, since the driver
    /// deletes each message that it can decode.
    pub fn expect_arrivals(&mut self) {
        self.inbox.arrivals.get_or_insert_default();
    }

    /// Returns the parts that have been read since the last call, each with the time of its URC.
    pub fn take_arrivals(&mut self) -> Vec<(Deliver, Time)> {
        self.inbox.arrivals.as_mut().map_or_default(std::mem::take)
    }

    /// Continues with the announced slots. Returns true if there are none, and no command is outstanding.
    pub fn drain_inbox(&mut self, wire: &mut Wire<'_>) -> bool {
        if self.is_idle() {
            self.inbox.reset_read_quota();
            self.start_next_action(wire);
            self.run_due_actions(wire);
        }
        self.is_idle()
    }

    /// Repeats set-up for a further run, which is told again if arrivals cannot be observed. The driver must be idle.
    pub fn prepare_next_run(&mut self, wire: &mut Wire<'_>) {
        self.inbox.is_unobservable = false;
        self.repeat_setup(wire);
    }

    /// Records an `inbox-blind` event if a missing part may be in the store. The driver must be idle.
    pub fn recount_store(&mut self, wire: &mut Wire<'_>) {
        debug_assert_eq!(self.state, DriverState::Idle);
        self.inbox.is_unobservable = false;
        self.schedule_command(wire, AtCommand::RecountStores);
        self.run_due_actions(wire);
    }
}
