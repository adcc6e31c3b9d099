//! The message stores of `+CPMS`.

use std::collections::BTreeMap;
use std::ops::Range;

use strum::VariantArray;

use crate::base::time::Time;
use crate::config::profile::{MessageStore, ModemBehavior, PreloadedMessage};
use crate::config::scenario::get_reserved_test_number;
use crate::protocol::pdu::{Address, Alphabet, Deliver, Incoming, Submit, UserData};
use crate::sim::network::get_smsc_timestamp;

const FILLER_MESSAGE: PreloadedMessage = PreloadedMessage { sender_name: None, text: "hi" };

/// `<mem1>`, `<mem2>` and `<mem3>` of `+CPMS`.
#[derive(Clone, Copy)]
pub enum StorageRole {
    Read,
    Write,
    Receive,
}

/// `<stat>`, in the order of its numbers in PDU mode.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::IntoStaticStr, strum::VariantArray)]
pub enum MessageStatus {
    #[strum(serialize = "REC UNREAD")]
    Unread,
    #[strum(serialize = "REC READ")]
    Read,
    #[strum(serialize = "STO UNSENT")]
    Unsent,
    #[strum(serialize = "STO SENT")]
    Sent,
}

#[derive(Clone, Debug)]
pub enum MessageContent {
    Incoming(Incoming),
    Outgoing(Submit),
}

impl MessageContent {
    /// Returns `None` for a status report.
    pub fn get_user_data(&self) -> Option<&UserData> {
        match self {
            MessageContent::Incoming(Incoming::Report(_)) => None,
            MessageContent::Incoming(Incoming::Deliver(deliver)) => Some(&deliver.data),
            MessageContent::Outgoing(submit) => Some(&submit.data),
        }
    }
}

#[derive(Clone, Debug)]
pub struct StoredMessage {
    pub status: MessageStatus,
    pub content: MessageContent,
}

impl StoredMessage {
    pub fn from_incoming(incoming: Incoming) -> StoredMessage {
        StoredMessage { status: MessageStatus::Unread, content: MessageContent::Incoming(incoming) }
    }

    fn from_preloaded(message: PreloadedMessage) -> StoredMessage {
        let originator = message.sender_name.map_or_else(
            || get_reserved_test_number(333),
            |name| Address::alphanumeric(name).expect("a quirk's sender name has at most 11 GSM-7 characters"),
        );
        let data = UserData::text(message.text, Alphabet::Gsm7, None).expect("a quirk's text is one GSM-7 part");
        StoredMessage::from_incoming(Incoming::Deliver(Deliver::new(originator, get_smsc_timestamp(Time::START), data)))
    }
}

pub struct MessageStorage {
    /// The slots of each store.
    pub indexes: Range<u32>,
    /// The store for each `StorageRole`.
    pub selection: [MessageStore; 3],
    /// For each `StorageRole`, the name by which the host has selected the store.
    pub aliases: [Option<&'static str>; 3],
    stores: [BTreeMap<u32, StoredMessage>; MessageStore::VARIANTS.len()],
}

impl MessageStorage {
    pub fn new(capacity: u8, first_index: u32, behavior: &ModemBehavior) -> MessageStorage {
        let mut storage = MessageStorage {
            indexes: first_index..first_index + u32::from(capacity),
            aliases: [None; _],
            selection: behavior.initial_stores,
            stores: Default::default(),
        };
        let filler_count = if behavior.starts_with_full_store { capacity.into() } else { 0 };
        for &message in behavior.preloaded_messages.iter().chain(std::iter::repeat_n(&FILLER_MESSAGE, filler_count)) {
            storage.insert_message(
                storage.get_selected_store(StorageRole::Receive),
                StoredMessage::from_preloaded(message),
            );
        }
        storage
    }

    pub fn get_selected_store(&self, role: StorageRole) -> MessageStore {
        self.selection[role as usize]
    }

    /// The messages of the store that is selected for `role`, by index.
    pub fn get_store(&self, role: StorageRole) -> &BTreeMap<u32, StoredMessage> {
        &self.stores[self.get_selected_store(role) as usize]
    }

    fn get_store_mut(&mut self, role: StorageRole) -> &mut BTreeMap<u32, StoredMessage> {
        &mut self.stores[self.get_selected_store(role) as usize]
    }

    /// Formats `<used>,<total>`.
    pub fn format_usage(&self, store: MessageStore) -> String {
        format!("{},{}", self.stores[store as usize].len(), self.indexes.len())
    }

    /// Stores `message` at the lowest free index and returns that index, or `None` if `store` is full.
    pub fn insert_message(&mut self, store: MessageStore, message: StoredMessage) -> Option<u32> {
        let messages = &mut self.stores[store as usize];
        if messages.len() >= self.indexes.len() {
            return None;
        }
        let index = self.indexes.clone().find(|index| !messages.contains_key(index))?;
        messages.insert(index, message);
        Some(index)
    }

    /// Returns the message with the status that it had before this call.
    pub fn read_message(&mut self, index: u32, marks_as_read: bool) -> Option<StoredMessage> {
        let stored = self.get_store_mut(StorageRole::Read).get_mut(&index)?;
        let message = stored.clone();
        if marks_as_read && stored.status == MessageStatus::Unread {
            stored.status = MessageStatus::Read;
        }
        Some(message)
    }

    #[cold]
    pub fn mark_as_sent(&mut self, index: u32) {
        if let Some(message) = self.get_store_mut(StorageRole::Write).get_mut(&index)
            && message.status == MessageStatus::Unsent
        {
            message.status = MessageStatus::Sent;
        }
    }

    /// Deletes the messages whose index and status satisfy `predicate`, and returns their count.
    pub fn delete_messages(&mut self, predicate: impl Fn(u32, MessageStatus) -> bool) -> usize {
        self.get_store_mut(StorageRole::Read).extract_if(.., |index, message| predicate(*index, message.status)).count()
    }
}
