//! The run loop that connects the simulated modem to an endpoint, for external senders and for `serve`.

use std::io;
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use super::control::handle_request;
use super::traffic_recorder::TrafficRecorder;
use crate::base::time::{Span, Time, min_deadline};
use crate::checker::recorder::Recorder;
use crate::event::{Event, Side};
use crate::host::clock::{Clock, WaitList, WallClock};
use crate::host::line_socket::LineSocket;
use crate::host::transport::Endpoint;
use crate::run::RealTimeModem;
use crate::sim::ModemOutput;

/// The maximum real time before an event is flushed. A flush at every step would halve a fast client's throughput.
const FLUSH_INTERVAL: Span = Span::millis(50);
/// A client that writes this often is polled without sleeping, since a wake-up costs more than serving it.
const BUSY_POLL_INTERVAL: Duration = Duration::from_micros(150);
/// A client that floods the modem delays a control request by at most this many reads.
const READS_BEFORE_REQUEST_MAX: usize = 256;

/// A task that runs in the modem server's loop, and that decides when the loop ends.
pub trait ServerTask<C: Clock> {
    /// Runs the actions that are due at `now`. `Continue` holds the deadline for the next call.
    fn advance_task(
        &mut self,
        now: Time,
        server: &mut ModemServer<'_, C>,
        recorder: &mut Recorder,
    ) -> ControlFlow<(), Option<Time>>;

    /// Whether `advance_task` also runs before the client's input is served, because it affects that input's outcome.
    fn precedes_input(&self) -> bool {
        false
    }

    /// Adds the descriptors for which `advance_task` must be called.
    fn add_descriptors<'s>(&'s self, descriptors: &mut WaitList<'s>);
}

pub struct ModemServer<'a, C> {
    pub clock: C,
    pub simulator: RealTimeModem<'a>,
    pub traffic: TrafficRecorder,
    /// Whether a client has written anything.
    pub has_received: bool,
    /// When it last did, on `clock`.
    pub last_input_time: Time,
    /// Set by a `crash` outcome, and cleared by the task when it restarts the client. Meanwhile its input is discarded.
    pub is_client_down: bool,
    endpoint: Endpoint,
    control: Option<LineSocket>,
    buffer: Vec<u8>,
    /// When the oldest events that the log has not flushed were recorded.
    unflushed_since: Option<Instant>,
    last_input_at: Instant,
    has_fast_client: bool,
}

impl<'a, C: Clock> ModemServer<'a, C> {
    pub fn new(clock: C, simulator: RealTimeModem<'a>, endpoint: Endpoint) -> ModemServer<'a, C> {
        ModemServer {
            clock,
            simulator,
            traffic: TrafficRecorder::default(),
            has_received: false,
            last_input_time: Time::START,
            is_client_down: false,
            endpoint,
            control: None,
            buffer: Vec::new(),
            unflushed_since: Some(Instant::now()),
            last_input_at: Instant::now(),
            has_fast_client: false,
        }
    }

    /// Also serves the requests on `socket`.
    pub fn attach_control_socket(&mut self, socket: LineSocket) {
        self.simulator.modem.open_journal();
        self.control = Some(socket);
    }

    /// Serves the modem until `task` ends or a stop is requested. Fails if the port or the clock does.
    pub fn run(&mut self, task: &mut impl ServerTask<C>, recorder: &mut Recorder) -> io::Result<()> {
        let mut now = self.clock.get_time();
        while !self.simulator.cancel_token.is_cancelled()
            && let ControlFlow::Continue(deadline) = task.advance_task(now, self, recorder)
        {
            let mut descriptors = WaitList::default();
            task.add_descriptors(&mut descriptors);
            let has_control_input = self.wait_for_client(deadline, descriptors)?;
            now = self.clock.get_time();
            let has_ended =
                task.precedes_input() && !self.buffer.is_empty() && task.advance_task(now, self, recorder).is_break();
            self.serve_input(now, has_control_input, recorder)?;
            if has_ended {
                break;
            }
        }
        Ok(())
    }

    /// Drops the clock, and with it any processes that run on it.
    pub fn into_simulator(self) -> RealTimeModem<'a> {
        self.simulator
    }

    /// Processes the client's pending input without blocking.
    pub fn drain_input(&mut self, recorder: &mut Recorder) -> io::Result<()> {
        let has_control_input = self.wait_for_client(Some(self.clock.get_time()), WaitList::default())?;
        self.serve_input(self.clock.get_time(), has_control_input, recorder)
    }

