//! A scripted modem on a real pseudo-terminal or on loopback TCP. It shares no AT code with the simulator.
//!
//! ```ignore
//! let modem = Script::new().with_submission_actions([accept_submission(), refuse_submission(42)]).start(TransportKind::Pty);
//! workspace.run_command(&format!("run {}", modem.format_flags())).assert_exit_code(0);
//! assert_eq!(modem.get_state().submissions.len(), 4);
//! ```

mod mock_modem;
mod transport;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

pub use mock_modem::{MockModem, State, Submission, encode_status_report, encode_text_deliver, make_timestamp};
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use transport::TestTransport;
pub use transport::TransportKind;

/// The SIM's own number. A message to it is delivered to this modem.
pub const OWN_NUMBER: &str = "+447700900123";
pub const IMEI: &str = "490154203237518";
pub const IMSI: &str = "001010123456789";
pub const OK: &str = "\r\nOK\r\n";
pub const ERROR: &str = "\r\nERROR\r\n";

/// One action of the modem. It reads no input while actions are pending.
#[derive(Clone, Debug)]
pub enum Action {
    Write(Vec<u8>),
    Wait(Duration),
    /// Discards the host's unread input.
    DiscardInput,
    /// The network accepts the latest submission. Its inbound copy and status report follow the pending actions.
    Accept,
    /// `+CMGS` with the latest submission's reference, and `OK`.
    Confirm,
    /// Settings are lost and the SIM locks again. No start-up banner is written.
    Restart,
    Unplug(Duration),
    /// Writes the bytes repeatedly, for the duration.
    Flood(Vec<u8>, Duration),
}

pub fn write_output(bytes: impl AsRef<[u8]>) -> Action {
    Action::Write(bytes.as_ref().to_vec())
}

pub fn wait_millis(millis: u64) -> Action {
    Action::Wait(Duration::from_millis(millis))
}

pub fn unplug_port(millis: u64) -> Action {
    Action::Unplug(Duration::from_millis(millis))
}

pub fn accept_submission() -> Vec<Action> {
    vec![Action::Accept, Action::Confirm]
}

pub fn refuse_submission(code: u16) -> Vec<Action> {
    vec![write_output(format!("\r\n+CMS ERROR: {code}\r\n"))]
}

type OnCommand = Box<dyn FnMut(&str, &mut State) -> Option<Vec<Action>> + Send>;
type OnSubmission = Box<dyn FnMut(&mut State) -> Vec<Action> + Send>;

/// Overrides of the default modem behaviour, which accepts every submission.
pub struct Script {
    state: State,
    on_commands: Vec<OnCommand>,
    on_submission: OnSubmission,
    split_rng: Option<ChaCha8Rng>,
}

impl Script {
    pub fn new() -> Script {
        Script {
            state: State::new(),
            on_commands: Vec::new(),
            on_submission: Box::new(|_| accept_submission()),
            split_rng: None,
        }
    }

    /// Changes the initial state.
    pub fn with_state(mut self, change: impl FnOnce(&mut State)) -> Script {
        change(&mut self.state);
        self
    }

    pub fn with_pin(self, pin: &str) -> Script {
        self.with_state(|state| {
            state.pin = Some(pin.to_owned());
            state.locked = true;
        })
    }

    /// Stores an unread message from a third party.
    pub fn with_stored_message(self, from: &str, text: &str) -> Script {
        self.with_state(|state| _ = state.store_pdu(encode_text_deliver(from, text)))
    }

    /// The actions for each of the first submissions. Later ones are accepted.
    pub fn with_submission_actions(self, script: impl IntoIterator<Item = Vec<Action>>) -> Script {
        let mut script: VecDeque<_> = script.into_iter().collect();
        self.on_submission(move |_| script.pop_front().unwrap_or_else(accept_submission))
    }

    /// Called at each Ctrl-Z, when the submission is the last of `State::submissions`.
    pub fn on_submission(mut self, actions: impl FnMut(&mut State) -> Vec<Action> + Send + 'static) -> Script {
        self.on_submission = Box::new(actions);
        self
    }

    /// Responds to every command that starts with `prefix` with exactly `bytes`, without executing it.
    pub fn with_response(self, prefix: &'static str, bytes: impl AsRef<[u8]>) -> Script {
        let action = write_output(bytes);
        self.on_command(move |command, _| command.starts_with(prefix).then(|| vec![action.clone()]))
    }

    /// `None` passes the command to the next override, and finally to the default behaviour.
    pub fn on_command(
        mut self,
        actions: impl FnMut(&str, &mut State) -> Option<Vec<Action>> + Send + 'static,
    ) -> Script {
        self.on_commands.push(Box::new(actions));
        self
    }

