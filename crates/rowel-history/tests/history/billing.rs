//! The logged service tier, model and cost determine the cost of a request.

use rowel_history::GroupDimension;
use rowel_testkit::{ClaudeLog, CodexLog, LogBuilder, LogTokenCounts, OmpLog};
use serde_json::{Value, json};

use crate::fixture::{Fixture, START_MS, parse_timestamp};

/// Costs $0.25 on `gpt-5.4`, and $0.50 on `gpt-5.5` and on Opus 4.6.
const TOKENS: LogTokenCounts = LogTokenCounts::new(100_000, 0);

fn list_costs(fixture: &Fixture) -> Vec<String> {
    fixture.export_rows("request", "costUsd")
}

fn add_codex_turn(log: CodexLog, tier: Value) -> CodexLog {
    let settings =
        json!({"type": "thread_settings_applied", "thread_settings": {"service_tier": tier}});
    log.add_record("event_msg", settings)
        .add_prompt("Go")
        .add_reply("Done.")
}

fn add_omp_reply(log: OmpLog, fields: Value) -> OmpLog {
    let mut message = json!({"role": "assistant", "provider": "openai", "model": "gpt-5.4",
        "content": [{"type": "text", "text": "Done."}], "usage": {"input": 100_000, "output": 0}});
    message
        .as_object_mut()
        .unwrap()
        .extend(fields.as_object().unwrap().clone());
    log.add_entry(json!({"type": "message", "message": message}))
}

#[test]
fn codex_tier_applies_until_next_settings_event() {
    let log = add_codex_turn(
        CodexLog::new(1).with_model("gpt-5.4").with_tokens(TOKENS),
        json!("priority"),
    );
    let log = add_codex_turn(
        log.with_model("gpt-5.5")
            .add_prompt("More")
            .add_reply("Done."),
        json!("flex"),
    );
    let fixture = Fixture::from_logs(&[add_codex_turn(log, Value::Null)]);
    assert_eq!(list_costs(&fixture), ["0.5", "1.25", "0.25", "0.5"]);
    assert_eq!(fixture.get_totals().cost.to_dollars(), 2.5);
    assert_eq!(
        fixture.count_requests_by(GroupDimension::Model),
        ["gpt-5.4=1", "gpt-5.5=3"]
    );

    fixture.write_settings("[[prices]]\nmodels = ['gpt-5.5']\ninput = 1\noutput = 1");
    assert_eq!(list_costs(&fixture), ["0.5", "0.1", "0.1", "0.1"]);
}

#[test]
fn unavailable_tier_uses_standard_rates() {
    let long = CodexLog::new(1)
        .with_model("gpt-5.4")
        .with_tokens(LogTokenCounts::new(300_000, 0));
    let log = add_codex_turn(
        add_codex_turn(long, json!("fast"))
            .with_model("glm-5")
            .with_tokens(TOKENS),
        json!("fast"),
    );
    assert_eq!(list_costs(&Fixture::from_logs(&[log])), ["1.5", "0.1"]);
}

#[test]
fn omp_tier_applies_to_its_vendor_unless_response_overrides_it() {
    let log = OmpLog::new(1)
        .add_entry(json!({"type": "service_tier_change", "serviceTier": {"openai": "priority"}}));
    let replies = [
        json!({}),
        json!({"serviceTier": "default"}),
        json!({"disabledFeatures": ["priority"]}),
        json!({"provider": "github-copilot"}),
    ];
    let log = replies.into_iter().fold(log, add_omp_reply);
    assert_eq!(
        list_costs(&Fixture::from_logs(&[log])),
        ["0.5", "0.25", "0.25", "0.25"]
    );
}

#[test]
fn claude_cost_includes_tier_and_declined_attempt_with_output() {
    let add_reply = |log: ClaudeLog, usage: Value| {
        log.add_record(
            json!({"type": "assistant", "message": {"model": "claude-opus-4-6", "usage": usage}}),
        )
    };
    let attempts = json!([
        {"type": "message", "model": "claude-sonnet-4-6", "input_tokens": 5},
        {"type": "message", "model": "claude-sonnet-4-6", "output_tokens": 1000},
        {"type": "fallback_message", "input_tokens": 100_000},
    ]);
    let usages = [
        json!({"input_tokens": 100_000, "service_tier": "batch"}),
        json!({"input_tokens": 100_000, "inference_geo": "us"}),
        json!({"input_tokens": 100_000, "iterations": attempts}),
    ];
    let fixture = Fixture::from_logs(&[usages.into_iter().fold(ClaudeLog::new(1), add_reply)]);
    assert_eq!(
        fixture.export_sorted_rows("request", "costUsd"),
        ["0.015", "0.25", "0.5", "0.55"]
    );
}

