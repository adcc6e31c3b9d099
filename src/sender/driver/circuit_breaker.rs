//! Stops real submissions after consecutive refusals, before they exhaust the budget.

use crate::protocol::at::Cause;
use crate::protocol::pdu::Address;

#[derive(Debug, Default)]
pub struct CircuitBreaker {
    refusal_count: u32,
    trip_reason: Option<String>,
    /// The recipient of the consecutive refusals, if they all had the same one.
    sole_recipient: Option<Address>,
    confirmed_recipients: Vec<Address>,
}

impl CircuitBreaker {
    pub fn is_tripped(&self) -> bool {
        self.trip_reason.is_some()
    }

    pub fn get_trip_reason(&self) -> Option<&str> {
        self.trip_reason.as_deref()
    }

    pub fn record_result(&mut self, recipient: Address, result: Result<u8, Cause>, refusal_limit: u32) {
        match result {
            Ok(_) => {
                self.refusal_count = 0;
                if !self.confirmed_recipients.contains(&recipient) {
                    self.confirmed_recipients.push(recipient);
                }
            }
            Err(cause @ (Cause::Cms(_) | Cause::Cme(_) | Cause::Error | Cause::BareOk)) => {
                let is_same_recipient = self.refusal_count == 0 || self.sole_recipient == Some(recipient);
                self.sole_recipient = is_same_recipient.then_some(recipient);
                self.refusal_count += 1;
                // Refusals for one never-confirmed recipient, while others are confirmed, are not a modem fault.
                let is_recipient_fault = is_same_recipient
                    && !self.confirmed_recipients.is_empty()
                    && !self.confirmed_recipients.contains(&recipient);
                if self.refusal_count >= refusal_limit && !is_recipient_fault {
                    self.trip_reason = Some(format!(
                        "real sending stopped after {} refusals in a row (the last was {})",
                        self.refusal_count,
                        cause.in_words()
                    ));
                }
            }
            Err(_) => {}
        }
    }
}
