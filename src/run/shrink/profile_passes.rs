//! The shrinking passes that simplify the profile.

use std::collections::BTreeSet;

use super::Shrinker;
use crate::base::rng::Probability;
use crate::base::time::Span;
use crate::config::profile::{Delivery, Latency, Profile};

impl Shrinker<'_> {
    fn try_profile_change(&mut self, change: impl FnOnce(&mut Profile)) -> bool {
        self.try_change(|candidate| change(&mut candidate.run_config.profile))
    }

    /// Tries to leave only the explicit faults of the messages.
    pub(super) fn disable_random_faults(&mut self) {
        if self.try_profile_change(|profile| *profile = Profile::default()) {
            return;
        }
        // An external sender fails more slowly than it passes, so each quirk is first tried in isolation.
        if self.system.is_external() {
            let quirks = self.best.run_config.profile.modem.quirks;
            for quirk in quirks.iter() {
                let is_accepted = self.try_profile_change(|profile| {
                    *profile = Profile::default();
                    profile.modem.quirks = vec![quirk].into();
                });
                if is_accepted {
                    return;
                }
            }
        }
        if self.try_profile_change(|profile| profile.send.clear_faults()) {
            return;
        }
        // The faults of submissions that belong to no listed message, such as replies, can only stay in the profile.
        self.try_profile_change(|profile| profile.send.bursts = None);
        self.try_profile_change(|profile| profile.send.fault_runs = Default::default());
        for fault in BTreeSet::from_iter(self.best.run_config.profile.send.list_faults()) {
            self.try_profile_change(|profile| profile.send.remove_outcomes(|outcome| outcome == fault));
        }
    }

    /// Delivery faults are drawn by the number of accepted parts, so they move when a message is removed. This tries to
    /// replace them with one fault that affects every part, or else with fixed delays.
    pub(super) fn simplify_delivery(&mut self) {
        const PROBABILITIES: [fn(&mut Delivery) -> &mut Probability; 5] = [
            |delivery| &mut delivery.loss,
            |delivery| &mut delivery.duplication,
            |delivery| &mut delivery.corruption,
            |delivery| &mut delivery.report_loss,
            |delivery| &mut delivery.report_duplication,
        ];
        if self.try_profile_change(|profile| profile.delivery = Delivery::default()) {
            return;
        }
        for get_probability in PROBABILITIES {
            if get_probability(&mut self.best.run_config.profile.delivery).get() > 0.0 {
                let mut delivery = Delivery::default();
                *get_probability(&mut delivery) = Probability::CERTAIN;
                if self.try_profile_change(|profile| profile.delivery = delivery) {
                    return;
                }
                self.try_profile_change(|profile| *get_probability(&mut profile.delivery) = Probability::default());
            }
        }
        self.try_profile_change(|profile| profile.delivery.delay = Delivery::default().delay);
        self.try_profile_change(|profile| profile.delivery.report_delay = None);
    }

    /// Replaces a default profile with `clean`. Any other profile loses its name, and takes that of the case file.
    pub(super) fn normalize_profile_name(&mut self) {
        let profile = &mut self.best.run_config.profile;
        profile.name = Default::default();
        profile.description = Default::default();
        if *profile == Profile::default()
            && let Ok(clean) = Profile::load("clean")
        {
            self.try_profile_change(|profile| *profile = clean);
        }
    }

    /// Tries to reset each section of the profile, and then each of its settings.
    pub(super) fn simplify_profile(&mut self) {
        let default = Profile::default();
        self.try_profile_change(|profile| profile.send.latency = default.send.latency);
        self.try_profile_change(|profile| {
            profile.send.latency = Latency::from_fixed_delay(profile.send.latency.median)
        });
        // Random latencies change when a message is removed, so a failure that needs a late result gets a fixed one.
        let late_latency = self.best.run_config.get_result_timeout() + Span::secs(1);
        self.try_profile_change(|profile| {
            if profile.send.latency.median != profile.send.latency.p99 {
                profile.send.latency = Latency::from_fixed_delay(late_latency);
            }
        });
        self.try_profile_change(|profile| profile.network = default.network);
        self.try_profile_change(|profile| profile.network.outages.clear());
        self.try_profile_change(|profile| profile.network.recipients.clear());
        self.try_profile_change(|profile| profile.network.rate_limit = None);
        self.try_profile_change(|profile| profile.network.credit = None);
        self.try_profile_change(|profile| profile.sim = default.sim);
        self.try_profile_change(|profile| profile.calls = default.calls);
        self.try_profile_change(|profile| profile.ussd = default.ussd);
        self.try_profile_change(|profile| profile.modem = default.modem.clone());
        self.try_profile_change(|profile| profile.modem.quirks = default.modem.quirks);
        for quirk in self.best.run_config.profile.modem.quirks.iter() {
            self.try_profile_change(|profile| profile.modem.quirks = profile.modem.quirks.without_quirk(quirk));
        }
        self.try_profile_change(|profile| profile.modem.chatter = None);
        self.try_profile_change(|profile| profile.modem.noise = default.modem.noise);
        self.try_profile_change(|profile| profile.modem.split_reads = false);
        self.try_profile_change(|profile| profile.modem.baud = None);
        self.try_profile_change(|profile| profile.modem.reboot_mode = default.modem.reboot_mode);
        self.try_profile_change(|profile| profile.modem.busy_input = default.modem.busy_input);
        self.try_profile_change(|profile| profile.modem.vendor = default.modem.vendor);
    }
}
