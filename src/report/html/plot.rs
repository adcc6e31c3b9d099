//! SVG plots. Colours, patterns and dashes come from classes in the style sheet of the page.

use std::ops::Range;
use std::time::{Duration, UNIX_EPOCH};

use maud::{Markup, html};

use crate::base::time::Span;

pub const FULL_WIDTH: f64 = 980.0;
pub const HALF_WIDTH: f64 = 480.0;
const CHARACTERS_PER_FULL_WIDTH: f64 = 130.0;
const LABEL_PADDING_CHARACTERS: usize = 3;
const DEFAULT_LEFT_MARGIN: f64 = 64.0;
const LABEL_PADDING: f64 = 16.0;
/// Half of the widest tick label, which can be at the end of an axis.
const RIGHT_MARGIN: f64 = 40.0;
const TOP_MARGIN: f64 = 12.0;
const BOTTOM_MARGIN: f64 = 44.0;
const MAX_TICK_COUNT: usize = 20;
const HOUR: f64 = 3600.0;
const DAY: f64 = 24.0 * HOUR;
/// Tick intervals in seconds.
const TIME_STEPS: [f64; 15] =
    [1.0, 2.0, 5.0, 10.0, 15.0, 30.0, 60.0, 120.0, 300.0, 600.0, 1800.0, HOUR, 3.0 * HOUR, 6.0 * HOUR, 12.0 * HOUR];

/// A labelled scale. It is inverted if the start of its range is greater than the end.
#[derive(Clone, Debug)]
pub struct Axis {
    title: String,
    range: Range<f64>,
    /// Values with their labels.
    ticks: Vec<(f64, String)>,
    is_logarithmic: bool,
}

/// Returns the smallest of 1, 2 and 5 times a power of ten that is at least `min_step`.
fn choose_decimal_step(min_step: f64) -> f64 {
    let power = 10f64.powf(min_step.log10().floor());
    [1.0, 2.0, 5.0].into_iter().map(|digit| digit * power).find(|step| *step >= min_step).unwrap_or(10.0 * power)
}

/// Returns a round number of seconds that is at least `min_step`.
fn choose_time_step(min_step: f64) -> f64 {
    if min_step < 1.0 {
        return choose_decimal_step(min_step);
    }
    let step = TIME_STEPS.into_iter().find(|step| *step >= min_step);
    step.unwrap_or_else(|| DAY * choose_decimal_step(min_step / DAY).max(1.0))
}

fn to_span(seconds: f64) -> Span {
    Span::micros((seconds * 1e6).round() as u64)
}

/// Returns the fraction of `FULL_WIDTH` that a label with `text` takes.
pub fn get_label_width_fraction(text: &str) -> f64 {
    (text.chars().count() + LABEL_PADDING_CHARACTERS) as f64 / CHARACTERS_PER_FULL_WIDTH
}

impl Axis {
    pub fn with_ticks(title: &str, range: Range<f64>, ticks: Vec<(f64, String)>) -> Axis {
        Axis { title: title.to_owned(), range, ticks, is_logarithmic: false }
    }

    fn with_step(title: &str, range: Range<f64>, step: f64, format_label: impl Fn(f64) -> String) -> Axis {
        let first_index = (range.start / step - 1e-9).ceil() as i64;
        let last_index = (range.end / step + 1e-9).floor() as i64;
        let values = (first_index..=last_index).take(MAX_TICK_COUNT).map(|index| index as f64 * step);
        Axis::with_ticks(title, range, values.map(|value| (value, format_label(value))).collect())
    }

    /// Creates an axis of integers, with `range` extended to round values.
    pub fn for_integers(title: &str, range: Range<f64>) -> Axis {
        let step = choose_decimal_step(((range.end - range.start) / 5.0).max(1.0));
        let start = (range.start / step).floor() * step;
        let end = ((range.end / step).ceil() * step).max(start + step);
        let (unit, suffix) = [(1e6, "M"), (1e3, "k")].into_iter().find(|(unit, _)| step >= *unit).unwrap_or((1.0, ""));
        let format_label = |value: f64| if value == 0.0 { "0".to_owned() } else { format!("{}{suffix}", value / unit) };
        Axis::with_step(title, start..end, step, format_label)
    }

