//! The quirks as literal bytes, whole and split at seeded offsets.

use strum::VariantArray;

use super::fixture::{PIN, RunResult, TestRun};
use super::modem::{
    Action, Action::*, ERROR, OK, Script, accept_submission, refuse_submission, unplug_port, wait_millis, write_output,
};
use crate::config::profile::Quirk::{self, *};

const SPLIT_SEED_COUNT: u64 = 8;
const SENT: &str = "\r\n+CMGS: 42\r\n\r\nOK\r\n";
/// "hi" from the recipient itself, "hi" from another number, and a report on reference 42.
const ARRIVAL: &str = "0791447700090000040C9144770009103200004210512100000002E834";
const FOREIGN_PDU: &str = "0791447700090000040C9144770009406500004210512100000002E834";
const REPORT: &str = "0791447700090000062A0C91447700091032421051210000004210512100600000";

fn act_on_first_submission(actions: impl Into<Vec<Action>>) -> Script {
    Script::new().with_state(|modem| modem.delivers_nothing = true).with_submission_actions([actions.into()])
}

fn respond_with(bytes: impl AsRef<[u8]>) -> Script {
    act_on_first_submission([write_output(bytes)])
}

impl Script {
    /// The first commands with this prefix return `reply`. A `>` among them opens the prompt.
    pub(super) fn reply_initially(self, prefix: &'static str, replies: &[&str]) -> Script {
        let mut replies = replies.iter().map(|&reply| reply.to_owned()).collect::<Vec<_>>().into_iter();
        self.on_command(move |command, modem| {
            let reply = command.starts_with(prefix).then(|| replies.next())??;
            if reply.contains('>') {
                modem.execute_command(command);
            }
            Some(vec![write_output(reply)])
        })
    }

    /// After the first submission, these commands return `reply` until the modem is reset.
    pub(super) fn reply_until_reset(self, prefix: &'static str, reply: &'static str) -> Script {
        self.on_command(move |command, modem| {
            let is_stuck = !modem.submissions.is_empty() && modem.count_commands("AT+CFUN=1,1") == 0;
            (is_stuck && command.starts_with(prefix)).then(|| vec![write_output(reply)])
        })
    }
}

/// Asserts the attempts of one message.
#[track_caller]
fn check_attempts(script: impl Fn() -> Script, attempts: &str) -> RunResult {
    check_run(TestRun::with_texts(&["hi"]), script, attempts, |_| true)
}

#[track_caller]
fn check_run(
    run: TestRun,
    script: impl Fn() -> Script,
    attempts: &str,
    condition: impl Fn(&RunResult) -> bool,
) -> RunResult {
    let mut runs: Vec<_> = (0..SPLIT_SEED_COUNT)
        .map(|seed| script().with_split_output(seed))
        .chain([script()])
        .map(|script| run.execute(script))
        .collect();
    for result in &runs {
        result
            .assert_attempts(attempts)
            .assert_true(result.modem.malformed.is_empty() && result.summary["violations"][0].is_null());
        result.assert_true(condition(result));
    }
    runs.pop().unwrap()
}

#[track_caller]
fn check_deliveries(run: fn(TestRun) -> TestRun, script: impl Fn() -> Script, delivery: &str) -> RunResult {
    check_run(run(TestRun::with_texts(&["hi"])), script, "sent", |result| result.format_deliveries() == delivery)
}

fn format_cmgr_response(header: &str, pdu: &str) -> String {
    format!("\r\n+CMGR: {header}\r\n{pdu}\r\n{OK}")
}

fn confirm_with_urc(urc: &str) -> Script {
    respond_with(format!("{SENT}\r\n{urc}\r\n"))
}

