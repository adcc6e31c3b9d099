//! Drives the receiving modem while any run subscribes to it, and routes each arrival to the run that sent it.

use std::collections::BTreeMap;
use std::sync::mpsc;

use super::{Notification, ReceiverRequest, SubscriptionId};
use crate::base::time::min_deadline;
use crate::checker::recorder::{EventSink, Recorder};
use crate::event::{Event, Record, Side, WireBytes};
use crate::host::cancel::wait_for_input;
use crate::host::channel::ChannelReceiver;
use crate::host::guard::{Bench, GuardedPort, Port};
use crate::run::hybrid::ProxyDriver;
use crate::run::runner::Runner;
use crate::sender::link::WakeReason;
use crate::sender::wire::Wire;
use crate::sender::{Driver, DriverConfig, Input, Sender, SentParts};

type RequestQueue = ChannelReceiver<(SubscriptionId, ReceiverRequest)>;

/// What a subscriber waits for.
#[derive(Clone, Copy, PartialEq)]
enum DriverTask {
    Setup,
    Recount,
    /// The driver is executing its task.
    InProgress,
}

struct Subscriber {
    notifications: mpsc::Sender<Notification>,
    expected_parts: SentParts,
    task: Option<DriverTask>,
}

impl Subscriber {
    /// A subscriber that has ended also sends `ReceiverRequest::Unsubscribe`, so an error needs no handling.
    fn send_notification(&self, notification: Notification) {
        _ = self.notifications.send(notification);
    }
}

pub struct ReceiverServer {
    requests: RequestQueue,
    subscribers: BTreeMap<SubscriptionId, Subscriber>,
}

/// The driver, from the first subscription until the last has ended.
struct DriverSession<'a> {
    port: GuardedPort<'a>,
    sender: ProxyDriver,
    runner: Runner<'static>,
    recorder: Recorder,
}

impl DriverSession<'_> {
    fn call_driver<T>(&mut self, method: impl FnOnce(&mut Driver, &mut Wire<'_>) -> T) -> T {
        method(&mut self.sender.driver, &mut self.runner.make_wire(&mut self.port, &mut self.recorder))
    }

    /// Blocks until the port or `requests` is readable, or a timer expires.
    fn wait_for_event(&mut self, requests: Option<&RequestQueue>) {
        let deadline = min_deadline(self.sender.poll_timeout(), self.port.poll_timeout());
        let descriptors = Vec::from_iter(self.port.as_fd().into_iter().chain(requests.map(RequestQueue::as_fd)));
        wait_for_input(&descriptors, deadline.map(|deadline| self.port.clock.get_real_time_until(deadline)));
        self.runner.set_time(self.port.clock.now());
    }

    fn dispatch_input(&mut self) {
        let port_event = self.port.poll_port(self.runner.get_time(), &mut self.runner.buffer);
        for reason in port_event.into_iter().chain([WakeReason::Deadline]) {
            self.runner.dispatch_input(&mut self.sender, &mut self.port, reason, &mut self.recorder);
        }
    }
}

