//! Recognises the replies to a scenario's inbound messages, and draws their outcomes.

use super::SimModem;
use super::submit::RoutedPart;
use crate::base::time::Time;
use crate::checker::recorder::Recorder;
use crate::config::numbering::CountryCode;
use crate::config::profile::Outcome;
use crate::config::scenario::{IncomingMessage, MessageId, PartId};
use crate::event::{Event, Side};
use crate::protocol::pdu::{Concat, Submit};
use crate::sim::faults::SampledOutcome;

/// Each submission of a reply has its own key from here on, so that its draw does not depend on the other messages.
const FIRST_REPLY_KEY: usize = 1 << 30;
/// Later submissions of a reply get no faults from the profile.
const DRAWS_PER_REPLY: usize = 32;

#[derive(Clone, Copy, Default)]
struct ReplyProgress {
    submission_count: usize,
    is_complete: bool,
}

pub struct ReplyMatcher<'s> {
    incoming: &'s [IncomingMessage],
    /// For each of `incoming`, from the first reply on.
    progress: Vec<ReplyProgress>,
    /// The message that the last reply belongs to.
    last_index: Option<usize>,
}

impl<'s> ReplyMatcher<'s> {
    pub fn new(incoming: &'s [IncomingMessage]) -> ReplyMatcher<'s> {
        ReplyMatcher { incoming, progress: Vec::new(), last_index: None }
    }

    /// Returns the index of the inbound message that `submit` most likely replies to. A pattern applies to the whole
    /// text, so any part of a concatenated message counts here, and the property checker decides.
    fn find_inbound_message(
        &mut self,
        now: Time,
        submit: &Submit,
        text: &str,
        country_code: CountryCode,
    ) -> Option<usize> {
        self.progress.resize(self.incoming.len(), ReplyProgress::default());
        let is_concatenated = submit.data.concat().is_some_and(|concat| concat.total > 1);
        let is_candidate = |&index: &usize| {
            let message = &self.incoming[index];
            Time::START + message.at <= now
                && country_code.is_same_phone(&message.from, &submit.to)
                && message.reply.as_ref().is_some_and(|pattern| is_concatenated || pattern.is_match(text))
        };
        let get_rank = |&index: &usize| {
            (self.progress[index].is_complete, Some(index) != self.last_index, self.incoming[index].at)
        };
        self.last_index = Some((0..self.incoming.len()).filter(is_candidate).min_by_key(get_rank)?);
        self.last_index
    }
}

impl SimModem<'_> {
    /// Handles `submit` and returns true if it is a reply. `committed` is an outcome that was applied at the prompt.
    #[cold]
    pub(super) fn try_submit_reply(
        &mut self,
        now: Time,
        submit: &Submit,
        committed: Option<SampledOutcome>,
        recorder: &mut Recorder,
    ) -> bool {
        let country_code = self.faults.profile.network.country_code;
        let Some(index) = self.replies.find_inbound_message(now, submit, self.matcher.get_text(), country_code) else {
            return false;
        };
        recorder.record_event(now, Side::Sim, Event::Reply { incoming: MessageId::from_index(index) });
        let part = RoutedPart { submit, id: PartId::default(), route: Side::Sim };
        let submission_count = self.replies.progress[index].submission_count;
        let key = FIRST_REPLY_KEY + index * DRAWS_PER_REPLY + submission_count % DRAWS_PER_REPLY;
        self.submission.result_pending_since = committed.is_none().then_some(now);
        if self.has_real_modem && committed.is_none() && self.faults.is_routed_to_real_modem(key) {
            self.begin_forward(now, part, key);
            return true;
        }
        let sample = committed.unwrap_or_else(|| {
            let mut sample = self.sample_outcome(key, false);
            let listed_outcome = self.replies.incoming[index].faults.get(submission_count).copied();
            let fixed_outcome = listed_outcome.or((submission_count >= DRAWS_PER_REPLY).then_some(Outcome::Ok));
            if let Some(outcome) = fixed_outcome.filter(|_| self.power.is_radio_on()) {
                sample.outcome = outcome;
                sample.is_fixed = true;
            }
            self.adjust_outcome(now, part, sample)
        });
        let is_last_part = submit.data.concat().is_none_or(Concat::is_last_part);
        let progress = &mut self.replies.progress[index];
        progress.submission_count += 1;
        progress.is_complete |= is_last_part && sample.outcome.is_success();
        self.apply_outcome(now, part, sample, recorder);
        true
    }
}
