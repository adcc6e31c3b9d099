//! Limits on input sizes. `docs/limits.md` states them for users.

const MIB: u64 = 1 << 20;

pub const SETTINGS_FILE_BYTES: u64 = MIB;
pub const SCENARIO_FILE_BYTES: u64 = 32 * MIB;
/// The tokens that are parsed at once: those of one message of a scenario, or of all its other content.
pub const TOML_TOKENS: usize = 500_000;
/// The first line of a log holds the whole scenario.
pub const LOG_HEADER_BYTES: u64 = 512 * MIB;
pub const LOG_LINE_BYTES: u64 = 4 * MIB;
pub const MESSAGES: u32 = 1_000_000;
pub const INCOMING_MESSAGES: u32 = 10_000;
/// The size of a compiled `reply` pattern.
pub const REPLY_PATTERN_BYTES: usize = 1 << 16;
/// The maximum number of characters that fit 255 parts in any alphabet.
pub const GENERATED_LENGTH: u32 = 255 * 33;
/// The message count times the maximum length.
pub const GENERATED_CHARACTERS: u64 = 200_000_000;
pub const EXTENDS_DEPTH: usize = 16;
pub const DURATION_DAYS: u64 = 365;
pub const ATTEMPTS: u32 = 10_000;
pub const JOBS: u32 = 1024;
/// The output limit of an external sender, plus `PROGRAM_OUTPUT_BYTES_PER_MESSAGE` for each message.
pub const PROGRAM_OUTPUT_BYTES: u64 = 64 * MIB;
pub const PROGRAM_OUTPUT_BYTES_PER_MESSAGE: u64 = 64 << 10;
/// The rest of a longer line is not read.
pub const PROGRAM_LINE_BYTES: usize = 1 << 17;
pub const PROGRAM_LOGGED_LINES: usize = 2000;
pub const PROGRAM_LOGGED_LINE_CHARACTERS: usize = 500;
pub const PROGRAM_LAST_LINES: usize = 4;
pub const MODEMS: usize = 64;
pub const MODEM_NAME_BYTES: usize = 32;
/// A longer `on_failure` or `on_recovery` command is killed.
pub const HOOK_SECONDS: u64 = 60;
/// Further calls are skipped with a warning.
pub const PENDING_HOOKS: usize = 256;
pub const SPEED: u32 = 1000;
pub const SHARDS: u32 = 100_000;
pub const EXHAUSTIVE_LENGTH: u32 = 16;
pub const EXHAUSTIVE_SCENARIOS: u64 = 100_000_000;
pub const EXHAUSTIVE_EXTERNAL_SCENARIOS: u64 = 100_000;
/// The burst size for a client's logged AT traffic. `TRAFFIC_REFILL_BYTES` is added per second and per submission.
pub const TRAFFIC_BURST_BYTES: u64 = 4 * MIB;
pub const TRAFFIC_REFILL_BYTES: u64 = 8 << 10;
/// Further malformed bodies are refused without an event.
pub const MALFORMED_LOGGED: u32 = 10_000;
/// Incoming parts that the simulated service centre keeps for a modem that does not accept them.
pub const HELD_PARTS: usize = 8192;
/// Concurrent clients of the status page. A further client evicts the oldest connection.
pub const HTTP_CLIENTS: usize = 64;
pub const HTTP_REQUEST_BYTES: usize = 16 << 10;
pub const HTTP_REQUEST_SECONDS: u64 = 5;
pub const HTTP_RESPONSE_SECONDS: u64 = 30;
/// Under `serve`, a duplicate is detected if it follows within this many other parts.
pub const DUPLICATE_WINDOW_PARTS: usize = 28_000;
pub const INCOMING_LINE_BYTES: usize = 256 << 10;
pub const COMMAND_OVERRIDES: usize = 1024;
pub const COMMAND_PATTERN_BYTES: usize = 1024;
pub const COMMAND_PATTERN_COMPILED_BYTES: usize = 64 << 10;
/// Concurrent clients of the control socket. A further client waits.
pub const CONTROL_CLIENTS: usize = 64;
/// Outcomes from the control socket that no submission has met yet.
pub const INJECTED_FAULTS: usize = 100_000;
/// Scheduled incoming calls, and outgoing calls that the `network` query lists.
pub const CALLS: usize = 1024;
/// Further outgoing calls get no event.
pub const CALLS_LOGGED: u64 = 10_000;
/// The memory for the messages that the `network` query lists.
pub const JOURNAL_MESSAGE_BYTES: usize = 4 << 20;
/// Different unknown commands in a summary.
pub const UNKNOWN_COMMANDS: usize = 32;
/// A longer line of a file that `import` reads is left out.
pub const IMPORT_LINE_BYTES: usize = 64 << 10;
/// The distinct modems or processes in such a file that `import` tells apart.
pub const IMPORT_CHANNELS: usize = 256;
/// `import` copies a pipe to a temporary file.
pub const IMPORT_PIPE_BYTES: u64 = 2048 * MIB;