fn check_sending_quirk(quirk: Quirk) -> Option<RunResult> {
    Some(match quirk {
        PromptBareGt => {
            for prompt in ["\r\n>", ">", "\n> ", "\r\n\0\u{7f}> ", "\r\n> \r\n"] {
                check_attempts(|| respond_with(SENT).reply_initially("AT+CMGS", &[prompt]), "sent");
            }
            check_attempts(|| respond_with(SENT).reply_initially("AT+CMGS", &["\r\n>\r\n"]), "sent")
        }
        UrcDuringSend => {
            let prompt = "\r\n+CMTI: \"SM\",3\r\n\r\n> \r\n+CMTI: \"SM\",4\r\n";
            check_attempts(
                || respond_with("\r\nRING\r\n\r\n+CMGS: 42\r\n\r\nNO CARRIER\r\n\r\n+CUSD: 0,\"OK\"\r\n\r\nOK\r\n"),
                "sent",
            );
            check_attempts(
                || {
                    respond_with(format!("\r\n+CMT: ,21\r\n{FOREIGN_PDU}\r\n{SENT}"))
                        .reply_initially("AT+CMGS", &[prompt])
                },
                "sent",
            )
        }
        PayloadAndCtrlZEcho => {
            check_attempts(|| respond_with(format!("0001000C91447700091032000002E834{SENT}")), "sent");
            check_attempts(|| respond_with("0001000C91447700091032000002E834\x1a+CMGS: 42\r\nOK\r\n"), "sent");
            check_attempts(
                || respond_with(format!("0001000C91447700091032000002E834\x1a{SENT}")).with_response("ATE0", OK),
                "sent",
            )
        }
        // Whether the body is withheld depends on where the reply is split.
        PromptThenEarlyOk => {
            let make_script = || act_on_first_submission([Accept]).reply_initially("AT+CMGS", &["\r\n> \r\nOK\r\n"]);
            for result in (0..SPLIT_SEED_COUNT)
                .map(|seed| TestRun::with_texts(&["hi"]).execute(make_script().with_split_output(seed)))
            {
                result.assert_true(
                    result.format_attempts().starts_with("refused bare-ok")
                        || result.format_attempts() == "unknown bare-ok, sent",
                );
            }
            let result = TestRun::with_texts(&["hi"]).execute(make_script());
            result.assert_attempts("refused bare-ok, unknown timeout, sent");
            result
        }
        PayloadBeforePrompt => {
            check_attempts(
                || Script::new().reply_initially("AT+CMGS", &["\r\n+CME ERROR: 4\r\n"]),
                "refused cme:4, sent",
            );
            let make_slow_script = || {
                Script::new().on_command(|command, modem| {
                    Some(vec![wait_millis(900), DiscardInput, write_output(modem.execute_command(command))])
                })
            };
            check_attempts(make_slow_script, "sent")
        }
        StuckAtPrompt => {
            let make_script_at_prompt = || Script::new().with_state(|modem| modem.prompt = Some(15));
            check_run(TestRun::with_texts(&["hi"]), make_script_at_prompt, "sent", |result| {
                result.modem.submissions.len() == 1
            })
        }
        OkWithoutCmgs => check_attempts(|| respond_with(OK), "unknown bare-ok, sent"),
        CmgsWithoutOk => check_attempts(|| respond_with("\r\n+CMGS: 42\r\n"), "sent"),
        ErrorButDelivered => check_attempts(
            || act_on_first_submission([Accept, write_output("\r\n+CMS ERROR: 500\r\n")]),
            "unknown cms:500, sent",
        ),
        VeryLateResult => {
            check_attempts(
                || act_on_first_submission([wait_millis(135_000), write_output("\r\n+CMS ERROR: 350\r\n")]),
                "unknown cms:350, sent",
            );
            let make_late_reply_script = || act_on_first_submission([Accept, wait_millis(190_000), write_output(SENT)]);
            check_run(TestRun::with_texts(&["hi"]), make_late_reply_script, "unknown timeout", |result| {
                result.summary["sent"] == 1
            })
        }
        CommandDuringSend => {
            let make_timely_reply_script =
                || act_on_first_submission([wait_millis(170_000), DiscardInput, write_output(SENT)]);
            check_run(TestRun::with_texts(&["hi"]), make_timely_reply_script, "sent", |result| {
                result.summary["properties"]["protocol"] == "pass"
            })
        }
        NoResultThenBusy => {
            check_attempts(
                || act_on_first_submission([]).reply_until_reset("AT+CMGS", ERROR),
                "unknown timeout, refused error, sent",
            );
            check_attempts(
                || act_on_first_submission([]).reply_until_reset("AT+CMGS", ""),
                "unknown timeout, refused no-prompt, sent",
            );
            check_attempts(
                || act_on_first_submission([]).reply_until_reset("AT+CMGS", "\r\n+CMS ERROR: 515\r\n"),
                "unknown timeout, sent",
            )
        }
        BareError => {
            check_attempts(|| Script::new().reply_initially("AT+CMGS", &[ERROR]), "refused error, sent");
            check_attempts(|| act_on_first_submission([wait_millis(4000), write_output(ERROR)]), "unknown error, sent")
        }
        VerboseErrorText => {
            check_attempts(|| respond_with("\r\n+CMS ERROR: Congestion\r\n"), "refused cms:42, sent");
            check_attempts(|| respond_with("\r\n+CMS ERROR: some words of its own\r\n"), "unknown error, sent");
            let busy = ["\r\n+CME ERROR: SIM busy\r\n"];
            check_attempts(
                || respond_with("\r\n+CMS ERROR: unknown error\r\n").reply_initially("AT+CMGS", &busy),
                "unknown cms:500, sent",
            )
        }
        VendorSpecificResults => {
            check_attempts(|| respond_with("\r\n+CMS ERROR: 99999999999\r\n"), "unknown error, sent");
            check_attempts(|| respond_with("\r\n+CMS ERROR:2051\r\n"), "unknown cms:2051, sent");
            let make_script =
                || respond_with("\r\n+CMS ERROR: 3870\r\n").with_response("AT+CMEE", "\r\nCOMMAND NOT SUPPORT\r\n");
            check_attempts(make_script, "unknown cms:3870, sent")
        }
        RefusedAfterSomeSends => {
            let make_script = || {
                Script::new().on_submission(|modem| {
                    if modem.submissions.len() < 2 { accept_submission() } else { refuse_submission(41) }
                })
            };
            let attempts = format!("sent{}", ", refused cms:41".repeat(6));
            check_run(TestRun::with_message_count(9), make_script, &attempts, |result| result.summary["skipped"] == 2)
        }
        BadRecipientBlocksQueue => {
            let bad_number = "+447700900666";
            let make_script = || {
                Script::new().on_submission(move |modem| {
                    if modem.submissions.last().unwrap().to == bad_number {
                        refuse_submission(38)
                    } else {
                        accept_submission()
                    }
                })
            };
            let run = TestRun::with_message_count(4).configure_run(|run| {
                run.messages[..3].iter_mut().for_each(|message| message.to = bad_number.parse().unwrap())
            });
            let attempts = format!("{}sent{}", "unknown cms:38, ".repeat(3), ", unknown cms:38".repeat(6));
            check_run(run, make_script, &attempts, |result| result.summary["verdict"] == "pass")
        }
        MessageReferenceWrap => {
            let make_script = || Script::new().with_state(|modem| modem.next_reference = 255);
            check_run(TestRun::with_message_count(2).with_reports(), make_script, "sent, sent", |result| {
                result.format_deliveries() == "2 delivered"
            })
        }
        _ => return None,
    })
}

