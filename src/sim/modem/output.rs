//! The serial line to the host: noise, split reads, transmission at a baud rate, and the schedule of periodic URCs.

use std::collections::VecDeque;

use crate::base::rng::{Probability, Rng};
use crate::base::time::{Span, Time, min_deadline};
use crate::config::profile::ModemConfig;

/// Periodic URCs stop after this many without input, so that a long wait costs no more to simulate than a short one.
const URCS_PER_HOST_WRITE: u8 = 4;
/// Output beyond this backlog is dropped, as by a UART whose host does not read.
const BACKLOG_BYTES_MAX: usize = 1 << 20;
/// One start bit, eight data bits and one stop bit.
const BITS_PER_BYTE: u64 = 10;

pub struct OutputQueue {
    rng: Rng,
    /// Bytes that the host can read now.
    ready: Vec<u8>,
    noise_probability: Probability,
    splits_reads: bool,
    baud_rate: Option<u64>,
    /// Chunks in transmission, with the time at which each is complete.
    transmissions: VecDeque<(Time, Vec<u8>)>,
    transmission_byte_count: usize,
    mean_urc_interval: Option<Span>,
    periodic_urc_deadline: Option<Time>,
    signalling_deadline: Option<Time>,
    /// The earlier of the two deadlines above, cached for the hot path.
    urc_deadline: Option<Time>,
    remaining_urc_count: u8,
}

impl OutputQueue {
    pub fn new(config: &ModemConfig, rng: Rng) -> OutputQueue {
        OutputQueue {
            rng,
            ready: Vec::with_capacity(128),
            noise_probability: config.noise,
            splits_reads: config.split_reads,
            baud_rate: config.baud.map(|baud_rate| baud_rate.get().into()),
            transmissions: VecDeque::new(),
            transmission_byte_count: 0,
            mean_urc_interval: config.chatter,
            periodic_urc_deadline: None,
            signalling_deadline: None,
            urc_deadline: None,
            remaining_urc_count: 0,
        }
    }

    #[inline(always)]
    pub fn write(&mut self, now: Time, bytes: &[u8]) {
        match self.baud_rate {
            None => self.ready.extend_from_slice(bytes),
            Some(baud_rate) => self.start_transmission(now, bytes, baud_rate),
        }
    }

    #[inline(never)]
    fn start_transmission(&mut self, now: Time, bytes: &[u8], baud_rate: u64) {
        if self.transmission_byte_count < BACKLOG_BYTES_MAX {
            let duration = Span::micros(bytes.len() as u64 * BITS_PER_BYTE * 1_000_000 / baud_rate);
            let start = self.transmissions.back().map_or(now, |(previous_end, _)| now.max(*previous_end));
            self.transmission_byte_count += bytes.len();
            self.transmissions.push_back((start + duration, bytes.to_vec()));
        }
    }

    /// Writes 1 to 8 unprintable bytes with the probability `modem.noise`. Call it only between lines.
    #[inline]
    pub fn write_random_noise(&mut self, now: Time) {
        if self.noise_probability.get() > 0.0 && self.rng.sample_bernoulli(self.noise_probability) {
            self.write_noise(now);
        }
    }

    #[cold]
    fn write_noise(&mut self, now: Time) {
        let noise = self.rng.next_u64().to_le_bytes().map(|byte| if byte < 32 { 0 } else { byte | 0x80 });
        let byte_count = 1 + self.rng.next_below(8) as usize;
        self.write(now, &noise[..byte_count]);
    }

    /// Replaces the contents of `buffer` with the next read. Returns false if no bytes are ready.
    #[inline]
    pub fn poll_bytes(&mut self, buffer: &mut Vec<u8>) -> bool {
        if self.ready.is_empty() {
            return false;
        }
        buffer.clear();
        if self.splits_reads {
            let byte_count = 1 + self.rng.next_below(self.ready.len() as u64 * 3 / 2) as usize;
            buffer.extend(self.ready.drain(..byte_count.min(self.ready.len())));
        } else {
            std::mem::swap(buffer, &mut self.ready);
        }
        true
    }

    pub fn has_ready_bytes(&self) -> bool {
        !self.ready.is_empty()
    }

    pub fn count_pending_bytes(&self) -> usize {
        self.ready.len() + self.transmission_byte_count
    }

    pub fn is_backlog_full(&self) -> bool {
        self.count_pending_bytes() >= BACKLOG_BYTES_MAX
    }

    #[inline]
    pub fn get_transmission_deadline(&self) -> Option<Time> {
        self.transmissions.front().map(|(end, _)| *end)
    }

    #[inline(never)]
    pub fn complete_transmissions(&mut self, now: Time) {
        while let Some((_, bytes)) = self.transmissions.pop_front_if(|(end, _)| *end <= now) {
            self.transmission_byte_count -= bytes.len();
            self.ready.extend(bytes);
        }
    }

    pub fn discard_transmissions(&mut self) {
        self.transmissions.clear();
        self.transmission_byte_count = 0;
    }

    #[inline]
    pub fn get_urc_deadline(&self) -> Option<Time> {
        self.urc_deadline
    }

    #[inline]
    pub fn handle_host_activity(&mut self, now: Time) {
        if self.mean_urc_interval.is_some() {
            self.remaining_urc_count = URCS_PER_HOST_WRITE;
            if self.periodic_urc_deadline.is_none() {
                self.schedule_next_urc(now);
            }
        }
    }

    pub fn is_periodic_urc_due(&self, now: Time) -> bool {
        self.periodic_urc_deadline.is_some_and(|deadline| deadline <= now)
    }

    pub fn is_signalling_due(&self, now: Time) -> bool {
        self.signalling_deadline.is_some_and(|deadline| deadline <= now)
    }

    /// Keeps an earlier deadline.
    pub fn request_signalling_at(&mut self, time: Time) {
        self.set_signalling_deadline(min_deadline(self.signalling_deadline, Some(time)));
    }

    pub fn set_signalling_deadline(&mut self, deadline: Option<Time>) {
        self.signalling_deadline = deadline;
        self.urc_deadline = min_deadline(self.periodic_urc_deadline, deadline);
    }

    pub fn schedule_next_urc(&mut self, now: Time) {
        self.periodic_urc_deadline = None;
        if let Some(mean_interval) = self.mean_urc_interval
            && self.remaining_urc_count > 0
        {
            self.remaining_urc_count -= 1;
            self.periodic_urc_deadline =
                Some(now + Span::micros(1 + self.rng.next_below(mean_interval.times(2).as_micros())));
        }
        self.urc_deadline = min_deadline(self.periodic_urc_deadline, self.signalling_deadline);
    }
}
