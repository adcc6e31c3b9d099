//! Conversion of settings to command-line arguments, for the commands that are printed to reproduce a run.

use crate::config::rules::Rules;
use crate::config::scenario::SenderOverrides;

/// Appends `flag` with the comma-separated `values`, unless there are none.
pub fn push_flag(args: &mut Vec<String>, flag: &str, values: impl IntoIterator<Item = impl ToString>) {
    let values: Vec<String> = values.into_iter().map(|value| value.to_string()).collect();
    if !values.is_empty() {
        args.extend([flag.to_owned(), values.join(",")]);
    }
}

pub fn format_sender_args(flags: &SenderOverrides) -> Vec<String> {
    let mut args = Vec::new();
    push_flag(&mut args, "--max-attempts", flags.max_attempts);
    push_flag(&mut args, "--backoff", flags.backoff);
    push_flag(&mut args, "--timeout", flags.timeout);
    push_flag(&mut args, "--retry-on", flags.retry_on.iter().flatten());
    push_flag(&mut args, "--delivery-wait", flags.delivery_wait);
    args.extend(flags.delivery_reports.then(|| "--delivery-reports".to_owned()));
    args.extend(flags.bench_driver.then(|| "--bench-driver".to_owned()));
    args.extend(flags.loopback.then(|| "--loopback".to_owned()));
    args
}

/// Omits expectations, because a printed command reproduces the violation of a property.
pub fn format_rule_args(rules: &Rules) -> Vec<String> {
    let mut args = Vec::new();
    push_flag(&mut args, "--require", &rules.require);
    push_flag(&mut args, "--allow", &rules.allow);
    push_flag(&mut args, "--max-send-delay", rules.max_send_delay);
    args
}
