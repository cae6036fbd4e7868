//! Date ranges, and the sessions behind each figure.

use rowel_testkit::{ClaudeLog, CodexLog, LogBuilder, LogTokenCounts, TempHome};
use serde_json::json;

use crate::chromium::{Chromium, open_dashboard};
use crate::http_client::{DashboardClient, strip_tags};
use crate::shell::{create_home_with_log, create_two_agent_home};

/// Iterates over the parts of `text` between each `start` and the next `end`.
fn iter_between<'t>(text: &'t str, start: &'t str, end: &'t str) -> impl Iterator<Item = &'t str> {
    text.split(start)
        .skip(1)
        .filter_map(move |part| Some(part.split_once(end)?.0))
}

/// Creates more than a page of sessions around a clock change. They span days, and some have
/// subagents, findings or a model without a price.
fn create_varied_home() -> TempHome {
    let home = TempHome::new();
    for number in 1..=56u32 {
        let clock = format!("2026-03-{}T{:02}:59:55Z", 26 + number % 4, number * 7 % 24);
        let tokens = LogTokenCounts::new(1_000 * i64::from(number), 9_000);
        if number % 5 == 0 {
            home.add_log(
                &CodexLog::new(number)
                    .with_clock(&clock)
                    .with_tokens(tokens)
                    .add_prompt("Add VAT")
                    .add_reply("Added."),
            );
            continue;
        }
        let log = ClaudeLog::new(number)
            .with_cwd(&format!("/work/shop{}", number % 7))
            .with_clock(&clock)
            .with_tokens(tokens)
            .add_prompt("Fix it");
        if number % 3 == 0 {
            let model = if number % 2 == 0 {
                "homemade"
            } else {
                "claude-opus-4-5"
            };
            let subagent = log
                .create_subagent(&format!("a{number}"))
                .with_cwd("/work/tree")
                .with_model(model)
                .with_tokens(tokens);
            home.add_log(&(0..3).fold(subagent, |log, _| log.add_failing_command("make")));
        }
        home.add_log(
            &log.add_reply("Started.")
                .advance_clock(20 * 3600)
                .add_reply("Finished."),
        );
    }
    home
}

/// Returns the values of the last `<data>` element in the rows of all pages of the list at `url`.
fn list_row_amounts(client: &DashboardClient, url: &str) -> Vec<f64> {
    let mut amounts = Vec::new();
    loop {
        let page = client
            .get(&format!("{url}&sessions={}", amounts.len()))
            .body;
        let rows = iter_between(&page, "<tr>", "</tr>");
        amounts.extend(rows.filter_map(|row| {
            iter_between(row, "<data value=\"", "\"")
                .last()?
                .parse::<f64>()
                .ok()
        }));
        if !page.contains(">Next<") {
            return amounts;
        }
    }
}

#[test]
fn every_figure_links_to_sessions_that_sum_to_it() {
    let home = create_varied_home();
    let client = DashboardClient::start_with_variables(&home, &[("TZ", "Europe/Berlin")]);
    let mut max_row_count = 0;
    for (path, min_link_count) in [
        ("/?days=all", 24),
        ("/?from=2026-03-28&to=2026-03-29", 20),
        ("/?to=2026-03-26", 12),
        ("/findings?days=all", 2),
        ("/findings?day=2026-03-29", 2),
    ] {
        let page = client.get(path).body;
        let links: Vec<_> = iter_between(&page, "href=\"sessions?", "</a>")
            .filter(|link| link.contains("order=cost"))
            .collect();
        assert!(
            links.len() >= min_link_count,
            "{path} has {} links",
            links.len()
        );
        for link in links {
            let (query, content) = link.split_once('"').unwrap();
            let url = format!("/sessions?{}", query.replace("&amp;", "&"));
            let figure = strip_tags(&format!("<{content}"));
            let list = client.get(&url).body;
            let totals = iter_between(&list, "class=\"totals\"", "</p>")
                .next()
                .expect(&url);
            let totals: Vec<_> = iter_between(totals, "<b>", "</b>")
                .filter_map(|total| total.split(' ').next())
                .collect();
            let index = ["Requests", "Tokens"]
                .iter()
                .position(|name| figure.starts_with(name))
                .map_or(0, |index| index + 1);
            assert!(
                figure.split(' ').any(|word| word == totals[index]),
                "{figure} opens {totals:?} at {url}"
            );

            let amounts = list_row_amounts(&client, &url);
            max_row_count = max_row_count.max(amounts.len());
            let expected = totals[0]
                .trim_end_matches('+')
                .strip_prefix('$')
                .map_or(0.0, |dollars| dollars.parse().unwrap());
            let actual: f64 = amounts.iter().sum();
            assert!(
                (actual - expected).abs() < 0.0051,
                "{url} sums to {actual}, not {expected}"
            );
        }
    }
    assert_eq!(max_row_count, 56);
}

