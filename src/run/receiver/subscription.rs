//! One run's use of the receiver. It records the receiver's events on the run's own thread and clock.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use super::{Notification, ReceiverClient, ReceiverRequest, SubscriptionId};
use crate::base::text::format_count;
use crate::base::time::{Span, Time};
use crate::checker::recorder::{EventSink, Recorder};
use crate::config::scenario::{MessageId, PartId, ReceiverSettings};
use crate::event::{Event, Record, Side, Stage};
use crate::host::cancel::CancelToken;
use crate::host::clock::WallClock;
use crate::host::guard::{GuardedPort, SubmissionObserver};
use crate::protocol::pdu::{Address, Submit};
use crate::sender::DeliveryTracker;

/// The longest wait for a notification between two checks of the cancel token.
const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// How long a second copy is awaited after the last arrival.
const DUPLICATE_WAIT: Span = Span::secs(2);

static NEXT_ID: AtomicU64 = AtomicU64::new(0);

pub struct Subscription {
    id: SubscriptionId,
    client: ReceiverClient,
    notifications: mpsc::Receiver<Notification>,
    settings: ReceiverSettings,
    clock: WallClock,
    cancel_token: CancelToken,
    tracker: DeliveryTracker,
    /// Whether the sending modem's last submission was for the receiver.
    is_last_submission_tracked: bool,
    last_result_at: Time,
    last_arrival_at: Option<Time>,
    /// The table of the sending modem in the rig file.
    sender_table: String,
    /// The originator of each message that arrived from another one than `settings.originator`.
    mismatched_originators: BTreeMap<MessageId, Address>,
    is_inbox_unobservable: bool,
    is_task_pending: bool,
    failure: Option<String>,
}

impl Subscription {
    /// Observes the submissions of `port`. Returns once the receiver is ready, or else has ended the run in `recorder`.
    pub fn start_observing(
        client: &ReceiverClient,
        settings: ReceiverSettings,
        port: &mut GuardedPort<'_>,
        recorder: &mut Recorder,
    ) -> Rc<RefCell<Subscription>> {
        let (notification_sender, notifications) = mpsc::channel();
        let mut subscription = Subscription {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            client: client.clone(),
            notifications,
            settings,
            clock: port.clock,
            cancel_token: port.bench.cancel_token.clone(),
            tracker: DeliveryTracker::new(true, false),
            is_last_submission_tracked: false,
            last_result_at: Time::START,
            last_arrival_at: None,
            sender_table: port.bench.rig.modem.format_table(),
            mismatched_originators: BTreeMap::new(),
            is_inbox_unobservable: false,
            is_task_pending: false,
            failure: None,
        };
        subscription.start_task(ReceiverRequest::Subscribe(notification_sender));
        let subscription = recorder.share_sink(subscription);
        Subscription::wait_while(&subscription, recorder, |subscription| subscription.is_task_pending);
        port.set_observer(Rc::new(SharedSubscription(subscription.clone())));
        subscription
    }

    /// Waits for the outstanding parts, and ends the subscription.
    pub fn finish_observing(this: &RefCell<Subscription>, recorder: &mut Recorder) {
        Subscription::wait_while(this, recorder, |subscription| subscription.clock.now() < subscription.get_deadline());
        if this.borrow().tracker.has_missing_deliveries() {
            this.borrow_mut().start_task(ReceiverRequest::Recount);
            Subscription::wait_while(this, recorder, |subscription| subscription.is_task_pending);
            let diagnosis = this.borrow().diagnose_missing_arrivals();
            if let Some(text) = diagnosis {
                let now = this.borrow().clock.now();
                recorder.record_event(now, Side::Receiver, Event::Note { text });
            }
        }
        this.borrow().send_request(ReceiverRequest::Unsubscribe);
    }

    /// Returns a note on the keys of the rig file that can explain why parts are missing.
    fn diagnose_missing_arrivals(&self) -> Option<String> {
        let name = self.settings.name;
        if !self.tracker.has_missing_deliveries() {
            return None;
        }
        if let Some(originator) = self.mismatched_originators.values().next() {
            return Some(format!(
                "the receiver `{name}`: {} arrived from another originator ({}) than `number` under {}, and stayed \
                 in its store; correct that key, or remove it if the carrier rewrites the originator",
                format_count(self.mismatched_originators.len(), "message"),
                originator.masked(),
                self.sender_table
            ));
        }
        let is_loss_observable =
            !self.is_inbox_unobservable && self.failure.is_none() && !self.cancel_token.is_cancelled();
        (is_loss_observable && self.last_arrival_at.is_none()).then(|| {
            format!(
                "the receiver `{name}`: no message arrived; check that `number` and `port` under [modems.{name}] \
                 belong to the same SIM"
            )
        })
    }

