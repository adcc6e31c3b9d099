//! The inputs of a run: profiles, scenarios and their combination.

pub mod numbering;
pub mod profile;
pub mod rig;
pub mod rules;
pub mod run_config;
pub mod scenario;
pub mod target_file;