fn check_link_or_sim_quirk(quirk: Quirk) -> Option<RunResult> {
    let is_registered = |result: &RunResult| result.duration.as_micros() < 2_000_000;
    Some(match quirk {
        BootGarbage => {
            let inject_noise = |modem: &mut super::modem::State| {
                modem.pending.extend([write_output(b"\x00\xff\xff\xff\xfe"), wait_millis(2500), DiscardInput])
            };
            check_attempts(|| Script::new().with_state(inject_noise), "sent")
        }
        BrownOutReboot => {
            let make_banner_script = |banner: &'static [u8]| {
                move || {
                    act_on_first_submission([
                        write_output("\r\nUNDER-VOLTAGE WARNNING\r\n"),
                        wait_millis(3000),
                        Restart,
                        write_output(banner),
                    ])
                    .with_pin(PIN)
                }
            };
            check_attempts(make_banner_script(b""), "unknown timeout, sent");
            check_attempts(make_banner_script(b"\r\n+CPIN: SIM PIN\r\n"), "unknown reboot, sent");
            check_attempts(make_banner_script(b"\xff\r\nRDY\r\n\r\n+CPIN: SIM PIN\r\n"), "unknown reboot, sent")
        }
        UsbReEnumeration => {
            check_attempts(|| act_on_first_submission([Accept, unplug_port(9000), Restart]), "unknown port-lost, sent")
        }
        PortSharedWithAnotherProgram => {
            let foreign = "AT+CIND?\r\r\n+CIND: 5,3,1\r\n\r\nOK\r\n";
            check_attempts(|| respond_with(format!("{foreign}{SENT}")).reply_initially("AT+CSQ", &[foreign]), "sent");
            check_attempts(|| respond_with(format!("AT+CMGS=20\r{SENT}")), "unknown timeout, sent")
        }
        ModemGoesMute => {
            let make_unresponsive_script =
                || Script::new().reply_until_reset("AT+CMG", "").with_submission_actions([vec![]]);
            check_attempts(make_unresponsive_script, "unknown timeout, sent")
        }
        SimBusyAfterPin => {
            for busy in ["\r\n+CMS ERROR: 515\r\n", "\r\n+CME ERROR: SIM busy\r\n", ERROR] {
                check_attempts(|| Script::new().with_pin(PIN).reply_initially("AT+CMGS", &[busy; 8]), "sent");
            }
            let make_script =
                || Script::new().with_pin(PIN).reply_initially("AT+CSCA?", &["\r\n+CME ERROR: 14\r\n"; 10]);
            check_run(TestRun::with_texts(&["hi"]), make_script, "sent", |result| result.modem.pins_tried.len() == 1)
        }
        PinRetriedIntoPuk => check_run(
            TestRun::with_texts(&["hi"]),
            || Script::new().with_pin("1111"),
            "",
            |result| result.modem.pin_tries_left == 2,
        ),
        SimVanishes => {
            let sim_absent = "\r\n+CME ERROR: 10\r\n";
            check_attempts(|| Script::new().with_response("AT+CPIN?", sim_absent), "")
                .assert_summary_contains("finds no SIM");
            check_attempts(
                || respond_with(sim_absent).reply_until_reset("AT+CPIN?", sim_absent),
                "refused cme:10, sent",
            )
        }
        SmscMissingOrUnloaded => {
            let make_smsc_script = || {
                Script::new().on_submission(|modem| {
                    modem.submissions.last().unwrap().pdu.smsc.map_or(refuse_submission(330), |_| accept_submission())
                })
            };
            let make_empty_smsc_script =
                || make_smsc_script().with_response("AT+CSCA?", "\r\n+CSCA: \"\",129\r\n\r\nOK\r\n");
            let configure_smsc =
                |run: &mut TestRun| run.config.bench.as_mut().unwrap().smsc = "+447700900000".parse().ok();
            check_run(
                TestRun::with_texts(&["hi"]).configure_run(configure_smsc),
                make_empty_smsc_script,
                "sent",
                |result| result.modem.count_commands("AT+CSCA=") == 0,
            );
            check_attempts(make_smsc_script, "refused cms:330, sent")
        }
        LteOnlyRegistration => {
            let make_script = || {
                Script::new()
                    .with_response("AT+CREG?", "\r\n+CREG: 0,3\r\n\r\nOK\r\n")
                    .with_response("AT+CEREG?", "\r\n+CEREG: 0,1\r\n\r\nOK\r\n")
            };
            check_run(TestRun::with_texts(&["hi"]), make_script, "sent", is_registered)
        }
        RegistrationReplyShapes => {
            check_attempts(|| Script::new().with_response("AT+CREG?", "\r\n+CREG: 0,2\r\n\r\nOK\r\n"), "sent");
            let reply = "\r\n+CREG: 5,\"00A1\",\"0000B2C3\",7\r\n\r\n+CREG: 2,5, A1, B2C3, 7\r\n\r\nOK\r\n";
            check_run(
                TestRun::with_texts(&["hi"]),
                || Script::new().with_response("AT+CREG?", reply),
                "sent",
                is_registered,
            )
        }
        StaleCharsetOrMode => {
            let smsc = "\r\n+CSCA: \"002B003400340037003700300030003900300030003000300030\",145\r\n\r\nOK\r\n";
            let has_smsc = |result: &RunResult| result.get_event_values("health", "modem")[0].contains("+447700900000");
            check_run(TestRun::with_texts(&["hi"]), || Script::new().with_response("AT+CSCA?", smsc), "sent", has_smsc)
        }
        NoOkAfterCpin => check_run(
            TestRun::with_texts(&["hi"]),
            || Script::new().with_response("AT+CPIN?", "\r\n+CPIN: READY\r\n"),
            "sent",
            is_registered,
        ),
        OnlySendingCommands => {
            let make_registration_script = |other: &'static str| {
                move || {
                    Script::new().on_command(move |command, _| {
                        (!command.starts_with("AT+CMG")).then(|| vec![write_output(other)])
                    })
                }
            };
            check_attempts(make_registration_script(""), "sent");
            check_attempts(make_registration_script(OK), "sent");
            check_attempts(|| make_registration_script(ERROR)().with_response("AT+CMGF?", ERROR), "sent")
        }
        _ => return None,
    })
}

