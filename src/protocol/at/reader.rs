//! The public parser for a modem's output, for users' own senders.

use super::{Cause, ExpectedFrame, Frame, Framer, Line};

/// One item of a modem's output.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reply {
    /// The `>` that requests a message's body.
    Prompt,
    /// `OK`. After Ctrl-Z it does not confirm the submission.
    Ok,
    /// `ERROR`, `+CMS ERROR`, `+CME ERROR` or a vendor-specific equivalent.
    Error(Cause),
    /// `+CMGS: n`, the only confirmation of a submission. Of a value above 255, this is the low eight bits.
    Reference(u8),
    /// A line that a modem prints only as it starts. Its settings are lost.
    Restarted,
    /// Any other line, such as an echo, a URC or the response to a query.
    Other(String),
}

/// Parses a modem's bytes into replies, independently of how reads split them, and discards line noise.
///
/// ```
/// use gsmrig::{Reply, ReplyReader};
///
/// let mut reader = ReplyReader::default();
/// assert_eq!(reader.read(b"\r\n> ", true), [Reply::Prompt]);
/// assert_eq!(reader.read(b"\r\n+CMG", false), []);
/// assert_eq!(reader.read(b"S: 7\r\n\r\nOK\r\n", false), [Reply::Reference(7), Reply::Ok]);
/// ```
#[derive(Debug, Default)]
pub struct ReplyReader(Framer);

impl ReplyReader {
    /// Returns the replies that `bytes` complete. A `>` is a prompt only if `prompt_is_due`, since a text may start with it.
    pub fn read(&mut self, mut bytes: &[u8], prompt_is_due: bool) -> Vec<Reply> {
        let mut replies = Vec::new();
        let mut expected_frame = if prompt_is_due { ExpectedFrame::Prompt } else { ExpectedFrame::Reply };
        while let Some(frame) = self.0.parse_next_frame(&mut bytes, expected_frame) {
            match frame {
                Frame::Prompt => {
                    expected_frame = ExpectedFrame::Reply;
                    replies.push(Reply::Prompt);
                }
                Frame::Line(line) => replies.extend(Reply::from_line(line)),
                _ => {}
            }
        }
        replies
    }
}

impl Reply {
    fn from_line(line: &[u8]) -> Option<Reply> {
        Some(match Line::parse(line) {
            Line::Ok => Reply::Ok,
            Line::Error(cause) => Reply::Error(cause),
            Line::Reference(reference) => Reply::Reference(reference),
            Line::Banner => Reply::Restarted,
            _ => {
                let text = &line[line.iter().position(u8::is_ascii_graphic)?..];
                Reply::Other(String::from_utf8_lossy(text.trim_ascii_end()).into_owned())
            }
        })
    }
}
