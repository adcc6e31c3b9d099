//! The `[daemon]` table of the rig file. `docs/daemon.md` describes each key.

use std::fmt;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::str::FromStr;

use bytesize::ByteSize;
use serde::Deserialize;

use super::error::RigValueError;
use crate::base::parse::serde_as_text;
use crate::base::time::Span;
use crate::config::scenario::ModemName;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DaemonSection {
    pub profiles: Vec<String>,
    pub messages: Option<u32>,
    pub every: Option<Span>,
    pub log_dir: PathBuf,
    /// The total size allowed for prunable logs: those of simulated runs that passed or repeated a known failure.
    pub keep: Size,
    pub listen: Option<Listen>,
    /// Host names that the status page accepts, in addition to `localhost` and IP addresses.
    pub hosts: Vec<String>,
    /// A built-in target or a target file, which replaces the built-in sender.
    pub target: Option<String>,
    pub receiver: Option<ModemName>,
    /// A program and its arguments, as is `on_recovery`.
    pub on_failure: Vec<String>,
    pub on_recovery: Vec<String>,
}

impl Default for DaemonSection {
    fn default() -> DaemonSection {
        DaemonSection {
            profiles: Vec::new(),
            messages: None,
            every: None,
            log_dir: "runs".into(),
            keep: Size(ByteSize::mb(100)),
            listen: None,
            hosts: Vec::new(),
            target: None,
            receiver: None,
            on_failure: Vec::new(),
            on_recovery: Vec::new(),
        }
    }
}

/// The address of the status page. A port without a host means loopback.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Listen(pub SocketAddr);

impl FromStr for Listen {
    type Err = RigValueError;

    fn from_str(input: &str) -> Result<Listen, RigValueError> {
        let text = input.trim().to_lowercase();
        let port = text.strip_prefix("localhost:").or(text.strip_prefix(':')).unwrap_or(&text);
        let address = port.parse().map(|port: u16| (Ipv4Addr::LOCALHOST, port).into()).or_else(|_| text.parse());
        address.map(Listen).map_err(|_| RigValueError::ListenAddress(input.to_owned()))
    }
}

impl fmt::Display for Listen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

serde_as_text!(Listen, "an address in quotes, such as \"127.0.0.1:9477\"");

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Size(ByteSize);

impl Size {
    pub fn as_bytes(self) -> u64 {
        self.0.as_u64()
    }
}

impl FromStr for Size {
    type Err = RigValueError;

    fn from_str(input: &str) -> Result<Size, RigValueError> {
        // A bare number would mean bytes, and so remove nearly every log.
        let size = input.trim().parse().ok().filter(|_| input.contains(char::is_alphabetic));
        size.map(Size).ok_or_else(|| RigValueError::Size(input.to_owned()))
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.display().si().fmt(f)
    }
}

serde_as_text!(Size, "a size with a unit, in quotes, such as \"100MB\"");
