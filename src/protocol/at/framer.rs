//! Splits a byte stream into lines, prompts and message bodies, independently of read boundaries.

use super::{CTRL_Z, ESC};

/// Longer than any command, PDU or text-mode body. The rest of a longer frame is dropped.
const MAX_FRAME_LENGTH: usize = 4096;

/// The expected kind of frame, which determines its terminator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExpectedFrame {
    /// A line from a modem.
    Reply,
    /// The same, or the `>` prompt, which has no line end.
    Prompt,
    /// A command line from a host.
    Command,
    /// A message body from a host, up to Ctrl-Z or ESC.
    Body,
}

/// One frame of the stream. Lines may be empty.
#[derive(Debug, PartialEq, Eq)]
pub enum Frame<'a> {
    Line(&'a [u8]),
    Prompt,
    /// A body ended by Ctrl-Z.
    Body(&'a [u8]),
    /// A body ended by ESC.
    Cancelled,
    /// A line or body past the size limit.
    Overlong,
}

#[derive(Debug, Default)]
pub struct Framer {
    partial: Vec<u8>,
    /// `partial` was returned as a frame, and is cleared on the next call.
    is_consumed: bool,
    is_overlong: bool,
    /// The current frame contains a printable byte, including any that was dropped.
    has_text: bool,
    /// A prompt was the last byte of a read, so its space may start the next read.
    expects_space: bool,
}

impl Framer {
    /// Removes the next frame from `input`. `None` means that all of `input` was buffered.
    #[inline(always)]
    pub fn parse_next_frame<'a, 'input: 'a>(
        &'a mut self,
        input: &mut &'input [u8],
        expected_frame: ExpectedFrame,
    ) -> Option<Frame<'a>> {
        if self.is_consumed {
            self.clear();
        }
        if self.expects_space && !input.is_empty() {
            *input = input.trim_prefix(b" ");
            self.expects_space = false;
        }
        if matches!(expected_frame, ExpectedFrame::Reply | ExpectedFrame::Prompt) && self.partial.is_empty() {
            while let [b'\r' | b'\n', rest @ ..] = *input {
                *input = rest;
            }
        }
        if input.is_empty() {
            return None;
        }
        if expected_frame == ExpectedFrame::Prompt && self.take_prompt(input) {
            return Some(Frame::Prompt);
        }
        let end = match expected_frame {
            ExpectedFrame::Reply | ExpectedFrame::Prompt => input.iter().position(|byte| matches!(byte, b'\r' | b'\n')),
            ExpectedFrame::Command => input.iter().position(|&byte| byte == b'\r'),
            ExpectedFrame::Body => memchr::memchr2(CTRL_Z, ESC, input),
        };
        let Some(end) = end else {
            self.buffer_bytes(std::mem::take(input));
            return None;
        };
        let mut content = &input[..end];
        let terminator = input[end];
        *input = &input[end + 1..];
        if !self.partial.is_empty() || content.len() > MAX_FRAME_LENGTH {
            self.buffer_bytes(content);
            self.is_consumed = true;
            content = &self.partial;
        }
        Some(match terminator {
            ESC => Frame::Cancelled,
            _ if self.is_overlong => Frame::Overlong,
            CTRL_Z => Frame::Body(content),
            _ => Frame::Line(content),
        })
    }

    /// The buffered bytes of an incomplete frame.
    pub fn get_partial_frame(&self) -> &[u8] {
        if self.is_consumed { &[] } else { &self.partial }
    }

    /// Discards an incomplete frame.
    pub fn clear(&mut self) {
        self.partial.clear();
        self.is_consumed = false;
        self.is_overlong = false;
        self.has_text = false;
        self.expects_space = false;
    }

    /// A prompt is `>` with nothing but whitespace or line noise before it on its line.
    #[inline]
    fn take_prompt(&mut self, input: &mut &[u8]) -> bool {
        let first_index = input.iter().position(|byte| byte.is_ascii_graphic() || matches!(byte, b'\r' | b'\n'));
        let Some(first_index) = first_index.filter(|&index| input[index] == b'>' && !self.has_text) else {
            return false;
        };
        let rest = &input[first_index + 1..];
        *input = rest.trim_prefix(b" ");
        if !self.partial.is_empty() || rest.is_empty() {
            self.clear();
            self.expects_space = rest.is_empty();
        }
        true
    }

    #[inline(never)]
    fn buffer_bytes(&mut self, bytes: &[u8]) {
        let remaining_capacity = MAX_FRAME_LENGTH - self.partial.len();
        self.is_overlong |= bytes.len() > remaining_capacity;
        self.has_text |= bytes.iter().any(u8::is_ascii_graphic);
        self.partial.extend_from_slice(&bytes[..bytes.len().min(remaining_capacity)]);
    }
}
