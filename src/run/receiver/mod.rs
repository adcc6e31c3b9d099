//! A receiver: a second real modem that shows what arrives.
//!
//! Concurrent runs may share it, so a `ReceiverServer` drives it on its own thread. Each run has a `Subscription`, which
//! tells the server what was submitted, and records what the server has read as the run's events.

mod server;
mod subscription;

use std::io;
use std::sync::mpsc;
use std::time::Instant;

pub use server::ReceiverServer;
pub use subscription::Subscription;

use crate::event::Event;
use crate::host::channel::{ChannelSender, create_channel};
use crate::host::guard::{Bench, Port};
use crate::protocol::pdu::{Address, Deliver, Submit};

/// Unique within the process.
type SubscriptionId = u64;

enum ReceiverRequest {
    Subscribe(mpsc::Sender<Notification>),
    /// The part is about to be submitted.
    Expect {
        submit: Box<Submit>,
        originator: Option<Address>,
    },
    /// Asks whether missing parts may be in the store.
    Recount,
    Unsubscribe,
}

enum Notification {
    /// Set-up or a recount has ended.
    Completed,
    /// An event of the receiver's driver.
    Event(Event<'static>),
    Arrival {
        deliver: Box<Deliver>,
        announced_at: Instant,
    },
    /// A part with the content of one of the run's, from another originator. It stays in the store and out of the log.
    OriginatorMismatch(Box<Deliver>),
    /// The last notification.
    Failure(String),
}

/// The handle through which runs reach a `ReceiverServer`.
#[derive(Clone)]
pub struct ReceiverClient(ChannelSender<(SubscriptionId, ReceiverRequest)>);

pub fn create_receiver_channel() -> io::Result<(ReceiverClient, ReceiverServer)> {
    let (sender, receiver) = create_channel()?;
    Ok((ReceiverClient(sender), ReceiverServer::new(receiver)))
}

/// Drives `receiver`, if any, for the duration of `action`. Its settings have been restored when this returns.
pub fn run_with_receiver<T>(
    receiver: Option<(&Bench, &mut Port)>,
    action: impl FnOnce(Option<&ReceiverClient>) -> T,
) -> io::Result<T> {
    let Some((bench, port)) = receiver else { return Ok(action(None)) };
    let (client, server) = create_receiver_channel()?;
    std::thread::scope(|scope| {
        std::thread::Builder::new().spawn_scoped(scope, move || server.serve_until_closed(bench, port))?;
        // The server ends when the client is dropped, which must precede the end of the scope.
        let client = client;
        Ok(action(Some(&client)))
    })
}
