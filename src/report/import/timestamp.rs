//! Parses the timestamps of log lines, and maps them to the monotonic time of a run.

use crate::base::time::{Span, Time, parse_unix_seconds};

const MICROS_PER_SECOND: u64 = 1_000_000;
const SECONDS_PER_DAY: u64 = 86_400;
const MICROS_PER_DAY: u64 = SECONDS_PER_DAY * MICROS_PER_SECOND;
/// A count of at least this many seconds is a Unix time, and a smaller one an uptime.
const UNIX_SECONDS_MIN: u64 = 1_000_000_000;
const UNIX_SECONDS_MAX: u64 = 10_000_000_000;
/// Threads and processes write their lines out of order by less than this.
const REORDERING_MICROS_MAX: u64 = 2 * MICROS_PER_SECOND;
/// The interval between the lines of a source without timestamps.
const UNTIMED_STEP: Span = Span::millis(1);
const WEEKDAYS: [&[u8]; 7] = [b"Mon ", b"Tue ", b"Wed ", b"Thu ", b"Fri ", b"Sat ", b"Sun "];
const MONTHS: [&[u8]; 12] =
    [b"Jan ", b"Feb ", b"Mar ", b"Apr ", b"May ", b"Jun ", b"Jul ", b"Aug ", b"Sep ", b"Oct ", b"Nov ", b"Dec "];

/// The instant from which a timestamp counts.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Epoch {
    /// The start of a day. Syslog omits the year.
    Date {
        year: Option<u64>,
        month: u64,
        day: u64,
    },
    /// The start of an unknown day.
    Midnight,
    Unix,
    Boot,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Timestamp {
    epoch: Epoch,
    micros: u64,
    resolution_micros: u64,
    utc_offset_seconds: Option<i64>,
}

/// The unparsed remainder of a line.
#[derive(Clone, Copy)]
struct Cursor<'a>(&'a [u8]);

