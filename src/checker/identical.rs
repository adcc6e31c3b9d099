//! Messages with the same recipient and text. They are indistinguishable on the wire, so they are checked by count.

use std::cell::OnceCell;
use std::collections::HashMap;

use super::message_table::MessageTable;
use crate::config::numbering::CountryCode;
use crate::config::scenario::{Message, MessageId, TextRange};
use crate::event::State;
use crate::protocol::pdu::Address;

/// The scenario's messages, by id and by content.
pub struct MessageIndex<'m> {
    /// A report of a very large log passes only the first messages.
    messages: &'m [Message],
    country_code: CountryCode,
    ids_by_content: OnceCell<HashMap<Address, HashMap<&'m str, Vec<MessageId>>>>,
}

impl<'m> MessageIndex<'m> {
    pub fn new(messages: &'m [Message], country_code: CountryCode) -> MessageIndex<'m> {
        MessageIndex { messages, country_code, ids_by_content: OnceCell::new() }
    }

    pub fn get_message(&self, id: MessageId) -> Option<&'m Message> {
        self.messages.get(id.index())
    }

    /// Returns the normalised number of the recipient.
    pub fn get_recipient(&self, id: MessageId) -> Option<Address> {
        self.get_message(id).map(|message| self.country_code.normalize_number(&message.to))
    }

    pub fn get_part_text(&self, id: MessageId, range: TextRange) -> Option<&'m str> {
        self.get_message(id)?.text.get(range.start as usize..range.end as usize)
    }

    /// Returns, in ascending order, the messages that have `text` and the same recipient as message `id`.
    pub fn find_messages(&self, id: MessageId, text: &str) -> &[MessageId] {
        let ids = self.get_recipient(id).and_then(|recipient| self.get_ids_by_content().get(&recipient)?.get(text));
        ids.map_or(&[], Vec::as_slice)
    }

    fn get_ids_by_content(&self) -> &HashMap<Address, HashMap<&'m str, Vec<MessageId>>> {
        self.ids_by_content.get_or_init(|| {
            let mut ids = HashMap::<_, HashMap<_, Vec<_>>>::new();
            for (index, message) in self.messages.iter().enumerate() {
                let ids_by_text = ids.entry(self.country_code.normalize_number(&message.to)).or_default();
                ids_by_text.entry(message.text.as_str()).or_default().push(MessageId::from_index(index));
            }
            ids
        })
    }
}

/// Two or more messages with the same content.
#[derive(Debug, Default)]
pub struct IdenticalMessages {
    pub members: Vec<MessageId>,
    pub displayed_count: usize,
    /// Displayed copies whose last part was confirmed to the sender. Each of them completed one member.
    pub confirmed_count: usize,
    pub sent_count: usize,
    pub failed_count: usize,
}

#[derive(Debug, Default)]
pub struct IdenticalGroups {
    groups: Vec<IdenticalMessages>,
    group_indexes: HashMap<MessageId, usize>,
}

impl IdenticalGroups {
    #[cold]
    pub fn new(index: &MessageIndex<'_>, table: &MessageTable) -> IdenticalGroups {
        let mut result = IdenticalGroups::default();
        let mut buffer = Vec::new();
        for members in index.get_ids_by_content().values().flat_map(HashMap::values).filter(|ids| ids.len() > 1) {
            let mut group = IdenticalMessages { members: members.clone(), ..IdenticalMessages::default() };
            for record in members.iter().filter_map(|&id| table.get_record(id)) {
                let is_displayed = table.compute_coverage(record, &mut buffer).may_be_displayed;
                group.displayed_count += usize::from(is_displayed);
                group.confirmed_count += usize::from(is_displayed && table.is_last_part_confirmed(record));
                group.sent_count += usize::from(record.state == Some(State::Sent));
                group.failed_count += usize::from(record.state == Some(State::Unreachable));
            }
            result.group_indexes.extend(members.iter().map(|&id| (id, result.groups.len())));
            result.groups.push(group);
        }
        result
    }

    pub fn get_group(&self, id: MessageId) -> Option<&IdenticalMessages> {
        self.group_indexes.get(&id).map(|&index| &self.groups[index])
    }
}
