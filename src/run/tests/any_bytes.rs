//! For any modem output, the run terminates, and `sent` requires a reference that followed that message's PDU.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::fixture::{PIN, TestRun};
use super::modem::{Action, Script, unplug_port, wait_millis, write_output};

const TOKENS: [&str; 29] = [
    "\r\n",
    "\r",
    "\n",
    "> ",
    "OK",
    "\r\nOK\r\n",
    "\r\nERROR\r\n",
    "+CMGS: ",
    "7",
    "\r\n+CMGS: 7\r\n",
    "+CMS ERROR: ",
    "\r\n+CMS ERROR: 515\r\n",
    "\r\n+CME ERROR: 10\r\n",
    "\r\nRDY\r\n",
    "\r\n+CMT: ,21\r\n",
    "\r\n+CDS: 25\r\n",
    "\r\n+CMTI: \"SM\",1\r\n",
    "\r\n+CDSI: \"SR\",65535\r\n",
    "\r\n+CMGR: 0,,21\r\n",
    "\r\n+CPIN: SIM PIN\r\n",
    "AT+CMGS=15\r",
    "+CPMS: \"SM\",4294967295,",
    ",",
    "\"",
    "0791447700090000062A0C91447700091032421051210000004210512100600000",
    "\r\n+CMGF: 1\r\n",
    "\r\n+CFUN: 4\r\n",
    "\r\n+CNMI: ((0-",
    "\r\nSMS Ready\r\n",
];

fn generate_actions() -> impl Strategy<Value = Vec<Action>> {
    let action = prop_oneof![
        12 => prop::sample::select(&TOKENS[..]).prop_map(write_output),
        3 => prop::collection::vec(any::<u8>(), 0..12).prop_map(Action::Write),
        2 => (0..7000u64).prop_map(wait_millis),
        1 => prop_oneof![Just(Action::Restart), Just(Action::DiscardInput), (1..3000u64).prop_map(unplug_port)],
    ];
    prop::collection::vec(action, 0..7)
}

proptest! {
    #![proptest_config(Config { cases: 400, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn arbitrary_output_causes_no_panic_hang_or_false_sent(
        replies in prop::collection::vec(prop::option::weighted(0.15, generate_actions()), 0..120),
        results in prop::collection::vec(generate_actions(), 0..8),
        (split_seed, tracks_delivery, locked) in any::<(u64, bool, bool)>(),
    ) {
        let mut replies = replies.into_iter();
        let script = Script::new().with_submission_actions(results).on_command(move |_, _| replies.next()?).with_split_output(split_seed);
        let run = if tracks_delivery { TestRun::with_message_count(3).with_loopback().with_reports() } else { TestRun::with_message_count(3) };
        let result = run.execute(if locked { script.with_pin(PIN) } else { script });
        result.assert_true(result.get_event_values("outcome", "state").len() == 3 && result.summary["properties"]["protocol"] == "pass" || result.summary["violations"][0]["property"] == "intact");

        // The output since the latest PDU, and the messages for which it contained a reference.
        let mut received = String::new();
        let mut billed_message = None;
        let mut confirmed = Vec::new();
        for line in result.log.iter().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap()) {
            match line["event"].as_str().unwrap() {
                "billed" => {
                    received.clear();
                    billed_message = line["message"].as_u64();
                }
                "rx" => {
                    received += line["bytes"].as_str().unwrap();
                    confirmed.extend(billed_message.filter(|_| received.contains("CMGS:")));
                }
                "outcome" if line["state"] == "sent" => _ = result.assert_true(confirmed.contains(&line["message"].as_u64().unwrap())),
                _ => {}
            }
        }
    }
}