    /// Splits all output into chunks whose lengths are drawn from `seed`.
    pub fn with_split_output(mut self, seed: u64) -> Script {
        self.split_rng = Some(ChaCha8Rng::seed_from_u64(seed));
        self
    }

    /// Returns the modem, its state and the output-splitting RNG, for a caller that provides its own clock.
    pub fn into_parts(self) -> (MockModem, State, Option<ChaCha8Rng>) {
        (MockModem::new(self.on_commands, self.on_submission), self.state, self.split_rng)
    }

    pub fn start(self, transport_kind: TransportKind) -> Modem {
        let (transport, port) = TestTransport::open(transport_kind);
        let (modem, state, split_rng) = self.into_parts();
        let state = Arc::new(Mutex::new(state));
        let modem_thread = ModemThread { transport, modem, state: state.clone(), split_rng, input: VecDeque::new() };
        Modem { port, state, thread: Some(thread::spawn(|| modem_thread.serve_port())) }
    }
}

/// A running modem. Dropping it removes the port.
pub struct Modem {
    /// The value for `--port`.
    pub port: String,
    state: Arc<Mutex<State>>,
    thread: Option<JoinHandle<()>>,
}

impl Modem {
    pub fn format_flags(&self) -> String {
        format!("--port {} --to {OWN_NUMBER}", self.port)
    }

    /// A copy of the current state.
    pub fn get_state(&self) -> State {
        self.lock_state().clone()
    }

    /// The modem is paused while the lock is held.
    pub fn lock_state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Queues unsolicited actions.
    pub fn queue_actions(&self, actions: impl IntoIterator<Item = Action>) {
        self.lock_state().pending.extend(actions);
    }

    #[track_caller]
    pub fn wait_until(&self, condition: impl Fn(&State) -> bool) {
        let started = Instant::now();
        while !condition(&self.lock_state()) {
            assert!(started.elapsed() < Duration::from_secs(60), "the condition timed out: {:#?}", self.get_state());
            thread::sleep(Duration::from_millis(2));
        }
    }
}

impl Drop for Modem {
    fn drop(&mut self) {
        if let Ok(mut state) = self.state.lock() {
            state.is_stopped = true;
        }
        let has_succeeded = self.thread.take().unwrap().join().is_ok();
        assert!(has_succeeded || thread::panicking(), "the modem's script panicked");
    }
}

struct ModemThread {
    transport: TestTransport,
    modem: MockModem,
    state: Arc<Mutex<State>>,
    split_rng: Option<ChaCha8Rng>,
    input: VecDeque<u8>,
}

impl ModemThread {
    fn serve_port(mut self) {
        let start = Instant::now();
        while self.is_running() {
            self.state.lock().unwrap().now = start.elapsed();
            let next = self.state.lock().unwrap().pop_action();
            if let Some(action) = next {
                self.perform_action(action);
            } else if let Some(byte) = self.input.pop_front() {
                self.modem.handle_byte(byte, &mut self.state.lock().unwrap());
            } else {
                self.input.extend(self.transport.read());
            }
        }
    }

    fn is_running(&self) -> bool {
        !self.state.lock().unwrap().is_stopped
    }

    fn perform_action(&mut self, action: Action) {
        let sleep_briefly = |_: &mut ModemThread| thread::sleep(Duration::from_millis(2));
        match action {
            Action::Write(bytes) => self.write(&bytes),
            Action::Wait(duration) => self.repeat_for(duration, sleep_briefly),
            Action::Flood(bytes, duration) => self.repeat_for(duration, |modem| modem.transport.write(&bytes)),
            Action::Unplug(duration) => {
                self.transport.unplug_port();
                self.repeat_for(duration, sleep_briefly);
                self.transport.plug_port();
            }
            Action::DiscardInput => {
                while !self.transport.read().is_empty() {}
                self.input.clear();
            }
            Action::Accept | Action::Restart | Action::Confirm => self.state.lock().unwrap().perform_action(&action),
        }
    }

    fn repeat_for(&mut self, duration: Duration, mut step: impl FnMut(&mut ModemThread)) {
        let started = Instant::now();
        while started.elapsed() < duration && self.is_running() {
            step(self);
        }
    }

    fn write(&mut self, mut bytes: &[u8]) {
        while let Some(split_rng) = self.split_rng.as_mut().filter(|_| !bytes.is_empty()) {
            let (chunk, rest) = bytes.split_at(bytes.len().min(1 + split_rng.next_u32() as usize % 9));
            self.transport.write(chunk);
            thread::sleep(Duration::from_micros(300));
            bytes = rest;
        }
        self.transport.write(bytes);
    }
}
