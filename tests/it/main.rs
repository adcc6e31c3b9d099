//! Tests through the public API and the binary, with one module per topic.

mod architecture;
mod browser;
mod check;
mod command_line;
mod daemon;
mod expect;
mod inputs;
mod judge;
mod library;
#[allow(dead_code, unused_imports)]
mod modem;
mod oracle;
mod outside;
mod outside_programs;
mod outside_targets;
mod pdu;
mod planted;
mod planted_sender;
mod routes;
mod run;
mod shrink;
mod stats;
mod support;
mod sweep;
