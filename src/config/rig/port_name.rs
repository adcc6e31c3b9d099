//! The address of a real modem.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use super::error::RigValueError;
use crate::base::parse::serde_as_text;

/// The options of pyserial's `rfc2217://` URLs, which labgrid prints. They configure pyserial only, and are ignored.
const PYSERIAL_OPTIONS: [&str; 4] = ["ign_set_control", "poll_modem", "timeout", "logging"];

#[derive(Clone, Debug, PartialEq)]
pub enum PortName {
    Device(PathBuf),
    /// A host and a port.
    Tcp(String),
    /// The host and port of a Telnet server with the COM port option.
    Rfc2217(String),
}

impl PortName {
    /// Returns `HOST:PORT`, or `None` for a device.
    pub fn get_socket_address(&self) -> Option<&str> {
        match self {
            PortName::Device(_) => None,
            PortName::Tcp(address) | PortName::Rfc2217(address) => Some(address),
        }
    }
}

fn has_port(address: &str) -> bool {
    address.rsplit_once(':').is_some_and(|(host, port)| !host.is_empty() && port.parse::<u16>().is_ok())
}

/// Returns the `HOST:PORT` of the text after `rfc2217://`.
fn parse_rfc2217_address(text: &str) -> Option<&str> {
    let (address, query) = text.split_once('?').unwrap_or((text, ""));
    let address = address.trim_suffix('/');
    let mut options = query.split_terminator('&').filter_map(|option| option.split('=').next());
    (has_port(address) && options.all(|option| PYSERIAL_OPTIONS.contains(&option))).then_some(address)
}

impl FromStr for PortName {
    type Err = RigValueError;

    fn from_str(input: &str) -> Result<PortName, RigValueError> {
        match input.trim().split_once("://") {
            Some((scheme, address)) if scheme.eq_ignore_ascii_case("tcp") && has_port(address) => {
                Ok(PortName::Tcp(address.to_owned()))
            }
            Some((scheme, text))
                if scheme.eq_ignore_ascii_case("rfc2217")
                    && let Some(address) = parse_rfc2217_address(text) =>
            {
                Ok(PortName::Rfc2217(address.to_owned()))
            }
            None if !input.trim().is_empty() && (input.contains('/') || !has_port(input)) => {
                Ok(PortName::Device(input.trim().into()))
            }
            _ => Err(RigValueError::Port(input.to_owned())),
        }
    }
}

impl fmt::Display for PortName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            PortName::Device(path) => path.display().fmt(f),
            PortName::Tcp(address) => write!(f, "tcp://{address}"),
            PortName::Rfc2217(address) => write!(f, "rfc2217://{address}"),
        }
    }
}

serde_as_text!(PortName, "a device, tcp://HOST:PORT or rfc2217://HOST:PORT, in quotes");