    /// Creates an axis of fractions from 0 to a round value of at least `max_fraction`.
    pub fn for_percentages(title: &str, max_fraction: f64) -> Axis {
        let step = choose_decimal_step(max_fraction.max(1e-6) / 5.0);
        let end = ((max_fraction / step).ceil() * step).max(step);
        Axis::with_step(title, 0.0..end, step, |fraction| format!("{}%", (fraction * 1e8).round() / 1e6))
    }

    /// Creates an axis of durations from zero to `end_seconds`.
    pub fn for_elapsed_time(title: &str, end_seconds: f64, max_tick_count: f64) -> Axis {
        let end_seconds = end_seconds.max(1e-3);
        Axis::with_step(title, 0.0..end_seconds, choose_time_step(end_seconds / max_tick_count), |value| {
            to_span(value).format_approximate()
        })
    }

    /// Creates an axis of seconds since 1970, labelled in UTC.
    pub fn for_dates(range: Range<f64>, max_tick_count: f64) -> Axis {
        let range = range.start..range.end.max(range.start + 1.0);
        let step = choose_time_step(((range.end - range.start) / max_tick_count).max(1.0));
        let title = format!("time in UTC, from {}", &format_date(range.start)[..10]);
        // The slice of `2030-01-31 08:15:00` that distinguishes the ticks.
        let label_slice = match step {
            ..60.0 => 11..19,
            ..HOUR => 11..16,
            ..DAY => 5..16,
            _ => 0..10,
        };
        Axis::with_step(&title, range, step, |value| format_date(value)[label_slice.clone()].to_owned())
    }

    /// Creates a logarithmic axis of seconds.
    pub fn for_log_seconds(title: &str, range: Range<f64>) -> Axis {
        let range = range.start.max(1e-6) / 1.5..range.end.max(1e-6) * 1.5;
        let values = (-6..0).map(|power| 10f64.powi(power)).flat_map(|unit| [unit, 2.0 * unit, 5.0 * unit]);
        let values = values.chain([1.0, 2.0, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0, 600.0, HOUR, 6.0 * HOUR, DAY]);
        let values: Vec<f64> = values.filter(|value| range.contains(value)).collect();
        let stride = values.len().div_ceil(8).max(1);
        let ticks = values.iter().step_by(stride).map(|&value| (value, to_span(value).to_string()));
        Axis { is_logarithmic: true, ..Axis::with_ticks(title, range, ticks.collect()) }
    }

    /// Returns the position of `value`, from 0 at the start to 1 at the end.
    pub fn get_fraction(&self, value: f64) -> f64 {
        let scale_value = |value: f64| if self.is_logarithmic { value.max(1e-9).ln() } else { value };
        let start = scale_value(self.range.start);
        ((scale_value(value) - start) / (scale_value(self.range.end) - start)).clamp(0.0, 1.0)
    }

    /// The inverse of `get_fraction`.
    pub fn get_value_at(&self, fraction: f64) -> f64 {
        let Range { start, end } = self.range;
        if self.is_logarithmic { start * (end / start).powf(fraction) } else { start + (end - start) * fraction }
    }
}

/// Formats `seconds` since 1970 as `2030-01-31 08:15:00`.
pub fn format_date(seconds: f64) -> String {
    const YEAR_9999: u64 = 253_370_764_800;
    let time = UNIX_EPOCH + Duration::from_secs((seconds as u64).min(YEAR_9999));
    humantime::format_rfc3339_seconds(time).to_string().replace('T', " ").replace('Z', "")
}

/// Coordinates are in the units of the axes. A `class` is a CSS class, such as `sent`, `refused` or `real`.
pub struct Plot {
    width: f64,
    height: f64,
    left_margin: f64,
    x_axis: Axis,
    y_axis: Axis,
    elements: Vec<Markup>,
}

fn format_pixels(value: f64) -> String {
    format!("{value:.1}")
}

impl Plot {
    /// `width` includes the margins, and `height` does not.
    pub fn new(width: f64, height: f64, x_axis: Axis, y_axis: Axis) -> Plot {
        Plot { width, height, left_margin: DEFAULT_LEFT_MARGIN, x_axis, y_axis, elements: Vec::new() }
    }

    /// Fits the left margin to tick labels that are `label_width` wide, on an axis without a title.
    pub fn with_label_width(self, label_width: f64) -> Plot {
        Plot { left_margin: label_width + LABEL_PADDING, ..self }
    }

    fn to_pixel_x(&self, x: f64) -> f64 {
        self.left_margin + self.x_axis.get_fraction(x) * (self.width - self.left_margin - RIGHT_MARGIN)
    }

