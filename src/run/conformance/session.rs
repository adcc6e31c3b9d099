//! The `Sender` that the runner drives during a check.

use crate::base::time::{Time, min_deadline};
use crate::config::scenario::Promises;
use crate::sender::wire::Wire;
use crate::sender::{Driver, Input, Sender};

pub struct Session {
    pub driver: Driver,
    /// A test is reading the modem's output, so the driver gets only the port's state changes.
    pub bypasses_driver: bool,
    pub deadline: Option<Time>,
    pub is_disconnected: bool,
}

impl Session {
    pub fn new(driver: Driver) -> Session {
        Session { driver, bypasses_driver: false, deadline: None, is_disconnected: false }
    }
}

impl Sender for Session {
    fn handle(&mut self, wire: &mut Wire<'_>, input: Input<'_>) {
        match input {
            Input::PortLost | Input::PortOpened => self.is_disconnected = input == Input::PortLost,
            _ if self.bypasses_driver => return,
            _ => {}
        }
        self.driver.handle_input(wire, input);
    }

    fn poll_timeout(&self) -> Option<Time> {
        min_deadline(self.deadline, self.driver.poll_timeout().filter(|_| !self.bypasses_driver))
    }

    fn is_done(&self) -> bool {
        self.driver.is_done()
    }

    fn promises(&self) -> Promises {
        Promises::default()
    }
}