    /// Waits for the client, the modem, one of `descriptors` or `deadline`. Stores the client's bytes in `buffer`, and
    /// returns whether the control socket is ready.
    fn wait_for_client(&mut self, deadline: Option<Time>, descriptors: WaitList<'_>) -> io::Result<bool> {
        let deadline = min_deadline(deadline, self.get_own_deadline());
        let mut descriptors: WaitList<'_> = descriptors;
        self.simulator.add_descriptors(&mut descriptors);
        let first_control_index = descriptors.count_descriptors();
        if let Some(control) = &self.control {
            control.add_descriptors(&mut descriptors);
        }
        let control_indexes = first_control_index..descriptors.count_descriptors();
        self.buffer.clear();
        let readiness =
            self.endpoint.wait_for_input(&mut self.clock, deadline, descriptors, control_indexes, &mut self.buffer)?;
        Ok(readiness.is_watched_ready)
    }

    fn serve_input(&mut self, now: Time, has_control_input: bool, recorder: &mut Recorder) -> io::Result<()> {
        self.serve_client(now, recorder)?;
        if has_control_input {
            self.serve_control_requests(now, recorder)?;
        }
        if self.unflushed_since.get_or_insert_with(Instant::now).elapsed() >= FLUSH_INTERVAL.into() {
            self.unflushed_since = None;
            // The log keeps its error, which is reported at the end of the run.
            _ = recorder.flush();
        }
        Ok(())
    }

    /// Runs the modem's due actions, passes it the client's bytes from `buffer`, and sends its output.
    #[inline]
    fn serve_client(&mut self, now: Time, recorder: &mut Recorder) -> io::Result<()> {
        self.simulator.poll_once(now, recorder);
        if !self.buffer.is_empty() && !self.is_client_down {
            self.has_received = true;
            self.last_input_time = now;
            self.has_fast_client = self.last_input_at.elapsed() < BUSY_POLL_INTERVAL;
            self.last_input_at = Instant::now();
            self.clock.record_exchange();
            self.traffic.handle_client_bytes(now, &self.buffer, &mut self.simulator.modem, recorder);
            self.simulator.poll_once(now, recorder);
        }
        self.send_modem_output(now, recorder)
    }

    /// A request takes effect after everything that the client wrote to the modem before it. Its response follows the
    /// modem output that it causes at once.
    #[cold]
    fn serve_control_requests(&mut self, now: Time, recorder: &mut Recorder) -> io::Result<()> {
        let Some(mut control) = self.control.take() else { return Ok(()) };
        control.read_requests();
        // The wall clock polls without running a program that is under virtual time.
        let mut wall_clock = WallClock::start();
        for _ in 0..READS_BEFORE_REQUEST_MAX {
            self.buffer.clear();
            let descriptors = WaitList::default();
            let readiness = self.endpoint.wait_for_input(
                &mut wall_clock,
                Some(Time::START),
                descriptors,
                0..0,
                &mut self.buffer,
            )?;
            if !readiness.has_client_activity {
                break;
            }
            self.serve_client(now, recorder)?;
        }
        control.handle_requests(|line, output| {
            handle_request(now, line, &mut self.simulator.modem, recorder, output);
            self.simulator.poll_once(now, recorder);
        });
        self.send_modem_output(now, recorder)?;
        // A client that has its response can read the log and the trace up to this point. The log keeps any error.
        _ = recorder.flush();
        if control.flush_responses() {
            self.clock.expect_reads();
        }
        self.control = Some(control);
        Ok(())
    }

    /// Nothing that depends on the wall clock may wake a virtual one.
    fn get_own_deadline(&self) -> Option<Time> {
        if self.simulator.modem.has_output() {
            return Some(Time::START);
        }
        if C::IS_VIRTUAL {
            return self.simulator.poll_timeout();
        }
        if self.has_fast_client && self.last_input_at.elapsed() < BUSY_POLL_INTERVAL {
            std::thread::yield_now();
            return Some(Time::START);
        }
        let flush_deadline = self.unflushed_since.map(|since| {
            let remaining = Duration::from(FLUSH_INTERVAL).saturating_sub(since.elapsed());
            self.clock.get_time() + Span::from(remaining).times(self.simulator.clock.get_speed())
        });
        min_deadline(flush_deadline, self.simulator.poll_timeout())
    }

    fn send_modem_output(&mut self, now: Time, recorder: &mut Recorder) -> io::Result<()> {
        while let Some(output) = self.simulator.modem.poll_output(&mut self.buffer) {
            match output {
                ModemOutput::SenderCrash => self.is_client_down = true,
                ModemOutput::Bytes => {
                    self.endpoint.queue_output(&self.buffer);
                    self.traffic.handle_modem_bytes(now, &self.buffer, recorder);
                }
                ModemOutput::PortLost => {
                    self.endpoint.flush_output(&mut self.clock);
                    self.endpoint.disconnect();
                    self.clock.wait_for_close();
                    self.traffic.handle_port_lost();
                    recorder.record_event(now, Side::Sim, Event::PortLost {});
                }
                ModemOutput::PortRestored => {
                    self.endpoint.reconnect()?;
                    recorder.record_event(now, Side::Sim, Event::PortOpened {});
                }
            }
        }
        self.endpoint.flush_output(&mut self.clock);
        Ok(())
    }
}
