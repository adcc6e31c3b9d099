//! Settings, their ranges, and the commands of each vendor.

use super::{INVALID_TEXT_PARAMETER, TO_IN_UCS2};
use crate::served::{Client, ERROR, OK, ServeProcess};

#[test]
fn settings_are_stored_and_range_checked() {
    ServeProcess::start_with_profile("", "").connect_configured().send_commands(&[
        ("AT+CMMS=2;+CMMS?;+CMMS=?\r", "|+CMMS: 2||+CMMS: (0-2)||OK|"),
        ("AT+CMMS=3\r", ERROR),
        ("AT+IFC=2,2;+IFC?;+CLIP=1;+CLIP?\r", "|+IFC: 2,2||+CLIP: 1,1||OK|"),
        ("AT+IPR=9600;+IPR?\r", "|+IPR: 9600||OK|"),
        ("AT+IPR=9601\r", ERROR),
        ("AT+COPS=3,2;+COPS?\r", "|+COPS: 0,2,\"00101\"||OK|"),
        ("AT+CSMP=,,,8;+CSMP?\r", "|+CSMP: 17,167,0,8||OK|"),
        ("AT+CSMP=17,300\r", INVALID_TEXT_PARAMETER),
        ("AT+CSCS=?\r", "|+CSCS: (\"GSM\",\"IRA\",\"UCS2\",\"HEX\",\"8859-1\")||OK|"),
        ("AT+CSCS=\"UTF-8\"\r", "|+CME ERROR: 4|"),
        ("AT+CPMS=\"ME\",\"XX\"\r", "|+CMS ERROR: 302|"),
        ("AT+CPMS?\r", "|+CPMS: \"SM\",0,30,\"SM\",0,30,\"SM\",0,30||OK|"),
        (&format!("AT+CSCS=\"UCS2\";+CSCA=\"{TO_IN_UCS2}\";+CSCA?\r"), &format!("|+CSCA: \"{TO_IN_UCS2}\",145||OK|")),
        ("AT+CSCS=\"004900520041\";+CSCA?\r", "|+CSCA: \"+447700900123\",145||OK|"),
    ]);
}

#[test]
fn errors_follow_the_error_mode_and_a_puk_unblocks_the_sim() {
    ServeProcess::start_with_profile("[sim]\nstate = \"pin\"\n", "").connect_configured().send_commands(&[
        ("AT+CMGS=20\r", "|+CMS ERROR: 311|"),
        ("AT+CPIN=\"0000\"\r", "|+CME ERROR: 16|"),
        ("AT+CMEE=2;+CPIN=\"0000\"\r", "|+CME ERROR: ~password|"),
        ("AT+CMEE=0;+CPIN=\"0000\"\r", ERROR),
        ("AT+CPIN?\r", "|+CPIN: SIM PUK||OK|"),
        ("AT+CPIN=\"00000000\",\"4321\"\r", ERROR),
        ("AT+CPIN=\"12345678\",\"4321\";+CPIN?;+CLCK=\"SC\",2\r", "|+CPIN: READY||+CLCK: 1||OK|"),
    ]);
}

/// Returns the numbers that a `=?` response lists for each parameter.
fn query_ranges(client: &mut Client, name: &str) -> Vec<Vec<u32>> {
    let parse_item = |item: &str| {
        let (min, max) = item.split_once('-').unwrap_or((item, item));
        min.parse().unwrap()..=max.parse().unwrap()
    };
    let response = client.send_command(&format!("AT{name}=?\r"), &format!("|{name}: (~)||OK|"));
    let lists = response.split(['(', ')']).skip(1).step_by(2);
    lists.map(|list| list.split(',').flat_map(parse_item).collect()).collect()
}

