//! The sd_notify protocol: readiness, status text and watchdog. Without a service manager, every call does nothing.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use crate::base::sync::lock_mutex;
use crate::base::text::escape_control_chars;
use crate::host::service_manager::{NotifyState, get_watchdog_period, send_notification};

const STATE_CHANGE_TIMEOUT: Duration = Duration::from_secs(5);
const HEARTBEATS_PER_WATCHDOG_PERIOD: u32 = 4;

pub struct SystemdNotifier {
    /// Set if the watchdog is enabled.
    pub heartbeat_interval: Option<Duration>,
    state: Mutex<NotifierState>,
}

struct NotifierState {
    last_heartbeat: Instant,
    /// A status text that a full socket has rejected. It is sent again with the next heartbeat.
    unsent_status: Option<String>,
    heartbeats: Vec<Weak<Heartbeat>>,
}

/// The liveness of one thread. The watchdog is notified only while every such thread is alive.
pub struct Heartbeat {
    notifier: Arc<SystemdNotifier>,
    is_recent: AtomicBool,
    is_suspended: AtomicBool,
}

impl SystemdNotifier {
    pub fn from_environment() -> SystemdNotifier {
        SystemdNotifier {
            heartbeat_interval: get_watchdog_period().map(|period| period / HEARTBEATS_PER_WATCHDOG_PERIOD),
            state: Mutex::new(NotifierState {
                last_heartbeat: Instant::now(),
                unsent_status: None,
                heartbeats: Vec::new(),
            }),
        }
    }

    pub fn register_heartbeat(self: &Arc<Self>) -> Arc<Heartbeat> {
        let heartbeat =
            Arc::new(Heartbeat { notifier: self.clone(), is_recent: true.into(), is_suspended: false.into() });
        let heartbeats = &mut lock_mutex(&self.state).heartbeats;
        heartbeats.retain(|other| other.strong_count() > 0);
        heartbeats.push(Arc::downgrade(&heartbeat));
        heartbeat
    }

    /// `notify_ready` must follow.
    pub fn notify_reloading(&self) {
        if let Ok(now) = NotifyState::monotonic_usec_now() {
            send_notification(&[NotifyState::Reloading, now], Some(STATE_CHANGE_TIMEOUT));
        }
    }

    pub fn notify_ready(&self) {
        send_notification(&[NotifyState::Ready], Some(STATE_CHANGE_TIMEOUT));
    }

    pub fn notify_status(&self, text: String) {
        lock_mutex(&self.state).send_status(text);
    }

    pub fn notify_stopping(&self) {
        send_notification(&[NotifyState::Stopping], Some(STATE_CHANGE_TIMEOUT));
    }
}

impl NotifierState {
    fn send_status(&mut self, text: String) {
        let is_sent = send_notification(&[NotifyState::Status(&escape_control_chars(&text))], None);
        self.unsent_status = (!is_sent).then_some(text);
    }
}

impl Heartbeat {
    pub fn send_heartbeat(&self) {
        let Some(interval) = self.notifier.heartbeat_interval else { return };
        self.is_recent.store(true, Ordering::Relaxed);
        let mut state = lock_mutex(&self.notifier.state);
        if state.last_heartbeat.elapsed() < interval {
            return;
        }
        let heartbeats = Vec::from_iter(state.heartbeats.iter().filter_map(Weak::upgrade));
        if heartbeats
            .iter()
            .all(|other| other.is_recent.load(Ordering::Relaxed) || other.is_suspended.load(Ordering::Relaxed))
        {
            heartbeats.iter().for_each(|other| other.is_recent.store(false, Ordering::Relaxed));
            state.last_heartbeat = Instant::now();
            send_notification(&[NotifyState::Watchdog], None);
            if let Some(text) = state.unsent_status.take() {
                state.send_status(text);
            }
        }
    }

    /// A suspended thread counts as alive.
    pub fn set_suspended(&self, is_suspended: bool) {
        self.is_suspended.store(is_suspended, Ordering::Relaxed);
    }
}
