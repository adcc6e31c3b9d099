//! The registration status, and the URCs that report its changes (TS 27.007 7.2, 10.1.20 and 10.1.22).

use strum::VariantArray;

use super::{LockState, SimModem};
use crate::base::time::Time;
use crate::config::profile::Functionality;
use crate::protocol::at::Cause;

const CELL_LOCATION: &str = ",\"00A1\",\"0000B2C3\"";
/// A GSM cell identity has 16 bits.
const GSM_CELL_LOCATION: &str = ",\"00A1\",\"B2C3\"";

/// The `<stat>` of a registration response.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum RegistrationStatus {
    #[default]
    NotSearching = 0,
    Home = 1,
    Searching = 2,
    Denied = 3,
    Unknown = 4,
    Roaming = 5,
}

/// A domain in which the modem registers. Its text form is the name of its command.
#[derive(Clone, Copy, Debug, PartialEq, strum::IntoStaticStr, strum::VariantArray)]
pub enum Domain {
    #[strum(serialize = "+CREG")]
    CircuitSwitched,
    #[strum(serialize = "+CGREG")]
    Gprs,
    #[strum(serialize = "+CEREG")]
    Eps,
}

/// The `<AcT>` of `+COPS` and of the registration commands.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AccessTechnology {
    Gsm = 0,
    Umts = 2,
    Lte = 7,
    LteM = 8,
}

#[derive(Default)]
pub struct RegistrationState {
    /// For each `Domain`, the status at the last check.
    last_statuses: [RegistrationStatus; Domain::VARIANTS.len()],
    /// The end of the last outage that an outcome or the control socket started.
    outage_end: Time,
    /// Whether the host has ever enabled a registration URC.
    is_monitored: bool,
}

impl SimModem<'_> {
    /// Removes coverage until `end`, which replaces the end of an earlier outage.
    pub fn start_outage(&mut self, now: Time, end: Time) {
        self.network.start_outage(end);
        self.signalling.registration.outage_end = end;
        self.schedule_registration_check(now);
    }

    pub(in crate::sim) fn get_registration_status(&mut self, now: Time, domain: Domain) -> RegistrationStatus {
        let is_sim_ready = self.sim_card.query_lock_state(now) == Ok(LockState::Ready);
        match self.power.functionality {
            Functionality::FlightMode => RegistrationStatus::Unknown,
            Functionality::Minimum => RegistrationStatus::NotSearching,
            _ if !is_sim_ready || self.power.is_deregistered => RegistrationStatus::NotSearching,
            _ if !self.has_coverage(now) => RegistrationStatus::Searching,
            _ if self.behavior.registers_on_lte_only && domain != Domain::Eps => RegistrationStatus::Denied,
            _ if self.behavior.has_irregular_registration_response => RegistrationStatus::Roaming,
            _ => RegistrationStatus::Home,
        }
    }

    /// Whether the modem is registered in any domain.
    pub(in crate::sim) fn is_registered(&mut self, now: Time) -> bool {
        self.get_registration_status(now, Domain::Eps).is_registered()
    }

    /// A module without LTE lacks `+CEREG`, unless a quirk registers it there.
    #[inline]
    pub(in crate::sim) fn check_domain_supported(&self, domain: Domain) -> Result<(), Cause> {
        let is_supported =
            domain != Domain::Eps || self.get_vendor_spec().has_eps_registration || self.behavior.registers_on_lte_only;
        if is_supported { Ok(()) } else { Err(Cause::Error) }
    }

    /// The `<AcT>` field with its leading comma, if the vendor reports it.
    pub(in crate::sim) fn format_access_technology(&self) -> String {
        match self.get_vendor_spec().access_technology {
            None | Some(AccessTechnology::Gsm) => String::new(),
            Some(technology) => format!(",{}", technology as u8),
        }
    }

    /// The fields after `<stat>`, each with its leading comma. `urc_mode` is the `<n>` of the registration command.
    pub(in crate::sim) fn format_cell_location(&self, urc_mode: u32, status: RegistrationStatus) -> String {
        match self.get_vendor_spec().access_technology {
            _ if urc_mode < 2 || !status.is_registered() => String::new(),
            Some(AccessTechnology::Gsm) => GSM_CELL_LOCATION.to_owned(),
            _ => format!("{CELL_LOCATION}{}", self.format_access_technology()),
        }
    }

    /// Starts to report the changes of `domain` from its current status.
    pub(in crate::sim) fn monitor_registration(&mut self, now: Time, domain: Domain) {
        self.signalling.registration.last_statuses[domain as usize] = self.get_registration_status(now, domain);
        self.signalling.registration.is_monitored = true;
        self.schedule_signalling(now);
    }

    /// Call this whenever the registration status may have changed.
    #[inline]
    pub(in crate::sim) fn schedule_registration_check(&mut self, now: Time) {
        if self.signalling.registration.is_monitored || self.signalling.call.is_some() {
            self.schedule_signalling(now);
        }
    }

    pub(super) fn report_registration_changes(&mut self, now: Time) {
        for &domain in Domain::VARIANTS {
            let name: &str = domain.into();
            let Some(urc_mode @ 1..) = self.settings.get_stored_value(name, 0) else { continue };
            let status = self.get_registration_status(now, domain);
            if std::mem::replace(&mut self.signalling.registration.last_statuses[domain as usize], status) != status {
                self.queue_urc(now, format!("{name}: {}{}", status as u8, self.format_cell_location(urc_mode, status)));
            }
        }
    }

    /// The next time after `now` at which the status can change without a command or a submission.
    pub(super) fn get_next_registration_change(&self, now: Time) -> Option<Time> {
        if !self.signalling.registration.is_monitored && self.signalling.call.is_none() {
            return None;
        }
        let outages = self.faults.profile.network.outages.iter();
        let outage_edges = outages.flat_map(|outage| [Time::START + outage.at, Time::START + outage.at + outage.lasts]);
        let other_changes = self.sim_card.list_change_times().chain([self.signalling.registration.outage_end]);
        outage_edges.chain(other_changes).filter(|&time| time > now).min()
    }
}

impl RegistrationStatus {
    pub fn is_registered(self) -> bool {
        matches!(self, RegistrationStatus::Home | RegistrationStatus::Roaming)
    }
}
