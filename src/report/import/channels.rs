//! Selects one modem's lines from a log that a program writes for several.

use crate::base::limits;

struct Channel {
    name: Vec<u8>,
    line_count: u64,
    has_send_command: bool,
}

#[derive(Default)]
pub struct ChannelSelector {
    selected_name: Option<Vec<u8>>,
    /// Whether a new name replaces the previous one, as the id of a restarted process or a renumbered port does.
    allows_succession: bool,
    channels: Vec<Channel>,
    last_index: usize,
    is_interleaved: bool,
}

impl ChannelSelector {
    pub fn new(selected_name: Option<&str>, allows_succession: bool) -> ChannelSelector {
        let selected_name = selected_name.map(|name| name.as_bytes().to_vec());
        ChannelSelector { selected_name, allows_succession, ..ChannelSelector::default() }
    }

    /// Counts a line of traffic of the channel `name`, and returns whether it is imported.
    pub fn select_line(&mut self, name: &[u8], is_send_command: bool) -> bool {
        let known_index = self.channels.iter().rposition(|channel| channel.name == name);
        if known_index.is_none() && self.channels.len() < limits::IMPORT_CHANNELS {
            self.is_interleaved |= !self.allows_succession && !self.channels.is_empty();
            self.last_index = self.channels.len();
            self.channels.push(Channel { name: name.to_vec(), line_count: 0, has_send_command: false });
        }
        let index = known_index.unwrap_or(self.last_index);
        self.is_interleaved |= std::mem::replace(&mut self.last_index, index) != index;
        self.channels[index].line_count += 1;
        self.channels[index].has_send_command |= is_send_command;
        self.selected_name.as_ref().map_or(!self.is_interleaved, |selected_name| selected_name == name)
    }

    /// If no channel is selected but one has to be, returns the first that has sent. At the end of the source,
    /// it returns the first one if none has.
    pub fn find_required_selection(&self, is_end_of_source: bool) -> Option<String> {
        if !self.is_interleaved || self.selected_name.is_some() {
            return None;
        }
        let sending_channel = self.channels.iter().find(|channel| channel.has_send_command);
        let channel = sending_channel.or(self.channels.first().filter(|_| is_end_of_source))?;
        Some(String::from_utf8_lossy(&channel.name).into_owned())
    }

    /// Returns the name of the imported channel, if there is exactly one.
    pub fn get_imported_name(&self) -> Option<&[u8]> {
        match &self.channels[..] {
            [channel] => Some(&channel.name),
            _ => self.selected_name.as_deref(),
        }
    }

    /// Returns the name and the line count of each channel that is not imported.
    pub fn list_skipped_channels(&self) -> impl Iterator<Item = (String, u64)> {
        let is_skipped = |channel: &&Channel| self.selected_name.as_ref().is_some_and(|name| *name != channel.name);
        let skipped_channels = self.channels.iter().filter(is_skipped);
        skipped_channels.map(|channel| (String::from_utf8_lossy(&channel.name).into_owned(), channel.line_count))
    }
}