impl Cursor<'_> {
    fn skip_any(&mut self, bytes: &[u8]) -> Option<()> {
        self.0 = self.0.split_first().filter(|(first, _)| bytes.contains(first))?.1;
        Some(())
    }

    /// Returns a decimal number of up to 13 digits, and the count of its digits.
    fn parse_digits(&mut self) -> Option<(u64, usize)> {
        let digit_count = self.0.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let (digits, rest) = self.0.split_at(Some(digit_count).filter(|count| (1..=13).contains(count))?);
        self.0 = rest;
        Some((digits.iter().fold(0, |sum, digit| sum * 10 + u64::from(digit - b'0')), digit_count))
    }

    fn parse_number_below(&mut self, limit: u64) -> Option<u64> {
        self.parse_digits().map(|(number, _)| number).filter(|&number| number < limit)
    }

    /// Returns the value and the resolution, in microseconds, of a fraction of a second.
    fn parse_fraction(&mut self, separators: &[u8]) -> Option<(u64, u64)> {
        let mut cursor = *self;
        cursor.skip_any(separators)?;
        // In `12:00:00,7, GSM1` the digit is the log level of smstools.
        let (digits, digit_count) = cursor.parse_digits().filter(|&(_, count)| count > 1 || self.0[0] == b'.')?;
        *self = cursor;
        let scale = 10u64.pow(digit_count as u32);
        Some((digits * MICROS_PER_SECOND / scale, (MICROS_PER_SECOND / scale).max(1)))
    }

    fn parse_date(&mut self) -> Option<Epoch> {
        if let Some(index) = MONTHS.iter().position(|month| self.0.starts_with(month)) {
            self.0 = self.0[4..].trim_ascii_start();
            return Some(Epoch::Date { year: None, month: index as u64 + 1, day: self.parse_number_below(32)? });
        }
        let (first, first_digit_count) = self.parse_digits()?;
        self.skip_any(b"-/.")?;
        let month = self.parse_number_below(32)?;
        self.skip_any(b"-/.")?;
        let day = self.parse_number_below(10_000)?;
        // The order of the fields of any other date depends on the locale.
        Some(if first_digit_count == 4 { Epoch::Date { year: Some(first), month, day } } else { Epoch::Midnight })
    }

    fn parse_time_of_day(&mut self, epoch: Epoch) -> Option<Timestamp> {
        let hours = self.parse_number_below(100_000)?;
        self.skip_any(b":")?;
        let minutes = self.parse_number_below(60)?;
        self.skip_any(b":")?;
        let seconds = hours * 3600 + minutes * 60 + self.parse_number_below(61)?;
        let (fraction, resolution_micros) = self.parse_fraction(b".,:").unwrap_or((0, MICROS_PER_SECOND));
        // Zephyr appends the microseconds to the milliseconds.
        if resolution_micros == 1000 {
            self.parse_fraction(b",");
        }
        let micros = seconds * MICROS_PER_SECOND + fraction;
        Some(Timestamp { epoch, micros, resolution_micros, utc_offset_seconds: self.parse_utc_offset() })
    }

    fn parse_utc_offset(&mut self) -> Option<i64> {
        if self.skip_any(b"Z").is_some() {
            return Some(0);
        }
        let mut cursor = *self;
        cursor.skip_any(b"+-")?;
        let minutes = match cursor.parse_digits()? {
            (digits, 4) => digits / 100 * 60 + digits % 100,
            (hours, 2) => hours * 60 + cursor.skip_any(b":").and_then(|()| cursor.parse_number_below(60))?,
            _ => return None,
        };
        let sign = if self.0[0] == b'-' { -1 } else { 1 };
        *self = cursor;
        Some(sign * 60 * minutes as i64)
    }

    /// Parses seconds with a fraction, or an integer count of milliseconds.
    fn parse_counter(&mut self, is_bracketed: bool) -> Option<Timestamp> {
        let (number, digit_count) = self.parse_digits()?;
        let (micros, resolution_micros) = match self.parse_fraction(b".") {
            Some((fraction, resolution)) => (number * MICROS_PER_SECOND + fraction, resolution),
            None if digit_count == 10 && is_bracketed => (number * MICROS_PER_SECOND, MICROS_PER_SECOND),
            None if is_bracketed
                || matches!(self.0, [b':' | b'\t', ..] | [b'm', b's', ..] | [b' ', b'm', b's', ..]) =>
            {
                (number * 1000, 1000)
            }
            None => return None,
        };
        let epoch = match micros / MICROS_PER_SECOND {
            ..UNIX_SECONDS_MIN => Epoch::Boot,
            UNIX_SECONDS_MIN..UNIX_SECONDS_MAX => Epoch::Unix,
            _ => return None,
        };
        Some(Timestamp { epoch, micros, resolution_micros, utc_offset_seconds: (epoch == Epoch::Unix).then_some(0) })
    }

    /// Returns the result of `parse`, and advances only if that succeeds.
    fn try_parse<T>(&mut self, parse: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let mut cursor = *self;
        parse(&mut cursor).inspect(|_| *self = cursor)
    }
}

impl Timestamp {
    /// Returns the timestamp at the start of `line`, and the remainder of the line.
    pub fn parse_prefix(line: &[u8]) -> Option<(Timestamp, &[u8])> {
        let mut cursor = Cursor(match line.trim_ascii_start() {
            // The log level of ESP-IDF, as in `I (1234) modem:`.
            [b'E' | b'W' | b'I' | b'D' | b'V', b' ', rest @ ..] if rest.starts_with(b"(") => rest,
            text => text,
        });
        let is_bracketed = cursor.skip_any(b"[(").is_some();
        cursor.0 = cursor.0.trim_ascii_start();
        if WEEKDAYS.iter().any(|weekday| cursor.0.starts_with(weekday)) {
            cursor.0 = &cursor.0[4..];
        }
        let parse_date_and_time = |cursor: &mut Cursor<'_>| {
            let epoch = cursor.parse_date()?;
            cursor.skip_any(b" T_")?;
            cursor.parse_time_of_day(epoch)
        };
        let timestamp = cursor
            .try_parse(parse_date_and_time)
            .or_else(|| cursor.try_parse(|cursor| cursor.parse_time_of_day(Epoch::Midnight)))
            .or_else(|| cursor.parse_counter(is_bracketed))?;
        cursor.skip_any(if is_bracketed { b"])" } else { b":" });
        Some((timestamp, cursor.0))
    }
}

