//! Hands one message to the program: as a JSON line, or through the target's `[[submit]]` steps.

use super::{Interruption, Operation, Phase, ProgramSupervisor};
use crate::base::text::format_excerpt;
use crate::config::scenario::MessageId;
use crate::config::target_file::{FileEncoding, SubmitStep};
use crate::host::process::child::LineReader;
use crate::host::process::{ProcessHost, http};

impl<'a> ProgramSupervisor<'a> {
    pub(super) fn begin_submission(&mut self) -> Option<Phase> {
        let uses_json_protocol = self.target.uses_json_protocol();
        let Some((id, message)) = self.queue.pop_front() else {
            if let Some(process) = self.processes.last_mut().filter(|_| self.is_queue_closed && uses_json_protocol) {
                process.finish_input();
            }
            return None;
        };
        self.submitted.pop_if(|(earlier_id, _)| !self.output.results.is_unacknowledged(*earlier_id));
        self.submitted.push((id, message.clone()));
        self.values.message = Some((id, message));
        self.output.results.add_message(id, &self.values);
        if uses_json_protocol {
            self.queue_line(self.json_request.render(&self.values));
        }
        Some(Phase::Submitting { id, step_index: 0 })
    }

    fn queue_line(&mut self, line: String) {
        if let Some(process) = self.processes.last_mut() {
            process.queue_input(&(line + "\n"));
        }
    }

    /// Starts or continues `step` for the message `id`. Returns whether it is done.
    pub(super) fn run_step(
        &mut self,
        step: &'a SubmitStep,
        id: MessageId,
        is_last: bool,
        host: &mut impl ProcessHost,
    ) -> Result<bool, Interruption> {
        let make_rejection = |reason: String| Interruption::Rejected(id, reason);
        match step {
            SubmitStep::File { path, content, encoding } => {
                let bytes = encode_text(content.render(&self.values), *encoding);
                let path = self.directory.write_file(&path.render(&self.values), &bytes);
                host.record_file_write(&path.map_err(|error| make_rejection(error.to_string()))?);
            }
            SubmitStep::Line(line) => self.queue_line(line.render(&self.values)),
            SubmitStep::Http { url, body } => {
                let Some(Operation::HttpRequest(response)) = &mut self.operation else {
                    let body =
                        body.as_ref().map(|(content_type, body)| (content_type.as_str(), body.render(&self.values)));
                    let stream = http::send_request(&url.render(&self.values), body)
                        .map_err(|error| make_rejection(error.to_string()))?;
                    self.operation = Some(Operation::HttpRequest(LineReader::from_stream(Some(stream.into()))));
                    return Ok(false);
                };
                let mut lines = Vec::new();
                response.read_lines(&mut lines);
                if lines.is_empty() && response.get_descriptor().is_some() {
                    return Ok(false);
                }
                self.operation = None;
                host.wait_for_close();
                let status_line = lines.first().map_or("", String::as_str);
                if !http::is_success(status_line) {
                    lines.iter().for_each(|line| self.output.recent_output.add_line(line));
                    return Err(make_rejection(format!("the HTTP response was {}", format_excerpt(status_line))));
                }
            }
            SubmitStep::Command { command, stdin, capture } => {
                let Some((exit_code, description)) = self.run_command(command, stdin, capture.as_ref(), host)? else {
                    return Ok(false);
                };
                if is_last {
                    self.output.results.handle_exit_code(id, exit_code);
                } else if exit_code != 0 {
                    return Err(make_rejection(description));
                } else if let Some(pattern) = capture {
                    let captured = self.output.search_result.take();
                    self.values.captured =
                        captured.ok_or_else(|| make_rejection(format!("no output matched `{pattern}`")))?;
                }
            }
        }
        Ok(true)
    }
}

fn encode_text(text: String, encoding: FileEncoding) -> Vec<u8> {
    const BYTE_ORDER_MARK: u16 = 0xfeff;
    match encoding {
        FileEncoding::Utf8 => text.into_bytes(),
        FileEncoding::Utf16 => {
            [BYTE_ORDER_MARK].into_iter().chain(text.encode_utf16()).flat_map(u16::to_be_bytes).collect()
        }
    }
}
