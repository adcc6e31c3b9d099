//! The distinct failures of a sweep, and the fault table of an exhaustive one.

use maud::{Markup, html};

use super::{render_case, render_trace};
use crate::base::text::escape_control_chars;
use crate::checker::summary::Summary;

pub fn render_failure_groups(summary: &Summary) -> Markup {
    let groups = summary.get_failure_groups();
    html! {
        @if !groups.is_empty() {
            section #failure-groups {
                h2 { "Distinct failures" }
                .scroll { table {
                    thead { tr {
                        th { "property" } th { "minimal faults" } th.number { "scenarios" } th.number { "seed" } th { "status" }
                    } }
                    tbody {
                        @for group in groups {
                            tr {
                                th { (group.property) }
                                td { (escape_control_chars(&group.describe_faults())) }
                                td.number { (group.count) }
                                td.number { (group.seed) }
                                td { (escape_control_chars(&group.describe_case_file().unwrap_or("new".to_owned()))) }
                            }
                        }
                    }
                } }
                @for group in groups {
                    @if let Some(case) = &group.case {
                        details {
                            summary { (group.property) " with " (escape_control_chars(&group.describe_faults())) }
                            @if let Some(warning) = &group.warning { p.quiet { (escape_control_chars(warning)) } }
                            @if let Some(violation) = &group.violation {
                                p { (violation.to_string().lines().next().unwrap_or_default()) }
                                (render_trace(&violation.story))
                            }
                            (render_case(case))
                        }
                    }
                }
            }
        }
    }
}

pub fn render_fault_table(summary: &Summary) -> Markup {
    html! {
        @if let Some(exhaustive) = &summary.exhaustive {
            section #faults {
                h2 { "Faults " span.quiet { (exhaustive.describe_scope(summary.scenarios.unwrap_or(0))) } }
                .scroll { table {
                    thead { tr { th { "fault" } th { "once" } th { "repeated" } } }
                    tbody {
                        @for [fault, once, repeated] in exhaustive.format_rows() {
                            tr { th { (fault) } td { (once) } td { (repeated) } }
                        }
                    }
                } }
            }
        }
    }
}
