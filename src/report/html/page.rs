//! The layout that all pages share: one file with inline CSS, no script and no network request.

use maud::{Markup, PreEscaped, html};

use crate::checker::summary::Verdict;

pub const FILE_SIGNATURE: &str = "<!DOCTYPE html>\n<!-- gsmrig report -->\n";
const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:";

/// Renders a complete page. `head` is appended to its `<head>`, for example to refresh it.
pub fn render_page(title: &str, head: Markup, body: Markup) -> String {
    let page = html! {
        (PreEscaped(FILE_SIGNATURE))
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(CONTENT_SECURITY_POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                link rel="icon" href="data:,";
                title { (title) }
                style { (PreEscaped(include_str!("style.css"))) }
                (head)
            }
            body {
                (render_fill_patterns())
                main { (body) }
                footer { "gsmrig " (env!("CARGO_PKG_VERSION")) }
            }
        }
        "\n"
    };
    page.into_string()
}

/// Renders `verdict` as text with a symbol, so that it does not depend on colour.
pub fn render_badge(verdict: Verdict) -> Markup {
    html! { span class={ "badge " (verdict) } { (verdict) } }
}

/// Renders `entries`, which are names and values, as a description list.
pub fn render_description_list(entries: &[(&str, String)]) -> Markup {
    html! { dl.facts { @for (name, value) in entries { div { dt { (name) } dd { (value) } } } } }
}

/// Failures are striped or dotted, so that plots do not depend on colour.
fn render_fill_patterns() -> Markup {
    html! {
        svg.patterns aria-hidden="true" {
            pattern #stripes width="5" height="5" patternUnits="userSpaceOnUse" patternTransform="rotate(45)" {
                rect width="5" height="5" {}
                path d="M1 0V5" {}
            }
            pattern #dots width="5" height="5" patternUnits="userSpaceOnUse" {
                rect width="5" height="5" {}
                circle cx="2.5" cy="2.5" r="1.1" {}
            }
        }
    }
}