fn check_receiving_quirk(quirk: Quirk) -> Option<RunResult> {
    let make_arrival_script = || confirm_with_urc("+CMTI: \"SM\",3");
    let count_deletions = |result: &RunResult| result.modem.count_commands("AT+CMGD");
    Some(match quirk {
        UrcInsideReply => {
            let reply = format!("^SRVST:2\r\nAT+CMGR=3,1\r\r\n^RSSI:14\r\n{}", format_cmgr_response("0,,21", ARRIVAL));
            check_deliveries(
                TestRun::with_loopback,
                || {
                    make_arrival_script()
                        .with_response("AT+CMGR", format_cmgr_response("0,,21", &format!("^RSSI:14\r\n{ARRIVAL}")))
                },
                "1 delivered",
            );
            check_deliveries(
                TestRun::with_loopback,
                || make_arrival_script().with_response("AT+CMGR", &reply),
                "1 delivered",
            )
        }
        BodyContainsResultLines => {
            let text = "\r\n+CMT: \"+447700900456\",,\"24/01/15,12:00:00+00\"\r\n+CMGS: 7\r\n";
            check_attempts(|| respond_with(format!("{text}\r\n+CMS ERROR: 42\r\n")), "refused cms:42, sent");
            let reply =
                "\r\n+CMGR: \"REC UNREAD\",\"+447700900456\",,\"24/01/15,12:00:00+00\"\r\npump 2\r\nOK\r\n\r\nOK\r\n";
            let is_untouched = |result: &RunResult| {
                result.modem.count_commands("AT+CMGD=1") == 0 && !result.log.concat().contains("pump")
            };
            let replies = [reply, &format_cmgr_response("0,,21", ARRIVAL)];
            check_run(
                TestRun::with_texts(&["hi"]).with_loopback(),
                || confirm_with_urc("+CMTI: \"SM\",1\r\n+CMTI: \"SM\",3").reply_initially("AT+CMGR", &replies),
                "sent",
                is_untouched,
            )
        }
        ReceiveBufferOverrun => {
            check_attempts(|| respond_with(b"\r\n+CMGS: 4\xff\r\n\r\nOK\r\n"), "unknown bare-ok, sent");
            let replies = [
                format_cmgr_response("0,,21", "0791447700090000040C000002E834"),
                format_cmgr_response("1,,21", ARRIVAL),
            ];
            check_deliveries(
                TestRun::with_loopback,
                || make_arrival_script().reply_initially("AT+CMGR", &[&replies[0], &replies[1]]),
                "1 delivered",
            )
        }
        UrcsOnAnotherPort => {
            let make_script = || Script::new().with_response("AT+CNMI=", OK);
            check_deliveries(TestRun::with_loopback, make_script, "1 unconfirmed")
        }
        StorageFull => {
            let full = "\r\n^SMMEMFULL:\"SM\"\r\n\r\n+CPMS: \"ME\",0,23,\"ME\",0,23,\"SM\",10,10\r\n\r\nOK\r\n";
            check_deliveries(
                TestRun::with_loopback,
                || respond_with(SENT).with_response("AT+CPMS?", full),
                "1 unconfirmed",
            )
        }
        TwoLineUrcNeedsAck => {
            let make_script = || {
                confirm_with_urc(&format!("+CDS: 25\r\n{REPORT}"))
                    .with_state(|modem| _ = modem.settings.insert("+CSMS", "1".into()))
            };
            let is_service_reset = |result: &RunResult| {
                result.modem.count_commands("AT+CSMS=0") == 1 && result.modem.settings["+CSMS"] == "1"
            };
            check_run(TestRun::with_texts(&["hi"]).with_reports(), make_script, "sent", |result| {
                is_service_reset(result) && result.format_deliveries() == "1 delivered"
            })
        }
        UndeletedMessageReplays => {
            let make_script = || {
                make_arrival_script()
                    .with_response("AT+CMGR", format_cmgr_response("0,,21", ARRIVAL))
                    .with_response("AT+CMGD", "\r\n+CMS ERROR: 321\r\n")
            };
            check_deliveries(TestRun::with_loopback, make_script, "1 delivered")
        }
        MultipartDisorder => {
            let make_reversed_script = || {
                act_on_first_submission([]).on_submission(|modem| {
                    let arrivals: Vec<_> = modem.submissions.iter().rev().map(|part| part.encode_arrival()).collect();
                    let urcs = arrivals.into_iter().take(if modem.submissions.len() == 3 { 3 } else { 0 });
                    accept_submission().into_iter().chain(urcs.map(|hex| modem.receive_message(hex))).collect()
                })
            };
            check_run(
                TestRun::with_texts(&[&"é☃".repeat(80)]).with_loopback(),
                make_reversed_script,
                "sent",
                |result| result.format_deliveries() == "1 delivered",
            )
        }
        OddPduInInbox => {
            let alphanumeric_sender_reply =
                format_cmgr_response("0,,22", "0791447700090000040DD0457CB80D67970100004210512100000002E834");
            let replies = [alphanumeric_sender_reply.as_str(), &format_cmgr_response("0,,21", ARRIVAL)];
            let make_script =
                || confirm_with_urc("+CMTI: \"SM\",1\r\n+CMTI: \"SM\",3").reply_initially("AT+CMGR", &replies);
            check_run(TestRun::with_texts(&["hi"]).with_loopback(), make_script, "sent", |result| {
                result.format_deliveries() == "1 delivered" && count_deletions(result) == 1
            })
        }
        StatusReportWrongStore => {
            let make_urc_script = || confirm_with_urc("+CDSI: \"SM\",0");
            let make_unrelated_pdu_script =
                || make_urc_script().with_response("AT+CMGR", format_cmgr_response("0,,21", FOREIGN_PDU));
            check_run(TestRun::with_texts(&["hi"]).with_reports(), make_unrelated_pdu_script, "sent", |result| {
                result.format_deliveries() == "1 unconfirmed" && count_deletions(result) == 0
            });
            check_deliveries(
                TestRun::with_reports,
                || make_urc_script().reply_initially("AT+CMGR", &[OK, &format_cmgr_response("0,,25", REPORT)]),
                "1 delivered",
            )
        }
        StatusReportOddPdu => {
            for reply in
                [format_cmgr_response("0,,29", &format!("{REPORT}FFFFFFFF")), format_cmgr_response("25", REPORT)]
            {
                check_deliveries(
                    TestRun::with_reports,
                    || confirm_with_urc("+CDSI: \"SM\",1").with_response("AT+CMGR", &reply),
                    "1 delivered",
                );
            }
            let malformed_address =
                "+CDS: 27\r\n0791447700090000062A0F910000447700091032421051210000004210512100600000";
            check_deliveries(TestRun::with_reports, || confirm_with_urc(malformed_address), "1 delivered")
        }
        StoredReportsOnly => check_deliveries(TestRun::with_reports, || reject_cnmi_value(3, "1"), "1 delivered"),
        DirectReportsOnly => check_deliveries(TestRun::with_reports, || reject_cnmi_value(3, "2"), "1 delivered"),
        NoticeMode1Only => check_deliveries(TestRun::with_loopback, || reject_cnmi_value(0, "2"), "1 delivered"),
        _ => return None,
    })
}

