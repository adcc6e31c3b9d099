//! Message stores, and the negotiation of `+CPMS` (27.005 clause 3.2.2).

use super::command::AtCommand;
use super::parse::Response;
use super::restore::Setting;
use super::{CommandResult, Driver};
use crate::protocol::at::{parse_decimal, split_fields};
use crate::sender::wire::Wire;

const MAX_NAME_LENGTH: usize = 4;
/// `+CPMS` selects a store each for reading, writing and receiving.
const ROLE_COUNT: usize = 3;

/// A store's name, such as `SM` or `SM_P`, padded with zeros. It holds only letters and `_`, so it is safe in a command.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Store([u8; MAX_NAME_LENGTH]);

impl Store {
    pub const STATUS_REPORTS: Store = Store(*b"SR\0\0");

    pub fn parse(name: &[u8]) -> Option<Store> {
        let mut store = Store::default();
        store.0.get_mut(..name.len())?.copy_from_slice(name);
        (name.len() >= 2 && name.iter().all(|&byte| byte.is_ascii_alphabetic() || byte == b'_')).then_some(store)
    }
}

/// The parameters of `AT+CPMS=`, of which the first `count` are written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct StoreSelection {
    stores: [Store; ROLE_COUNT],
    count: u8,
}

impl StoreSelection {
    pub fn encode_parameters(self) -> String {
        let quote_store = |store: &Store| format!("\"{}\"", String::from_utf8_lossy(&store.0).trim_end_matches('\0'));
        let names: Vec<_> = self.stores[..usize::from(self.count)].iter().map(quote_store).collect();
        format!("AT+CPMS={}", names.join(","))
    }

    pub fn get_read_store(self) -> Store {
        self.stores[0]
    }

    pub fn with_read_store(mut self, store: Store) -> StoreSelection {
        self.stores[0] = store;
        self
    }

    /// The same selection without the optional parameters.
    pub fn to_short_form(self) -> StoreSelection {
        StoreSelection { count: 1, ..self }
    }
}

/// A `+CPMS?` response.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stores {
    pub selection: StoreSelection,
    /// Of the store that receives messages.
    pub used_count: u32,
    pub capacity: u32,
}

impl Stores {
    /// A modem that reports fewer than three stores receives into the last one.
    pub fn parse(value: &[u8]) -> Option<Stores> {
        let values: Vec<_> = split_fields(value).collect();
        let mut stores = Stores { selection: StoreSelection::default(), used_count: 0, capacity: 0 };
        for (index, [name, used_count, capacity]) in values.as_chunks().0.iter().take(ROLE_COUNT).enumerate() {
            stores.selection.stores[index] = Store::parse(name)?;
            stores.selection.count += 1;
            stores.used_count = parse_decimal(used_count)?;
            stores.capacity = parse_decimal(capacity)?;
        }
        (stores.selection.count > 0).then_some(stores)
    }

    pub fn is_full(self) -> bool {
        self.used_count >= self.capacity
    }
}

#[derive(Debug, Default)]
pub struct Storage {
    pub current: Option<Stores>,
    original: Option<StoreSelection>,
    /// The most parameters that an accepted `AT+CPMS=` has had.
    changed_count: u8,
    /// The receive stores that are yet to be tried, once `+CPMS=?` has been read in this set-up.
    pub receive_candidates: Option<Vec<Store>>,
}

impl Driver {
    pub(super) fn update_stores(&mut self) {
        if let Some(Response::Stores(stores)) = self.exchange.response {
            self.storage.current = Some(stores);
            self.storage.original.get_or_insert(stores.selection);
        }
    }

    /// Loop-back needs a receive store with free slots. If the selected one is full, the others are tried.
    pub(super) fn handle_current_stores(&mut self, wire: &mut Wire<'_>) {
        self.update_stores();
        let Some(stores) = self.storage.current.filter(|_| self.config.loopback) else {
            return self.run_setup_command(wire, AtCommand::ReadIndications);
        };
        if stores.is_full() && usize::from(stores.selection.count) == ROLE_COUNT {
            let Some(candidates) = &mut self.storage.receive_candidates else {
                return self.run_setup_command(wire, AtCommand::ListStores);
            };
            candidates.retain(|&store| store != stores.selection.stores[ROLE_COUNT - 1]);
            if let Some(store) = candidates.pop() {
                let mut selection = stores.selection;
                selection.stores[ROLE_COUNT - 1] = store;
                return self.run_setup_command(wire, AtCommand::SelectReceiveStore(selection));
            }
        }
        self.inbox.initial_used_count.get_or_insert(stores.used_count);
        if stores.is_full() && self.tracker.get_submission_count() == 0 {
            self.report_unobservable(wire, "the modem's message store is full, so no message can arrive");
        }
        self.run_setup_command(wire, AtCommand::ReadIndications);
    }

    pub(super) fn handle_store_names(&mut self, wire: &mut Wire<'_>) {
        let mut candidates = match self.exchange.response.take() {
            Some(Response::StoreNames(names)) => names,
            _ => Vec::new(),
        };
        candidates.retain(|store| matches!(store.0, [b'S', b'M', ..] | [b'M', b'E' | b'T', ..]));
        candidates.reverse();
        self.storage.receive_candidates = Some(candidates);
        self.handle_current_stores(wire);
    }

    /// Records the result of `AT+CPMS=`, and returns whether `selection` was accepted.
    pub(super) fn apply_store_selection(&mut self, selection: StoreSelection, result: CommandResult) -> bool {
        let storage = &mut self.storage;
        let (CommandResult::Ok, Some(current), Some(original)) = (result, &mut storage.current, storage.original)
        else {
            return false;
        };
        current.selection.stores = selection.stores;
        storage.changed_count = storage.changed_count.max(selection.count).min(original.count);
        self.saved_settings
            .overwrite_setting(Setting::Stores(StoreSelection { count: storage.changed_count, ..original }));
        true
    }
}
