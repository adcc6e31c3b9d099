//! The errors of parsing values of the rig file and their flags.

#[derive(Debug, thiserror::Error)]
pub enum RigValueError {
    #[error("`{0}` is not a port: give a device such as /dev/ttyUSB2, rfc2217://HOST:PORT, or tcp://HOST:PORT")]
    Port(String),
    #[error("`{0}` is not an address such as 127.0.0.1:9477, or a port alone")]
    ListenAddress(String),
    #[error("`{0}` is not a size with a unit, such as 100MB")]
    Size(String),
}