    /// Also returns after a failure of the receiver or a stop request, either of which it records.
    fn wait_while(this: &RefCell<Subscription>, recorder: &mut Recorder, should_wait: impl Fn(&Subscription) -> bool) {
        loop {
            // The log writer stores the error, which prevents the next real submission.
            _ = recorder.flush();
            let mut subscription = this.borrow_mut();
            let mut events = Vec::new();
            let mut is_finished = true;
            if let Some(reason) = subscription.failure.clone() {
                events.push((Side::Receiver, Event::BenchError { reason }));
            } else if !should_wait(&subscription) {
                subscription.poll_notifications(Duration::ZERO, &mut events);
            } else if subscription.cancel_token.is_cancelled() {
                events.push((Side::Receiver, Event::Stop {}));
            } else {
                subscription.poll_notifications(POLL_INTERVAL, &mut events);
                is_finished = false;
            }
            let now = subscription.clock.now();
            // The recorder passes each event to this subscription, as one of its sinks.
            drop(subscription);
            record_events(now, events, recorder);
            if is_finished {
                return;
            }
        }
    }

    fn get_deadline(&self) -> Time {
        let max_wait = self.settings.delivery_wait;
        let arrival_deadline = self.last_result_at + self.tracker.get_wait_time(max_wait);
        let duplicate_deadline = self.last_arrival_at.map_or(Time::START, |time| time + DUPLICATE_WAIT);
        arrival_deadline.max(duplicate_deadline).min(self.last_result_at + max_wait)
    }

    /// If the server has ended, `notifications` is disconnected.
    fn send_request(&self, request: ReceiverRequest) {
        self.client.0.send_message((self.id, request));
    }

    fn start_task(&mut self, request: ReceiverRequest) {
        self.is_task_pending = true;
        self.send_request(request);
    }

    /// Waits up to `timeout` for the first notification, and appends the events of all pending ones to `events`.
    fn poll_notifications(&mut self, mut timeout: Duration, events: &mut Vec<(Side, Event<'static>)>) {
        while self.failure.is_none() {
            let notification = match self.notifications.recv_timeout(std::mem::take(&mut timeout)) {
                Ok(notification) => notification,
                Err(RecvTimeoutError::Timeout) => return,
                Err(RecvTimeoutError::Disconnected) => Notification::Failure("its driver has ended".to_owned()),
            };
            events.extend(self.handle_notification(notification));
        }
    }

    fn handle_notification(&mut self, notification: Notification) -> Option<(Side, Event<'static>)> {
        let add_name = |text: String| format!("the receiver `{}`: {text}", self.settings.name);
        let event = match notification {
            Notification::Completed => {
                self.is_task_pending = false;
                return None;
            }
            Notification::Arrival { deliver, announced_at } => {
                self.last_arrival_at = Some(self.clock.now());
                let (_, arrival) = self.tracker.match_arrival(&deliver, self.clock.to_time(announced_at))?;
                return Some((Side::Real, arrival?));
            }
            Notification::OriginatorMismatch(deliver) => {
                let is_new = |message: &MessageId| !self.mismatched_originators.contains_key(message);
                let message = self.tracker.list_awaiting_messages(&deliver).find(is_new)?;
                self.mismatched_originators.insert(message, deliver.from);
                return None;
            }
            Notification::Failure(reason) => {
                let reason = add_name(reason);
                self.failure = Some(reason.clone());
                Event::InboxUnobservable { reason }
            }
            Notification::Event(Event::InboxUnobservable { reason }) => {
                self.is_inbox_unobservable = true;
                Event::InboxUnobservable { reason: add_name(reason) }
            }
            Notification::Event(Event::Note { text }) => Event::Note { text: add_name(text) },
            Notification::Event(event) => event,
        };
        Some((Side::Receiver, event))
    }
}

fn record_events(now: Time, events: Vec<(Side, Event<'static>)>, recorder: &mut Recorder) {
    for (side, event) in events {
        recorder.record_event(now, side, event);
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.send_request(ReceiverRequest::Unsubscribe);
    }
}

/// The result of a submission decides how long its arrival is awaited.
impl EventSink for Subscription {
    fn handle_record(&mut self, record: &Record<'_>) {
        if let Event::Result { cause, stage: Stage::Submitted | Stage::Late, .. } = record.event
            && self.is_last_submission_tracked
        {
            self.last_result_at = record.time;
            self.tracker.set_last_status(record.time, cause);
        }
    }
}

struct SharedSubscription(Rc<RefCell<Subscription>>);

impl SubmissionObserver for SharedSubscription {
    fn handle_submission(&self, now: Time, submit: &Submit, part: PartId) {
        let subscription = &mut *self.0.borrow_mut();
        let ReceiverSettings { number, originator, .. } = subscription.settings;
        subscription.is_last_submission_tracked = submit.to.same_number(&number);
        if subscription.is_last_submission_tracked {
            subscription.last_result_at = now;
            subscription.tracker.track_submission(now, originator, submit, part);
            subscription.send_request(ReceiverRequest::Expect { submit: Box::new(submit.clone()), originator });
        }
    }

    fn record_observations(&self, now: Time, recorder: &mut Recorder) -> Option<String> {
        let mut events = Vec::new();
        self.0.borrow_mut().poll_notifications(Duration::ZERO, &mut events);
        record_events(now, events, recorder);
        self.0.borrow().failure.clone()
    }
}
