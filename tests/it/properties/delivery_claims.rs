//! `no-false-delivered`.

use gsmrig::pdu::Submit;
use gsmrig::{Property, Span};

use super::script::{ScriptedRun, Step, generate_text, split_text};

const TOTAL_LOSS: &str = "delivery.loss = 1";

/// Sends `text` with a report request for its first `reported_part_count` parts, and waits for `delay`.
fn send_message(profile: &str, text: &str, reported_part_count: usize, delay: Span) -> ScriptedRun {
    let mut parts: Vec<Submit> = split_text(text, 1);
    parts.iter_mut().take(reported_part_count).for_each(|part| part.report_wanted = true);
    ScriptedRun::new(profile)
        .add_message(text, &[])
        .submit_parts(&parts)
        .claim_all_sent()
        .add_steps([Step::Sleep(delay)])
}

#[test]
fn claims_must_agree_with_the_network() {
    for text in ["alarm".to_owned(), generate_text("a", 200)] {
        for reported_part_count in [1, 2] {
            let claim_delivery = |profile: &str, is_delivered: bool| {
                send_message(profile, &text, reported_part_count, Span::secs(10))
                    .add_steps([Step::ClaimDelivery(1, is_delivered)])
            };
            claim_delivery("", true).assert_pass();
            claim_delivery("delivery.report_loss = 1", true).assert_pass();
            claim_delivery(TOTAL_LOSS, false).assert_pass();
            claim_delivery(TOTAL_LOSS, true).assert_violations(&[(Property::NoFalseDelivered, 1, "never delivers")]);
            claim_delivery("delivery.report_loss = 1", false).assert_violations(&[(
                Property::NoFalseDelivered,
                1,
                "delivers all of it",
            )]);
        }
    }
}

#[test]
fn a_claim_before_the_delivery_or_without_a_report_is_false() {
    let claim = [Step::ClaimDelivery(1, true)];
    let early = send_message("delivery.delay = '1m'", "alarm", 1, Span::secs(7)).add_steps(claim.clone());
    early.assert_violations(&[(Property::NoFalseDelivered, 1, "only 50s later")]);
    let unfounded = send_message("", "alarm", 0, Span::secs(10)).add_steps(claim);
    unfounded.assert_violations(&[(Property::NoFalseDelivered, 1, "no status report was requested")]);
}

#[test]
fn the_delivery_of_one_part_does_not_deliver_the_message() {
    let text = generate_text("a", 200);
    let mut parts = split_text(&text, 1);
    parts[0].report_wanted = true;
    let run = ScriptedRun::new("").add_message(&text, &["ok", "cms:21"]).submit_parts(&parts);
    let run = run.claim_state(1, gsmrig::State::Unreachable).add_steps([Step::ClaimDelivery(1, true)]);
    run.assert_violations(&[(Property::NoFalseDelivered, 1, "never delivers")]);
}
