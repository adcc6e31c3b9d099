//! The page in a real browser.

use serde_json::Value;

use super::{FAILING_RUN, INJECTION_TEXT, create_lost_reply_workspace, write_unlimited_rig};
use crate::modem::{OWN_NUMBER, Script, TransportKind, refuse_submission};
use crate::support::TempWorkspace;

/// Replaces the content security policy of the page, which blocks scripts. It stores its measurements in the title.
const MEASUREMENT_SCRIPT: &str = r#"<script>addEventListener("load", () => {
    const all = selector => [...document.querySelectorAll(selector)];
    const inside = (inner, outer) => inner.left >= outer.left - 1 && inner.right <= outer.right + 1 && inner.top >= outer.top - 1 && inner.bottom <= outer.bottom + 1;
    const brightness = colour => colour.match(/\d+/g).slice(0, 3).reduce((sum, part) => sum + Number(part), 0) / 3;
    document.title = JSON.stringify({
        sections: all("section").map(section => section.id),
        scripts: all("script").length - 1,
        requests: performance.getEntriesByType("resource").length,
        overflows: document.documentElement.scrollWidth > innerWidth,
        axisTitles: all(".plot").map(plot => plot.querySelectorAll(".axis-title").length),
        clipped: all(".plot text").filter(text => !inside(text.getBoundingClientRect(), text.closest("svg").getBoundingClientRect())).length,
        foreground: brightness(getComputedStyle(document.body).color),
        background: brightness(getComputedStyle(document.querySelector("header")).backgroundColor),
        headerText: document.querySelector("header").innerText,
    });
})</script><meta name="was-policy""#;

fn load_dom(workspace: &TempWorkspace, file: &str, flags: &[&str]) -> String {
    crate::browser::render_dom(workspace, &format!("file://{}", workspace.get_path(file).display()), flags)
}

fn measure_page(workspace: &TempWorkspace, flags: &[&str]) -> Value {
    workspace.write_file(
        "probed.html",
        workspace.read_file("r.html").replacen("<meta http-equiv=\"Content-Security-Policy\"", MEASUREMENT_SCRIPT, 1),
    );
    let dom = load_dom(workspace, "probed.html", flags);
    let title = dom.split_once("<title>").unwrap().1.split_once("</title>").unwrap().0;
    let measurements: Value = serde_json::from_str(title).unwrap();
    assert_eq!(
        [&measurements["scripts"], &measurements["requests"], &measurements["clipped"]],
        [0, 0, 0],
        "{measurements}"
    );
    assert!(
        measurements["overflows"] == false
            && measurements["axisTitles"].as_array().unwrap().iter().all(|titles| titles == 2),
        "{measurements}"
    );
    measurements
}

#[test]
#[ignore = "needs chromium"]
fn failing_run_is_legible_in_both_themes_and_runs_no_script() {
    let workspace = create_lost_reply_workspace(OWN_NUMBER, INJECTION_TEXT);
    workspace.run_command(&format!("{FAILING_RUN} --log a.jsonl")).assert_exit_code(1);
    workspace.run_json("report a.jsonl --html r.html");
    let light = measure_page(&workspace, &["--window-size=1200,900", "--blink-settings=preferredColorScheme=1"]);
    let dark = measure_page(&workspace, &["--window-size=500,900", "--blink-settings=preferredColorScheme=0"]);
    let get_contrast = |measurements: &Value| {
        measurements["background"].as_f64().unwrap() - measurements["foreground"].as_f64().unwrap()
    };
    assert!(get_contrast(&light) > 150.0 && get_contrast(&dark) < -150.0, "{light} {dark}");
    let header_text = light["headerText"].as_str().unwrap();
    assert!(header_text.starts_with("FAIL") && header_text.contains("gsmrig replay a.jsonl"), "{header_text}");
}

#[test]
#[ignore = "needs chromium"]
fn several_runs_show_every_section() {
    let workspace = create_lost_reply_workspace(OWN_NUMBER, "first");
    let modem = Script::new().with_submission_actions([refuse_submission(42)]).start(TransportKind::Pty);
    workspace.run_json(&format!("run {}", write_unlimited_rig(&workspace, &modem)));
    workspace.run_command(FAILING_RUN).assert_exit_code(1);
    workspace.run_json("report runs --html r.html");
    let sections = ["totals", "timeline", "violations", "causes", "latency", "signal", "properties", "runs"];
    assert_eq!(measure_page(&workspace, &["--window-size=1200,900"])["sections"], serde_json::json!(sections));
}
