//! The formatting of output: echo, information responses, URCs and final results (V.250 5.7).

use std::fmt::NumBuffer;

use super::SimModem;
use super::state::ModemState;
use crate::base::time::Time;
use crate::protocol::at::Cause;

impl SimModem<'_> {
    /// Echoes every received byte, Ctrl-Z and ESC included (V.250 5.2.3, TS 27.005 4.3).
    #[inline]
    pub(super) fn echo_input(&mut self, now: Time, bytes: &[u8]) {
        let is_echo_on = self.settings.echo && self.input.autobaud_line_count == 0;
        if is_echo_on || self.behavior.echoes_body_with_echo_off && self.state.is_reading_body() {
            // The LF of a CR LF would be echoed after the response, where no host expects it.
            let follows_return = std::mem::replace(&mut self.input.has_echoed_return, bytes.ends_with(b"\r"));
            self.output.write(now, bytes.strip_prefix(b"\n").filter(|_| follows_return).unwrap_or(bytes));
        }
    }

    /// Writes the concatenation of `chunks` as one line.
    #[inline(always)]
    pub(in crate::sim) fn write_line(&mut self, now: Time, chunks: &[&[u8]]) {
        self.output.write_random_noise(now);
        if self.settings.verbose {
            self.output.write(now, b"\r\n");
        }
        if self.behavior.line_rewrites.is_empty() {
            for chunk in chunks {
                self.output.write(now, chunk);
            }
        } else {
            self.write_rewritten_text(now, chunks);
        }
        self.output.write(now, b"\r\n");
    }

    #[cold]
    fn write_rewritten_text(&mut self, now: Time, chunks: &[&[u8]]) {
        let mut text = chunks.concat();
        for (prefix, replacement) in &self.behavior.line_rewrites {
            if text.starts_with(prefix.as_bytes()) {
                text.splice(..prefix.len(), replacement.bytes());
            }
        }
        self.output.write(now, &text);
    }

    pub(in crate::sim) fn write_info_response(&mut self, now: Time, chunks: &[&[u8]]) {
        if self.behavior.writes_urcs_inside_responses && self.rng.sample_one_in(2) {
            self.write_random_urc(now);
        }
        self.write_line(now, chunks);
    }

    pub(super) fn write_random_urc(&mut self, now: Time) {
        let urc = self.rng.choose_item(self.get_vendor_spec().urcs);
        self.write_line(now, &[urc.as_bytes()]);
    }

    /// Writes the final result, returns to command state, and writes the indications that were buffered meanwhile.
    pub(in crate::sim) fn complete_command(&mut self, now: Time, result: Result<(), Cause>) {
        self.state = ModemState::Command;
        self.write_final_result(now, result);
        self.flush_indications(now);
    }

    #[inline]
    pub(super) fn write_final_result(&mut self, now: Time, result: Result<(), Cause>) {
        match result {
            _ if self.settings.quiet => {}
            Ok(()) if self.settings.verbose => self.write_line(now, &[b"OK"]),
            Ok(()) => self.output.write(now, b"0\r"),
            Err(cause) => self.write_error(now, cause),
        }
    }

    fn write_error(&mut self, now: Time, cause: Cause) {
        let error_mode = self.settings.error_mode;
        let shows_cme_code = !self.behavior.hides_error_codes && error_mode > 0;
        let shows_cms_code =
            shows_cme_code || !self.behavior.hides_error_codes && !self.get_vendor_spec().cmee_controls_cms_errors;
        let (prefix, code) = match cause {
            Cause::Cms(code) if shows_cms_code => (b"+CMS ERROR: ", code),
            Cause::Cme(code) if shows_cme_code => (b"+CME ERROR: ", code),
            _ if self.settings.verbose => return self.write_line(now, &[b"ERROR"]),
            _ => return self.output.write(now, b"4\r"),
        };
        let is_verbose = error_mode == 2 || self.behavior.forces_verbose_errors;
        let description = if is_verbose { cause.get_description() } else { None };
        let mut digits = NumBuffer::new();
        self.write_line(now, &[prefix, description.unwrap_or_else(|| code.format_into(&mut digits)).as_bytes()]);
    }
}