#[test]
fn positive_logged_cost_applies_only_without_price() {
    let replies = [("gpt-5.4", 7), ("house", 7), ("house", 0)].map(|(model, cost)| {
        json!({"model": model, "usage": {"input": 100_000, "output": 0, "cost": {"total": cost}}})
    });
    let fixture = Fixture::from_logs(&[replies.into_iter().fold(OmpLog::new(1), add_omp_reply)]);
    assert_eq!(list_costs(&fixture), ["0.25", "7.0", "null"]);
    assert_eq!(
        (
            fixture.get_totals().cost.to_dollars(),
            fixture.get_totals().unpriced_requests
        ),
        (7.25, 1)
    );
}

#[test]
fn grok_cost_is_used_unless_partial() {
    let create_turn = |prompt: &str, is_partial: bool| {
        let usage = json!({"inputTokens": 10, "outputTokens": 5, "costUsdTicks": 7e9, "costIsPartial": is_partial});
        let usage = json!({"modelUsage": {"grok-4.6-build": usage}});
        let update =
            json!({"sessionUpdate": "turn_completed", "prompt_id": prompt, "usage": usage});
        json!({"timestamp": START_MS, "params": {"update": update}})
    };
    let fixture = Fixture::new();
    fixture.write_lines(
        ".grok/sessions/p/s/updates.jsonl",
        &[create_turn("a", false), create_turn("b", true)],
    );
    fixture.import_logs();
    assert_eq!(list_costs(&fixture), ["0.7", "null"]);
}

#[test]
fn served_model_replaces_router_label_or_other_known_model() {
    let cases = [
        (
            json!({"model": "openrouter/auto", "responseModel": "anthropic/claude-opus-4.6"}),
            "anthropic/claude-opus-4.6",
        ),
        (json!({"model": "auto", "upstreamModel": "house"}), "house"),
        (json!({"responseModel": "glm-5"}), "glm-5"),
        (json!({"responseModel": "gpt-5.4-2026-03-05"}), "gpt-5.4"),
        (
            json!({"model": "local", "responseModel": "weights.gguf"}),
            "local",
        ),
    ];
    for (fields, expected) in cases {
        assert_eq!(
            Fixture::from_logs(&[add_omp_reply(OmpLog::new(1), fields)])
                .export_rows("request", "model"),
            [expected]
        );
    }
}

#[test]
fn model_is_inferred_from_earlier_record() {
    for model in [
        json!("gpt-5.4"),
        json!({"model": "gpt-5.4", "instructions": "x"}),
    ] {
        let log = CodexLog::new(1)
            .add_record("world_state", json!({"state": {"model": model}}))
            .add_reply("Done.");
        assert_eq!(
            Fixture::from_logs(&[log]).export_rows("request", "model"),
            ["gpt-5.4"]
        );
    }
    let log = OmpLog::new(1).add_entry(json!({"type": "model_change", "modelId": "glm-5"}));
    assert_eq!(
        Fixture::from_logs(&[add_omp_reply(log, json!({"model": null}))])
            .export_rows("request", "model"),
        ["glm-5"]
    );
}

#[test]
fn update_does_not_replace_scheduled_price_with_expired_price() {
    let log = ClaudeLog::new(1)
        .with_clock("2027-01-09T10:00:00Z")
        .with_model("gemini-3.8-flash")
        .with_tokens(TOKENS)
        .add_reply("Hi.");
    let fixture = Fixture::from_logs(&[log]);
    let update = |input: f64| {
        let entry = json!({"litellm_provider": "gemini", "input_cost_per_token": input / 1e6, "output_cost_per_token": input * 5e-6});
        let list = fixture.write_file(
            "list.json",
            json!({"gemini/gemini-3.8-flash": entry}).to_string(),
        );
        fixture
            .open_history()
            .update_prices(list.to_str().unwrap(), parse_timestamp("2027-01-08T00:00Z"))
            .unwrap();
        list_costs(&fixture)
    };
    assert_eq!(update(0.75), ["0.15"]);

    let expired = json!({"models": ["gemini-3.8-flash"], "since": "2027-01-05", "input": 0.75, "output": 3.75});
    fixture
        .create_data_directory()
        .replace_file(
            "prices.json",
            json!({"prices": [expired]}).to_string().as_bytes(),
        )
        .unwrap();
    assert_eq!(list_costs(&fixture), ["0.15"]);
    assert_eq!(update(2.0), ["0.2"]);
}

#[test]
fn update_preserves_prices_inherited_from_base_id() {
    let log = ClaudeLog::new(1)
        .with_model("claude-opus-4-8-20260528")
        .with_tokens(TOKENS)
        .add_reply("Before.");
    let fixture = Fixture::from_logs(&[log.with_clock("2027-01-09T10:00:00Z").add_reply("After.")]);
    let entry = json!({"litellm_provider": "anthropic", "input_cost_per_token": 1e-6, "output_cost_per_token": 5e-6});
    let list = fixture.write_file(
        "list.json",
        json!({"claude-opus-4-8-20260528": entry}).to_string(),
    );
    fixture
        .open_history()
        .update_prices(list.to_str().unwrap(), parse_timestamp("2027-01-08T00:00Z"))
        .unwrap();
    assert_eq!(list_costs(&fixture), ["0.5", "0.1"]);
}