/// Collects the events that belong in the log of each subscriber.
#[derive(Default)]
struct EventQueue(Vec<Event<'static>>);

impl EventSink for EventQueue {
    fn handle_record(&mut self, record: &Record<'_>) {
        self.0.push(match &record.event {
            Event::Tx { bytes } => Event::Tx { bytes: WireBytes::copy_from(&bytes.0) },
            Event::Rx { bytes } => Event::Rx { bytes: WireBytes::copy_from(&bytes.0) },
            Event::PortLost {} => Event::PortLost {},
            Event::PortOpened {} => Event::PortOpened {},
            Event::Recovery { step } => Event::Recovery { step: *step },
            Event::Health { modem } => Event::Health { modem: modem.clone() },
            Event::Note { text } => Event::Note { text: text.clone() },
            Event::InboxUnobservable { reason } => Event::InboxUnobservable { reason: reason.clone() },
            Event::BenchError { reason } => Event::BenchError { reason: reason.clone() },
            _ => return,
        });
    }
}

impl ReceiverServer {
    pub(super) fn new(requests: RequestQueue) -> Self {
        ReceiverServer { requests, subscribers: BTreeMap::new() }
    }

    /// For a caller that waits until a request is pending.
    pub fn get_request_queue(&self) -> &ChannelReceiver<impl Sized> {
        &self.requests
    }

    pub(super) fn serve_until_closed(mut self, bench: &Bench, port: &mut Port) {
        while !self.requests.is_closed() {
            wait_for_input(&[self.requests.as_fd()], None);
            self.serve_subscribers(bench, port);
        }
    }

    /// Fails each pending subscription with `reason`.
    pub fn reject_subscribers(&mut self, reason: &str) {
        self.handle_requests(None);
        self.fail_subscribers(reason);
    }

    /// Returns once no run subscribes, which may be immediately.
    pub fn serve_subscribers(&mut self, bench: &Bench, port: &mut Port) {
        self.handle_requests(None);
        while !self.subscribers.is_empty() {
            port.discard_input();
            match GuardedPort::new(bench, port, true) {
                Ok(port) => self.run_session(port),
                Err(error) => self.fail_subscribers(&error.0),
            }
            self.handle_requests(None);
        }
    }

    fn run_session(&mut self, port: GuardedPort<'_>) {
        let mut session = DriverSession {
            sender: ProxyDriver::new(DriverConfig::for_receiver(port.bench.get_settings())),
            runner: Runner::new(Side::Receiver, port.clock.now(), &[]),
            port,
            recorder: Recorder::default(),
        };
        let events = session.recorder.share_sink(EventQueue::default());
        self.start_task(DriverTask::Setup);
        session.runner.deliver_input(&mut session.sender, &mut session.port, Input::PortOpened, &mut session.recorder);
        while !self.subscribers.is_empty() {
            session.wait_for_event(Some(&self.requests));
            // A part is announced before it is submitted, so its request precedes its arrival.
            self.handle_requests(Some(&mut session));
            session.dispatch_input();
            let is_drained = session.call_driver(Driver::drain_inbox);
            self.broadcast_events(std::mem::take(&mut events.borrow_mut().0));
            self.route_arrivals(&mut session);
            if is_drained {
                self.advance_tasks(&mut session);
            }
        }
        session.call_driver(Driver::close);
        while !session.sender.is_done() {
            session.wait_for_event(None);
            session.dispatch_input();
        }
    }

    fn handle_requests(&mut self, mut session: Option<&mut DriverSession<'_>>) {
        for (id, request) in self.requests.take_messages() {
            match (request, self.subscribers.get_mut(&id), &mut session) {
                (ReceiverRequest::Subscribe(notifications), ..) => {
                    let expected_parts = SentParts::default();
                    self.subscribers
                        .insert(id, Subscriber { notifications, expected_parts, task: Some(DriverTask::Setup) });
                }
                (ReceiverRequest::Expect { submit, originator }, Some(subscriber), Some(session)) => {
                    subscriber.expected_parts.push_from(originator, &submit);
                    session.port.get_privacy_filter().expect_arrival(id, originator, &submit);
                }
                (ReceiverRequest::Recount, Some(subscriber), _) => subscriber.task = Some(DriverTask::Recount),
                (ReceiverRequest::Unsubscribe, _, session) => {
                    self.subscribers.remove(&id);
                    if let Some(session) = session {
                        session.port.get_privacy_filter().forget_arrivals(id);
                    }
                }
                _ => {}
            }
        }
    }

    fn broadcast_events(&mut self, events: Vec<Event<'static>>) {
        for event in events {
            match event {
                Event::BenchError { reason } => self.fail_subscribers(&reason),
                event => self
                    .subscribers
                    .values()
                    .for_each(|other| other.send_notification(Notification::Event(event.clone()))),
            }
        }
    }

    fn fail_subscribers(&mut self, reason: &str) {
        for subscriber in std::mem::take(&mut self.subscribers).values() {
            subscriber.send_notification(Notification::Failure(reason.to_owned()));
        }
    }

    /// A run that sent exactly the part has priority over one that sent a similar part.
    fn route_arrivals(&self, session: &mut DriverSession<'_>) {
        for (id, deliver) in session.port.get_privacy_filter().take_originator_mismatches() {
            if let Some(subscriber) = self.subscribers.get(&id) {
                subscriber.send_notification(Notification::OriginatorMismatch(Box::new(deliver)));
            }
        }
        for (deliver, time) in session.sender.driver.take_arrivals() {
            let matches = self.subscribers.values().filter_map(|subscriber| {
                subscriber.expected_parts.find_matches(&deliver).map(|(_, is_intact)| (subscriber, is_intact))
            });
            if let Some((subscriber, _)) = matches.max_by_key(|&(_, is_intact)| is_intact) {
                let announced_at = session.port.clock.to_instant(time);
                subscriber.send_notification(Notification::Arrival { deliver: Box::new(deliver), announced_at });
            }
        }
    }

    /// Completes the task in progress, and starts the next. The driver must be idle.
    fn advance_tasks(&mut self, session: &mut DriverSession<'_>) {
        session.sender.driver.expect_arrivals();
        for subscriber in self.subscribers.values_mut() {
            if subscriber.task.take_if(|task| *task == DriverTask::InProgress).is_some() {
                subscriber.send_notification(Notification::Completed);
            }
        }
        if self.start_task(DriverTask::Recount) {
            session.call_driver(Driver::recount_store);
        } else if self.start_task(DriverTask::Setup) {
            session.call_driver(Driver::prepare_next_run);
        }
    }

    /// Returns whether any subscriber was waiting for `task`.
    fn start_task(&mut self, task: DriverTask) -> bool {
        let mut is_started = false;
        for subscriber in self.subscribers.values_mut().filter(|subscriber| subscriber.task == Some(task)) {
            subscriber.task = Some(DriverTask::InProgress);
            is_started = true;
        }
        is_started
    }
}
