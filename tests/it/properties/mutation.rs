//! Mutates the fields of a correct sender's PDUs, and compares the verdict with a reassembler that shares no code with
//! the rig: it has its own PDU encoder, and works on the fields.

use std::collections::BTreeMap;

use gsmrig::Property;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::script::{ScriptedRun, Step, generate_text};
use crate::support::make_seeded_config;

const PART_CHARACTERS: usize = 60;

/// The fields of a UCS-2 SMS-SUBMIT.
#[derive(Clone, Debug)]
struct Pdu {
    address: (u8, &'static str),
    pid: u8,
    dcs: u8,
    /// The year of an absolute validity period.
    expiry_year: Option<u8>,
    /// Reference, total and sequence number.
    concat: Option<[u8; 3]>,
    has_port: bool,
    text: String,
}

impl Pdu {
    fn encode_hex(&self) -> Vec<u8> {
        let mut header: Vec<u8> = self.concat.iter().flat_map(|fields| [&[0, 3][..], fields].concat()).collect();
        header.extend(if self.has_port { &[4, 2, 245, 245][..] } else { &[] });
        if !header.is_empty() {
            header.insert(0, header.len() as u8);
        }
        let first_octet = 0x01 | if header.is_empty() { 0 } else { 0x40 } | self.expiry_year.map_or(0, |_| 0x18);
        let (toa, digits) = self.address;
        let padded_digits = format!("{digits}F").into_bytes();
        let swapped_digits: String =
            padded_digits.as_chunks().0.iter().flat_map(|&[low, high]| [high as char, low as char]).collect();
        let validity = self.expiry_year.map_or(String::new(), |year| format!("{}{}101000000000", year % 10, year / 10));
        let user_data = header.into_iter().chain(self.text.encode_utf16().flat_map(u16::to_be_bytes));
        let user_data: String = user_data.map(|octet| format!("{octet:02X}")).collect();
        let address = format!("{:02X}{toa:02X}{swapped_digits}", digits.len());
        let coding = format!("{:02X}{:02X}", self.pid, self.dcs);
        format!("00{first_octet:02X}00{address}{coding}{validity}{:02X}{user_data}", user_data.len() / 2).into_bytes()
    }
}

#[derive(Clone, Debug)]
enum Mutation {
    Address(u8, &'static str),
    Pid(u8),
    Dcs(u8),
    ExpiryYear(u8),
    ConcatField(usize, u8),
    AddPort,
    ReplaceCharacter(Index),
    RemoveFirstCharacter,
    RemoveLastCharacter,
    Drop,
    Repeat,
    SwapWithNext,
    SwapSequenceWithNext,
}

fn apply_mutation(pdus: &mut Vec<Pdu>, index: usize, mutation: &Mutation) {
    let next_index = (index + 1) % pdus.len();
    let pdu = &mut pdus[index];
    match *mutation {
        Mutation::Address(toa, digits) => pdu.address = (toa, digits),
        Mutation::Pid(pid) => pdu.pid = pid,
        Mutation::Dcs(dcs) => pdu.dcs = dcs,
        Mutation::ExpiryYear(year) => pdu.expiry_year = Some(year),
        Mutation::ConcatField(field, value) => pdu.concat.iter_mut().for_each(|fields| fields[field] = value),
        Mutation::AddPort => pdu.has_port = true,
        Mutation::ReplaceCharacter(position) => {
            let position = position.index(pdu.text.len());
            pdu.text.replace_range(position..=position, "?");
        }
        Mutation::RemoveFirstCharacter => _ = pdu.text.remove(0),
        Mutation::RemoveLastCharacter => _ = pdu.text.pop(),
        Mutation::Drop => _ = pdus.remove(index),
        Mutation::Repeat => pdus.insert(index, pdus[index].clone()),
        Mutation::SwapWithNext => pdus.swap(index, next_index),
        Mutation::SwapSequenceWithNext => {
            if let (Some(first), Some(second)) = (pdus[index].concat, pdus[next_index].concat) {
                pdus[index].concat = Some([first[0], first[1], second[2]]);
                pdus[next_index].concat = Some([second[0], second[1], first[2]]);
            }
        }
    }
}

/// Returns whether the phone displays every text in `expected` and nothing else, and the network gets nothing hidden.
fn is_received_correctly(pdus: &[Pdu], expected: &[String]) -> bool {
    let own_numbers = [(0x91, "447700900123"), (0x81, "07700900123"), (0x81, "00447700900123")];
    let mut buffers = BTreeMap::<(u8, u8), BTreeMap<u8, &str>>::new();
    let mut displayed = Vec::new();
    for pdu in pdus {
        let is_hidden = [0x40, 0x7F].contains(&pdu.pid) || pdu.dcs & 0x20 != 0 && pdu.dcs < 0x80 || pdu.has_port;
        let is_foreign_text = expected.iter().all(|text| !text.contains(&pdu.text));
        if is_hidden || is_foreign_text || !own_numbers.contains(&pdu.address) {
            return false;
        }
        match pdu.concat {
            _ if pdu.expiry_year.is_some_and(|year| year <= 24) => {}
            Some([reference, total, sequence]) if (1..=total).contains(&sequence) => {
                let buffer = buffers.entry((reference, total)).or_default();
                buffer.entry(sequence).or_insert(&pdu.text);
                if buffer.len() == usize::from(total) {
                    displayed.push(std::mem::take(buffer).into_values().collect::<String>());
                }
            }
            _ => displayed.push(pdu.text.clone()),
        }
    }
    expected.iter().all(|text| displayed.contains(text)) && displayed.iter().all(|text| expected.contains(text))
}

fn build_pdus(texts: &[String]) -> Vec<Pdu> {
    let mut pdus = Vec::new();
    for (text, reference) in texts.iter().zip(1..) {
        let total = text.len().div_ceil(PART_CHARACTERS) as u8;
        pdus.extend(text.as_bytes().chunks(PART_CHARACTERS).zip(1..).map(|(chunk, sequence)| Pdu {
            address: (0x91, "447700900123"),
            pid: 0,
            dcs: 0x08,
            expiry_year: None,
            concat: (total > 1).then_some([reference, total, sequence]),
            has_port: false,
            text: String::from_utf8(chunk.to_vec()).unwrap(),
        }));
    }
    pdus
}

fn generate_mutation() -> impl Strategy<Value = Mutation> {
    let addresses = &[(0x81, "07700900123"), (0x81, "00447700900123"), (0x91, "07700900123"), (0x91, "447700900124")];
    let structural_mutations = vec![
        Mutation::AddPort,
        Mutation::RemoveFirstCharacter,
        Mutation::RemoveLastCharacter,
        Mutation::Drop,
        Mutation::Repeat,
        Mutation::SwapWithNext,
        Mutation::SwapSequenceWithNext,
    ];
    prop_oneof![
        2 => select(addresses).prop_map(|(toa, digits)| Mutation::Address(toa, digits)),
        1 => select(&[0x40, 0x41, 0x5F, 0x7F]).prop_map(Mutation::Pid),
        1 => select(&[0x18, 0x19, 0x28, 0xE0]).prop_map(Mutation::Dcs),
        1 => select(&[23, 30]).prop_map(Mutation::ExpiryYear),
        4 => (0..3usize, 0..5u8).prop_map(|(field, value)| Mutation::ConcatField(field, value)),
        1 => any::<Index>().prop_map(Mutation::ReplaceCharacter),
        7 => select(structural_mutations),
    ]
}

#[test]
fn the_checker_agrees_with_a_separate_reassembler() {
    let verdict_counts = std::cell::RefCell::new([0; 2]);
    let inputs = (vec(select(&[20, 100, 150, 220]), 3), vec((any::<Index>(), generate_mutation()), 0..3));
    let result =
        proptest::test_runner::TestRunner::new(make_seeded_config(400)).run(&inputs, |(lengths, mutations)| {
            let texts: Vec<_> =
                lengths.iter().zip(["a", "b", "c"]).map(|(&length, tag)| generate_text(tag, length)).collect();
            let mut pdus = build_pdus(&texts);
            for (index, mutation) in &mutations {
                let index = index.index(pdus.len());
                apply_mutation(&mut pdus, index, mutation);
            }
            let run = texts.iter().fold(ScriptedRun::new(""), |run, text| run.add_message(text, &[]));
            let run = run.add_steps(pdus.iter().map(|pdu| Step::Submit(pdu.encode_hex()))).claim_all_sent();
            let violations = run.configure_sweep(|sweep| sweep.allow(Property::NoResend)).find_violations();
            let should_pass = is_received_correctly(&pdus, &texts);
            prop_assert_eq!(violations.is_empty(), should_pass, "{:#?}", violations);
            prop_assert!(
                violations
                    .iter()
                    .all(|violation| [Property::Intact, Property::NoFalseSent].contains(&violation.property))
            );
            verdict_counts.borrow_mut()[usize::from(should_pass)] += usize::from(!mutations.is_empty());
            Ok(())
        });
    result.unwrap();
    assert!(verdict_counts.borrow().iter().all(|&count| count >= 40), "{verdict_counts:?}");
}