#[test]
fn a_setting_accepts_exactly_the_values_that_its_test_response_lists() {
    let names = "+CNMI +CMGF +CSDH +CMEE +CMMS +CREG +CGREG +CEREG +CGSMS +CGEREP +CGATT +CLIP +COLP +CCWA +CRC +CVHU +CTZU \
        +CTZR +IFC +CSCLK +CLTS ^CURC";
    for (quirks, names) in [("", names), ("'restricted-cnmi'", "+CNMI"), ("'direct-delivery-only'", "+CNMI")] {
        let served = ServeProcess::start_with_profile(&format!("[modem]\nquirks = [{quirks}]\n"), "");
        let mut client = served.connect_configured();
        for name in names.split(' ') {
            for (index, listed_values) in query_ranges(&mut client, name).iter().enumerate() {
                for value in 0..6 {
                    let command = format!("AT{name}={}{value}\r", ",".repeat(index));
                    let is_accepted = client.send_command(&command, "|~|") == "\r\nOK\r\n";
                    assert_eq!(is_accepted, listed_values.contains(&value), "{command} with quirks [{quirks}]");
                }
            }
        }
    }
}

#[test]
fn only_listed_stores_and_levels_are_accepted() {
    ServeProcess::start_with_profile("", "").connect_configured().send_commands(&[
        ("AT+CPMS=?\r", "|+CPMS: (\"SM\",\"ME\",\"SR\"),(\"SM\",\"ME\"),(\"SM\",\"ME\")||OK|"),
        ("AT+CPMS=\"SM\",\"SR\"\r", "|+CMS ERROR: 302|"),
        ("AT+CPMS=\"SM\",\"SM\",\"SR\"\r", "|+CMS ERROR: 302|"),
        ("AT+CPMS=\"SR\"\r", "|+CPMS: 0,30,0,30,0,30||OK|"),
        ("AT+CFUN=?\r", "|+CFUN: (0,1,4),(0,1)||OK|"),
        ("AT+CFUN=2\r", ERROR),
        ("AT+CFUN=16\r", ERROR),
    ]);
}

#[test]
fn cpinr_reports_the_selected_counters() {
    ServeProcess::start_with_profile("[sim]\ntries = 2\n", "").connect_configured().send_commands(&[
        ("AT+CPINR=?\r", OK),
        ("AT+CPINR?\r", ERROR),
        ("AT+CPINR\r", "|+CPINR: SIM PIN,2,3||+CPINR: SIM PUK,10,10||OK|"),
        ("AT+CPINR=\"SIM PIN\"\r", "|+CPINR: SIM PIN,2,3||OK|"),
        ("AT+CPINR=\"*PUK\"\r", "|+CPINR: SIM PUK,10,10||OK|"),
        ("AT+CPINR=\"PH-NET PIN\"\r", "|+CME ERROR: 4|"),
    ]);
}

#[test]
fn each_modem_has_its_own_pin_counter() {
    for (modem_key, command, response, unsupported_command) in [
        ("vendor = 'sim800'", "+SPIC", "+SPIC: 2,3,10,10", "+CPINR"),
        ("vendor = 'sim7600'", "+SPIC", "+SPIC: 2,10,3,10", "+SPIC?"),
        ("vendor = 'quectel'", "+QPINC=\"SC\"", "+QPINC: \"SC\",2,10", "+SPIC"),
        ("vendor = 'huawei'", "^CPIN?", "^CPIN: SIM PIN,,10,2,10,3", "^SPIC"),
        ("vendor = 'ublox'", "+UPINCNT", "+UPINCNT: 2,3,10,10", "+CPINC"),
        ("vendor = 'wavecom'", "+CPINC", "+CPINC: 2,3,10,10", "+UPINCNT"),
        ("quirks = ['pin-counter-by-cpinr-code']", "+CPINR=\"SIM PIN\"", "+CPINR: \"SIM PIN\",2,3", "+CPINR"),
        ("quirks = ['pin-counter-by-spic']", "^SPIC", "^SPIC: 2", "+CPINR"),
        ("quirks = ['pin-counter-by-csim']", "+CSIM=10,\"0020000100\"", "+CSIM: 4,\"63C2\"", "+CPINR=\"SIM PIN\""),
    ] {
        ServeProcess::start_with_profile(&format!("[modem]\n{modem_key}\n[sim]\nstate = 'pin'\n"), "")
            .connect_configured()
            .send_commands(&[
                ("AT+CPIN=\"0000\"\r", "|+CME ERROR: 16|"),
                (&format!("AT{command}\r"), &format!("|{response}||OK|")),
                (&format!("AT{unsupported_command}\r"), ERROR),
            ]);
    }
}