pub fn reject_cnmi_value(index: usize, value: &'static str) -> Script {
    Script::new().on_command(move |command, _| {
        (command.strip_prefix("AT+CNMI=")?.split(',').nth(index) == Some(value)).then(|| vec![write_output(ERROR)])
    })
}

#[test]
fn each_transcript_has_its_result_at_any_read_boundary() {
    // The quirks that have no transcript here are scripted in `startup` and `negotiation`.
    let checks = [check_sending_quirk, check_link_or_sim_quirk, check_receiving_quirk];
    let has_transcript = |quirk: &&Quirk| checks.iter().any(|check| check(**quirk).is_some());
    assert_eq!(Quirk::VARIANTS.iter().filter(has_transcript).count(), 46);
}

#[test]
fn results_are_read_in_any_framing() {
    for bytes in [
        "+CMGS:42\nOK\n",
        "\r+CMGS: 42\r0\r",
        "\r\n +CMGS: 042 \r\nOK\r\n",
        "\r\n+CMGS: 42,\"0100\"\r\n\r\nOK\r\n",
        "\r\n> \r\n+CMGS: 0\r\n\r\nERROR\r\n",
        "> +CMGS: 42\r\nOK\r\n",
    ] {
        check_attempts(|| respond_with(bytes), "sent");
    }
    for bytes in [
        "\r\n+CMGS:\r\n\r\nOK\r\n",
        "\r\n+CMGS: -1\r\n\r\nOK\r\n",
        "\r\n+CMSS: 42\r\n\r\nOK\r\n",
        "\r\n+CUSD: 0,\"+CMGS: 1\"\r\n\r\nOK\r\n",
    ] {
        check_attempts(|| respond_with(bytes), "unknown bare-ok, sent");
    }
}

#[test]
fn a_reference_before_the_body_is_not_its_result() {
    check_attempts(
        || act_on_first_submission([]).reply_initially("AT+CMGS", &["\r\n+CMGS: 9\r\n\r\nOK\r\n\r\n> "]),
        "unknown timeout, sent",
    );
}
