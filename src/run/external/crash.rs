//! Carries out a `crash` outcome on an external program: kills it, and starts it again after a delay.

use std::io;

use crate::base::time::{Span, Time};
use crate::checker::recorder::Recorder;
use crate::config::profile::CrashPoint;
use crate::event::{Event, Side};
use crate::host::process::{ProcessHost, ProgramSupervisor};
use crate::run::server::ModemServer;

/// How long the kill waits for a submit step that is in progress. If that step were interrupted, the program might
/// have stored the message, and would be given it twice. It is not scaled by `--speed`.
const SUBMIT_STEP_TIMEOUT: Span = Span::millis(200);

#[derive(Clone, Copy, Default)]
pub enum CrashPhase {
    #[default]
    Running,
    /// The modem ignores the program, which is killed at this time at the latest.
    KillDue(Time),
    /// The processes are killed, and the events that they have caused are yet to be recorded.
    Killed,
    RestartDue(Time),
}

impl CrashPhase {
    /// Takes the next step of a crash if it is due. Returns the time of the following one.
    pub fn advance_crash<H: ProcessHost>(
        &mut self,
        now: Time,
        speed: u32,
        supervisor: &mut ProgramSupervisor<'_>,
        server: &mut ModemServer<'_, H>,
        recorder: &mut Recorder,
    ) -> io::Result<Option<Time>> {
        if matches!(self, CrashPhase::Running) && server.is_client_down {
            *self = CrashPhase::KillDue(now + SUBMIT_STEP_TIMEOUT.times(speed.into()));
        }
        Ok(match *self {
            CrashPhase::Running => None,
            CrashPhase::KillDue(deadline) => {
                let is_submitting = supervisor.pause_submissions();
                if is_submitting && now < deadline {
                    return Ok(Some(deadline));
                }
                supervisor.kill_program(&mut server.clock)?;
                *self = CrashPhase::Killed;
                Some(now)
            }
            CrashPhase::RestartDue(restart_at) if now >= restart_at => {
                *self = CrashPhase::Running;
                server.is_client_down = false;
                recorder.record_event(now, Side::Sim, Event::Restarted {});
                for message in supervisor.restart_program(now) {
                    recorder.record_event(now, Side::Sim, Event::Queued { message });
                }
                None
            }
            CrashPhase::Killed => Some(now),
            CrashPhase::RestartDue(restart_at) => Some(restart_at),
        })
    }

    /// Records the kill. Call it after the program's last reports have been recorded, because they precede it.
    pub fn record_kill(&mut self, now: Time, recorder: &mut Recorder) {
        if matches!(self, CrashPhase::Killed) {
            *self = CrashPhase::RestartDue(now + CrashPoint::RESTART_DELAY);
            recorder.record_event(now, Side::Sim, Event::Killed {});
        }
    }
}
