//! The flags for `Rules` and `SenderOverrides`. Those types belong to `config`, which does not depend on clap.

use clap::{ArgMatches, Args, Command, Error, FromArgMatches};

use crate::base::rng::Probability;
use crate::base::time::Span;
use crate::config::rules::{Expectation, Property, Rules};
use crate::config::scenario::SenderOverrides;
use crate::protocol::at::Failure;

#[derive(Args)]
#[command(next_help_heading = "Pass criteria")]
struct RuleArgs {
    /// Enforce this property in addition to the defaults, such as at-most-once
    #[arg(long, value_name = "PROPERTY", value_delimiter = ',')]
    require: Vec<Property>,
    /// Allow this property to fail
    #[arg(long, value_name = "PROPERTY", value_delimiter = ',')]
    allow: Vec<Property>,
    /// Bound the rate of sent, unreachable, unknown or duplicates, such as 'sent>=0.99'; a bound of 0 or 1 is decided on every message
    #[arg(long, value_name = "RATE")]
    expect: Vec<Expectation>,
    /// The probability that --expect fails although its bounds hold [default: 0.000001]
    #[arg(long, value_name = "PROBABILITY")]
    false_alarm: Option<Probability>,
    /// Fail if the network gets a message later than this after it was queued, or after the last lasting fault ended
    #[arg(long, value_name = "DURATION")]
    max_send_delay: Option<Span>,
}

#[derive(Args)]
#[command(next_help_heading = "The built-in sender")]
struct SenderArgs {
    /// The maximum number of attempts per message [default: 3]
    #[arg(long, value_name = "N")]
    max_attempts: Option<u32>,
    /// The delay before a retry [default: 0s]
    #[arg(long, value_name = "DURATION")]
    backoff: Option<Span>,
    /// The timeout from Ctrl-Z to the result [default: 180s]
    #[arg(long, value_name = "DURATION")]
    timeout: Option<Span>,
    /// The failure classes to retry; omit `unknown` for at-most-once [default: temporary,permanent,unknown]
    #[arg(long, value_name = "KINDS", value_delimiter = ',')]
    retry_on: Option<Vec<Failure>>,
    /// Request status reports, and match them to submissions
    #[arg(long)]
    delivery_reports: bool,
    /// Send to the SIM's own number, and compare the received messages
    #[arg(long)]
    loopback: bool,
    /// The timeout for outstanding reports and arrivals after the last submission [default: 60s]
    #[arg(long, value_name = "DURATION")]
    delivery_wait: Option<Span>,
    /// On the simulator, use the driver configuration of a real modem, with its refusal and recovery limits
    #[arg(long)]
    bench_driver: bool,
}

/// Makes `$target` usable with `#[command(flatten)]`, through the derived struct `$args`, which has the same fields.
macro_rules! delegate_args {
    ($target:ident => $args:ident { $($field:ident),* }) => {
        impl FromArgMatches for $target {
            fn from_arg_matches(matches: &ArgMatches) -> Result<$target, Error> {
                let $args { $($field),* } = $args::from_arg_matches(matches)?;
                Ok($target { $($field),* })
            }

            fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), Error> {
                let $target { $($field),* } = self.clone();
                let mut args = $args { $($field),* };
                args.update_from_arg_matches(matches)?;
                *self = $target { $($field: args.$field),* };
                Ok(())
            }
        }

        impl Args for $target {
            fn augment_args(command: Command) -> Command {
                $args::augment_args(command)
            }

            fn augment_args_for_update(command: Command) -> Command {
                $args::augment_args_for_update(command)
            }
        }
    };
}

delegate_args!(Rules => RuleArgs { require, allow, expect, false_alarm, max_send_delay });
delegate_args!(SenderOverrides => SenderArgs {
    max_attempts, backoff, timeout, retry_on, delivery_reports, loopback, delivery_wait, bench_driver
});
