//! Formats a comparison as sentences, and as a table for the terminal.

use std::collections::BTreeSet;
use std::fmt::{self, Display, Formatter};

use strum::VariantArray;

use super::significance::{ComparisonMetric, PAIRWISE_GROUPS_MAX};
use super::{Comparison, Difference, GroupBy, GroupRow, GroupStats, RateEstimate};
use crate::base::stats::Percent;
use crate::base::time::Span;
use crate::report::text::write_row;

impl ComparisonMetric {
    fn get_noun(self) -> &'static str {
        match self {
            ComparisonMetric::FailedSubmissions => "failed submissions",
            ComparisonMetric::Undelivered => "undelivered messages",
            ComparisonMetric::Latency => "latency",
        }
    }

    fn format_value(self, value: f64) -> String {
        match self {
            ComparisonMetric::Latency => Span::micros((value * 1e6) as u64).round_for_display().to_string(),
            _ => Percent(value).to_string(),
        }
    }
}

fn join_with_and(items: &[String]) -> String {
    match items {
        [start @ .., _, last] => format!("{} and {last}", items[..=start.len()].join(", ")),
        _ => items.concat(),
    }
}

/// Describes the differences of one metric in which one group is the worse.
fn describe_worse_group(differences: &[Difference]) -> String {
    let Difference { metric, ref worse, worse_value, .. } = differences[0];
    let describe_better = |difference: &Difference| {
        format!(
            "{} ({})",
            difference.better.as_deref().unwrap_or("the others"),
            metric.format_value(difference.better_value)
        )
    };
    let others = join_with_and(&differences.iter().map(describe_better).collect::<Vec<_>>());
    let comparative = match metric {
        ComparisonMetric::Latency => "a significantly longer median latency".to_owned(),
        _ => format!("significantly more {}", metric.get_noun()),
    };
    let p_value = match differences.iter().map(|difference| difference.p_value).fold(0.0, f64::max) {
        ..0.001 => "p < 0.001".to_owned(),
        p_value => format!("p = {p_value:.3}"),
    };
    format!("{worse} has {comparative} ({}) than {others}; {p_value}.", metric.format_value(worse_value))
}

/// Returns one sentence for each group that is worse than another, and one for the differences that are not significant.
pub(super) fn describe_differences(
    by: GroupBy,
    groups: &[(&str, &GroupStats)],
    differences: &[Difference],
) -> Vec<String> {
    let is_compared =
        |metric: &&ComparisonMetric| groups.iter().filter(|(_, stats)| metric.is_measured(stats)).count() > 1;
    let compared_metrics: Vec<_> =
        ComparisonMetric::VARIANTS.iter().filter(is_compared).map(|metric| metric.get_noun()).collect();
    if compared_metrics.is_empty() {
        return vec![format!("There is nothing to compare: at most one {by} has submissions.")];
    }
    let worse_groups = differences.chunk_by(Difference::has_same_subject);
    let mut sentences: Vec<_> = worse_groups.map(describe_worse_group).collect();
    if sentences.is_empty() {
        sentences.push(format!("No difference in {} is significant.", compared_metrics.join(" or ")));
    } else if groups.len() > 2 || differences.len() < compared_metrics.len() {
        sentences.push("No other difference is significant.".to_owned());
    }
    for (name, stats) in groups.iter().filter(|_| groups.len() <= PAIRWISE_GROUPS_MAX) {
        let design_effect = stats.failures.compute_design_effect();
        if design_effect > 1.0 {
            sentences.push(format!(
                "The failures of {name} come in bursts, so {design_effect:.1} of its submissions count as one trial."
            ));
        }
    }
    sentences
}

impl RateEstimate {
    pub fn format_interval(&self) -> String {
        format!("{} to {}", Percent(self.interval.0), Percent(self.interval.1))
    }
}

impl Display for RateEstimate {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} of {}, {} ({})", self.count, self.trials, Percent(self.rate), self.format_interval())
    }
}

impl GroupRow {
    /// Returns the names, models, firmware revisions and operators in the group, except its own name.
    pub fn describe_members(&self) -> String {
        let join_values = |values: &BTreeSet<String>| {
            values.iter().filter(|value| **value != self.name).cloned().collect::<Vec<_>>().join(", ")
        };
        let lists = [&self.modems, &self.models, &self.firmware, &self.operators].map(join_values);
        lists.into_iter().filter(|list| !list.is_empty()).collect::<Vec<_>>().join(" · ")
    }
}

impl Display for Comparison {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        let headings =
            [self.by.into(), "runs", "sent", "failed submissions (95% interval)", "undelivered", "median latency", ""];
        let format_cells = |group: &GroupRow| {
            [
                group.name.clone(),
                group.runs.to_string(),
                format!("{} of {}", group.states.sent, group.count_attempted_messages()),
                group.failed_submissions.map_or_default(|estimate| estimate.to_string()),
                group.undelivered.map_or_default(|estimate| estimate.to_string()),
                group.median_latency.as_ref().map_or_default(|median| median.value.round_for_display().to_string()),
                group.describe_members(),
            ]
        };
        let rows: Vec<_> =
            [headings.map(str::to_owned)].into_iter().chain(self.groups.iter().map(format_cells)).collect();
        let has_values = |&column: &usize| rows[1..].iter().any(|row| !row[column].is_empty());
        let measure_width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
        let columns: Vec<_> =
            (0..headings.len()).filter(has_values).map(|column| (column, measure_width(column))).collect();
        writeln!(formatter)?;
        for row in &rows {
            let line: String = columns.iter().map(|&(column, width)| format!("{:width$}  ", row[column])).collect();
            writeln!(formatter, "{}", line.trim_end())?;
        }
        writeln!(formatter)?;
        for (index, finding) in self.findings.iter().enumerate() {
            write_row(formatter, if index == 0 { "comparison" } else { "" }, finding)?;
        }
        Ok(())
    }
}
