//! The sender against the scripted modem and the simulated one, under a virtual clock, so that no test waits.

mod any_bytes;
mod delivery;
mod field_reports;
mod fixture;
#[allow(dead_code, unused_imports)]
#[path = "../../../tests/it/modem/mod.rs"]
mod modem;
mod negotiation;
mod recovery;
mod simulated;
mod startup;
mod transcripts;