/// Converts timestamps to times that start at zero and never decrease.
#[derive(Default)]
pub struct SourceClock {
    /// The Unix time in seconds before which the source was written.
    pub modification_time: u64,
    pub now: Time,
    /// The Unix time in seconds of the first timestamp, if that has a date.
    pub start_seconds: Option<u64>,
    /// The finest among the timestamps.
    pub resolution: Option<Span>,
    /// How often the timestamps jumped backwards, as after a reboot or a change of the clock.
    pub jump_count: u64,
    pub lacks_year: bool,
    pub lacks_time_zone: bool,
    last_micros: Option<u64>,
    /// The last date, and its start in seconds since 1970.
    cached_date: Option<(Epoch, Option<u64>)>,
}

impl SourceClock {
    pub fn new(modification_time: u64) -> SourceClock {
        SourceClock { modification_time, ..SourceClock::default() }
    }

    /// Advances to a line of AT traffic that has `timestamp`.
    pub fn advance_time(&mut self, timestamp: Option<Timestamp>) {
        let Some(timestamp) = timestamp else {
            if self.resolution.is_none() {
                self.now = self.now + UNTIMED_STEP;
            }
            return;
        };
        let epoch_seconds = self.get_epoch_seconds(timestamp.epoch);
        let utc_offset_micros = timestamp.utc_offset_seconds.unwrap_or(0) * MICROS_PER_SECOND as i64;
        let local_micros = epoch_seconds.unwrap_or(0) * MICROS_PER_SECOND + timestamp.micros;
        let micros = local_micros.saturating_add_signed(-utc_offset_micros);
        let resolution = Span::micros(timestamp.resolution_micros);
        self.resolution = Some(self.resolution.map_or(resolution, |finest| finest.min(resolution)));
        let Some(last_micros) = self.last_micros.replace(micros) else {
            self.start_seconds = epoch_seconds.map(|_| micros / MICROS_PER_SECOND);
            self.lacks_year = matches!(timestamp.epoch, Epoch::Date { year: None, .. });
            self.lacks_time_zone = epoch_seconds.is_some() && timestamp.utc_offset_seconds.is_none();
            return;
        };
        match last_micros.checked_sub(micros) {
            None => self.now = self.now + Span::micros(micros - last_micros).min(Span::MAX_INPUT),
            Some(..REORDERING_MICROS_MAX) => self.last_micros = Some(last_micros),
            Some(step)
                if timestamp.epoch == Epoch::Midnight && (MICROS_PER_DAY / 2..MICROS_PER_DAY).contains(&step) =>
            {
                self.now = self.now + Span::micros(MICROS_PER_DAY - step);
            }
            Some(_) => self.jump_count += 1,
        }
    }

    /// Returns `epoch` in seconds since 1970, if it is known.
    fn get_epoch_seconds(&mut self, epoch: Epoch) -> Option<u64> {
        let Epoch::Date { year, month, day } = epoch else { return (epoch == Epoch::Unix).then_some(0) };
        if let Some((_, seconds)) = self.cached_date.filter(|(cached_epoch, _)| *cached_epoch == epoch) {
            return seconds;
        }
        let parse_date = |year: u64| parse_unix_seconds(&format!("{year:04}-{month:02}-{day:02} 00:00:00"));
        // This overestimates the year of `modification_time` by at most one.
        let latest_year = 1970 + self.modification_time / (365 * SECONDS_PER_DAY);
        let seconds = match year {
            Some(year) => parse_date(year),
            None => (1970..=latest_year.min(9999))
                .rev()
                .filter_map(parse_date)
                .find(|&seconds| seconds <= self.modification_time + SECONDS_PER_DAY),
        };
        self.cached_date = Some((epoch, seconds));
        seconds
    }
}
