//! All code that calls the operating system: signals, transports, the guarded port and child processes.

#[cfg(not(unix))]
compile_error!("the host module has a Unix implementation only");

#[cfg(unix)]
pub mod cancel;
#[cfg(unix)]
pub mod channel;
pub mod clock;
#[cfg(unix)]
pub mod fs;
pub mod guard;
pub mod line_socket;
#[cfg(unix)]
pub mod port_lock;
pub mod ports;
pub mod process;
pub mod rig_command;
#[cfg(unix)]
pub mod service_manager;
#[cfg(unix)]
pub mod signal;
pub mod stdin;
pub mod transport;
#[cfg_attr(not(virtual_time), path = "virtual_time/unsupported.rs")]
pub mod virtual_time;