#[test]
fn unpriced_amounts_are_not_zero_on_any_page() {
    let log = ClaudeLog::new(1)
        .with_model("homemade")
        .add_prompt("Build")
        .add_api_retry(429, "Slow down", 90);
    let home = create_home_with_log(&(0..4).fold(log, |log, _| log.add_failing_command("make")));
    let client = DashboardClient::start(&home);
    for path in [
        "/",
        "/findings",
        "/sessions",
        "/sessions?waste=all",
        "/session?id=00000001",
    ] {
        let text = client.get_text(path);
        assert!(
            text.contains("unpriced") && !text.contains("$0.00"),
            "{path}: {text}"
        );
    }
    assert!(client.get_text("/").contains("Waste unpriced"));
}

#[test]
fn weekly_trend_has_only_whole_weeks_of_the_period() {
    let home = TempHome::new();
    for (number, day) in [(1, "01-01"), (2, "03-03"), (3, "03-19"), (4, "03-20")] {
        let log = ClaudeLog::new(number).with_clock(&format!("2026-{day}T10:00:00Z"));
        home.add_log(&(0..3).fold(log, |log, _| log.add_failing_command("make")));
    }
    let client = DashboardClient::start(&home);
    assert!(
        client
            .get_text("/findings?days=all")
            .contains("oldest first: 0, 0, 0, 0, 0, 1, 0, 2 ")
    );
    assert!(
        client
            .get_text("/findings")
            .contains("2 whole weeks, oldest first: 0, 2 ")
    );
    assert!(!client.get_text("/findings?days=7").contains("oldest first"));
}

#[test]
fn unknown_session_project_and_run_give_404() {
    let home = create_two_agent_home();
    let client = DashboardClient::start(&home);
    for path in [
        "/session?id=lost",
        "/session?agent=codex&id=00000001",
        "/sessions?project=lost",
        "/sessions?run=lost&q=cart",
    ] {
        assert_eq!(client.get(path).status, 404, "{path}");
    }
}

/// Sets the date fields, whose keystrokes depend on the locale, and submits them.
fn apply_period(browser: &Chromium, from: &str, to: &str) {
    browser.wait_for_condition("document.querySelector('.period') !== null");
    browser.evaluate_script(&format!("(form => {{ form.from.value = '{from}'; form.to.value = '{to}'; }})(document.querySelector('.period'))"));
    browser.activate_control("Apply");
}

#[test]
#[ignore = "needs Chromium"]
fn period_is_kept_across_pages_and_figure_opens_its_total() {
    let home = create_varied_home();
    let (browser, _serve) = open_dashboard(&home, "Overview");
    apply_period(&browser, "2026-03-27", "2026-03-28");
    browser.wait_for_text("Mar 27 to Mar 28, 2026");
    let amount = browser
        .evaluate_script("document.querySelector('.meter[title=claude-opus-4-5] b').innerText");
    browser.activate_control("claude-opus-4-5");
    browser.wait_for_text(&format!("{} in total", amount.as_str().unwrap()));
    browser.wait_for_text("model: claude-opus-4-5");
    for (link, expected_text) in [
        ("Fix it", "Transcript"),
        ("Findings", "Slowest tools"),
        ("Overview", "Top waste"),
    ] {
        browser.activate_control(link);
        browser.wait_for_text(expected_text);
    }
    browser.wait_for_text("Mar 27 to Mar 28, 2026");
}

#[test]
#[ignore = "needs Chromium"]
fn reversed_period_keeps_input_and_shows_error_on_its_field() {
    const FIELD_STATE: &str = "(field => [field.name, field.value, document.getElementById(field.getAttribute('aria-describedby')).innerText])\
        (document.querySelector('[aria-invalid]'))";
    let home = create_two_agent_home();
    let (browser, _serve) = open_dashboard(&home, "Overview");
    for (section, expected_text) in [
        ("Sessions", "Add VAT"),
        ("Findings", "Slowest tools"),
        ("Overview", "Top waste"),
    ] {
        browser.activate_control(section);
        browser.wait_for_text(expected_text);
        apply_period(&browser, "2026-03-02", "2026-03-01");
        browser.wait_for_text("must not be earlier");
        assert_eq!(
            browser.evaluate_script(FIELD_STATE),
            json!([
                "to",
                "2026-03-01",
                "To is 2026-03-01; it must not be earlier than From, 2026-03-02."
            ])
        );
    }
}

#[test]
#[ignore = "needs Chromium"]
fn chart_distinguishes_unlogged_unpriced_and_idle_days() {
    const HAS_BACKGROUND: &str = "[...document.querySelectorAll('.days > *')].map(day => getComputedStyle(day))\
        .map(style => style.backgroundImage !== 'none' ? 'hatched' : style.backgroundColor === 'rgba(0, 0, 0, 0)' ? 'plain' : 'shaded')";
    let log = ClaudeLog::new(1)
        .add_reply("Priced.")
        .advance_clock(2 * 86_400);
    let home = create_home_with_log(&log.with_model("homemade").add_reply("Unpriced."));
    let (browser, _serve) = open_dashboard(&home, "Overview");
    apply_period(&browser, "2026-02-28", "2026-03-03");
    browser.wait_for_text("Feb 28 to Mar 3, 2026");
    assert_eq!(
        browser.evaluate_script(HAS_BACKGROUND),
        json!(["shaded", "plain", "plain", "hatched"])
    );
    assert_eq!(
        browser.evaluate_script("document.querySelector('.figure .trend').children.length"),
        2
    );
}
