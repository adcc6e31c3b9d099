//! Redacts PINs in a program's output, since programs log their configuration and their AT commands.

use std::sync::LazyLock;

use regex_lite::Regex;

use crate::config::profile::SimState;
use crate::config::run_config::RunConfig;
use crate::host::guard::{PIN_VARIABLE, is_pin};
use crate::protocol::at::PIN_PLACEHOLDER;
use crate::run::server::{SecretRedactor, TrafficRecorder};

static NAMED_PIN: LazyLock<Regex> = LazyLock::new(|| {
    let name = r"(?:^|[^a-z]|sim)(?:pin|puk|unlock(?:ing|ed)?|sim.?code)(?:.?code|2)?";
    Regex::new(&format!(r"(?i)({name}[^a-z\d]\D{{0,24}})\d{{4,8}}\b")).expect("a valid pattern")
});

/// The length of the shortest PIN.
const MIN_PIN_LENGTH: usize = 4;

pub fn redact_pins(line: &str, config: &RunConfig, traffic: &TrafficRecorder) -> String {
    let mut redactor = SecretRedactor::default();
    let mut bytes = Vec::new();
    for byte in line.bytes() {
        redactor.redact_byte(byte, &mut bytes);
    }
    let mut line = String::from_utf8_lossy(&bytes).into_owned();
    if !bytes.windows(MIN_PIN_LENGTH).any(|window| window.iter().all(u8::is_ascii_digit)) {
        return line;
    }
    // The regular expression is slow, and few lines have one of its keywords.
    let lowercase_line = line.to_lowercase();
    if ["pin", "puk", "unlock", "code"].iter().any(|keyword| lowercase_line.contains(keyword)) {
        line = NAMED_PIN.replace_all(&line, format!("${{1}}{PIN_PLACEHOLDER}")).into_owned();
    }
    let sim_config = &config.profile.sim;
    let sim_pin = (sim_config.state != SimState::Ready).then_some(sim_config.pin.as_str());
    let rig_pin = std::env::var(PIN_VARIABLE).unwrap_or_default();
    let known_numbers = traffic.iter_secret_numbers().chain(sim_pin).chain([rig_pin.trim()]);
    known_numbers.filter(|number| is_pin(number)).fold(line, |line, pin| line.replace(pin, PIN_PLACEHOLDER))
}