    fn to_pixel_y(&self, y: f64) -> f64 {
        TOP_MARGIN + (1.0 - self.y_axis.get_fraction(y)) * self.height
    }

    /// Adds a bar, enlarged to a minimum visible size.
    pub fn add_bar(&mut self, x: Range<f64>, y: Range<f64>, class: &str, tooltip: &str) {
        let left = self.to_pixel_x(x.start);
        let width = (self.to_pixel_x(x.end) - left - 1.0).max(3.0);
        let [start_y, end_y] = [y.start, y.end].map(|y| self.to_pixel_y(y));
        let height = (start_y - end_y).abs().max(1.5);
        let [left, top, width, height] = [left, start_y.max(end_y) - height, width, height].map(format_pixels);
        self.elements.push(html! {
            rect class=(class) x=(left) y=(top) width=(width) height=(height) { title { (tooltip) } }
        });
    }

    pub fn add_line(&mut self, points: impl IntoIterator<Item = (f64, f64)>, class: &str) {
        let points: Vec<_> =
            points.into_iter().map(|(x, y)| format!("{:.1},{:.1}", self.to_pixel_x(x), self.to_pixel_y(y))).collect();
        self.elements.push(html! { polyline class=(class) points=(points.join(" ")) {} });
    }

    pub fn add_dot(&mut self, (x, y): (f64, f64), class: &str, tooltip: &str) {
        let [x, y] = [self.to_pixel_x(x), self.to_pixel_y(y)].map(format_pixels);
        self.elements.push(html! { circle class=(class) cx=(x) cy=(y) r="3" { title { (tooltip) } } });
    }

    /// Adds `text` to the right of the bar at `x`, or to its left if it does not fit.
    pub fn add_label(&mut self, x: Range<f64>, y: f64, text: &str, class: &str) {
        let fits_right = self.x_axis.get_fraction(x.end) + get_label_width_fraction(text) < 1.0;
        let (x, anchor, offset) = if fits_right { (x.end, "start", 6.0) } else { (x.start, "end", -6.0) };
        let [x, y] = [self.to_pixel_x(x) + offset, self.to_pixel_y(y) + 4.0].map(format_pixels);
        self.elements.push(html! { text class={ "label " (class) } x=(x) y=(y) text-anchor=(anchor) { (text) } });
    }

    /// `description` is the accessible name of the image.
    pub fn render_svg(&self, description: &str) -> Markup {
        let right = self.width - RIGHT_MARGIN;
        let bottom = TOP_MARGIN + self.height;
        html! {
            svg.plot viewBox={ "0 0 " (self.width) " " (bottom + BOTTOM_MARGIN) } role="img" aria-label=(description) {
                @for (value, label) in &self.x_axis.ticks {
                    @let x = format_pixels(self.to_pixel_x(*value));
                    line.grid x1=(x) x2=(x) y1=(TOP_MARGIN) y2=(bottom + 4.0) {}
                    text x=(x) y=(bottom + 18.0) text-anchor="middle" { (label) }
                }
                @for (value, label) in &self.y_axis.ticks {
                    @let y = self.to_pixel_y(*value);
                    line.grid x1=(self.left_margin - 4.0) x2=(right) y1=(format_pixels(y)) y2=(format_pixels(y)) {}
                    text x=(self.left_margin - 8.0) y=(format_pixels(y + 4.0)) text-anchor="end" { (label) }
                }
                @for element in &self.elements { (element) }
                path.axis d={ "M" (self.left_margin) " " (TOP_MARGIN) "V" (bottom) "H" (right) } {}
                text.axis-title x=(self.left_margin.midpoint(right)) y=(bottom + 37.0) text-anchor="middle" {
                    (self.x_axis.title)
                }
                @let transform = format!("translate(14 {}) rotate(-90)", TOP_MARGIN.midpoint(bottom));
                text.axis-title transform=(transform) text-anchor="middle" { (self.y_axis.title) }
            }
        }
    }
}

/// Renders a swatch and a description for each CSS class in `entries`.
pub fn render_legend(entries: &[(&str, &str)]) -> Markup {
    html! {
        ul.legend {
            @for (class, description) in entries {
                li {
                    svg viewBox="0 0 22 12" aria-hidden="true" { rect class=(class) x="1" y="1" width="20" height="10" {} }
                    (description)
                }
            }
        }
    }
}
