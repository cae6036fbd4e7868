//! Full-text search.

use rowel_history::{HistorySelection, MessageKind};
use rowel_testkit::{ClaudeLog, HomeFixture, LogBuilder, ToolOutcome};

use crate::findings::{add_bash_call, repeat_step};
use crate::fixture::{Fixture, build_text_import, parse_timestamp, select_all};

fn create_fixture_with_prompts(prompts: &[&str]) -> Fixture {
    Fixture::from_logs(&[prompts
        .iter()
        .fold(ClaudeLog::new(1), |log, prompt| log.add_prompt(prompt))])
}

fn search_in_selection(
    fixture: &Fixture,
    text: &str,
    kinds: &[MessageKind],
    selection: HistorySelection,
) -> Vec<String> {
    let hits = fixture
        .open_history()
        .search_text(text, kinds, &selection, 20)
        .unwrap()
        .hits;
    hits.into_iter().map(|hit| hit.snippet).collect()
}

fn search_snippets(fixture: &Fixture, text: &str) -> Vec<String> {
    search_in_selection(fixture, text, &[], select_all())
}

#[test]
fn finds_identifiers_paths_and_unspaced_text_by_parts() {
    let cases: [(&str, &[&str]); 6] = [
        (
            "call getBasketTotal()",
            &["getbaskettotal", "Basket", "BasketTotal", "getBask"],
        ),
        ("set MAX_RETRY_COUNT", &["max_retry_count", "retry_count"]),
        (
            "open src/shop/cart.test.ts",
            &["src/shop/cart.test.ts", "cart.test", "shop/"],
        ),
        ("请修复购物车的结算错误", &["购物车", "结算", "错"]),
        (
            "カートの合計を直してください",
            &["合計", "カート", "直して"],
        ),
        ("Größe => ÄRGER", &["größe", "ärger", "=>"]),
    ];
    let fixture = create_fixture_with_prompts(&cases.map(|(text, _)| text));
    for (text, queries) in cases {
        for query in queries {
            assert_eq!(search_snippets(&fixture, query), [text], "{query}");
        }
    }
    for query in ["车购", "shop.cart", "retry-count", "Basket 合計"] {
        assert_eq!(search_snippets(&fixture, query), [""; 0], "{query}");
    }
}

#[test]
fn query_has_no_operators() {
    let fixture =
        create_fixture_with_prompts(&["cats OR dogs", "cats", "say \"NEAR(a\" -x* 100% [?]"]);
    assert_eq!(search_snippets(&fixture, "cats OR dogs"), ["cats OR dogs"]);
    for query in ["\"NEAR(a", "-x*", "%", "*", "[?]", "\""] {
        assert_eq!(search_snippets(&fixture, query).len(), 1, "{query}");
    }
    assert!(
        fixture
            .open_history()
            .search_text(" ", &[], &select_all(), 20)
            .is_err()
    );
}

#[test]
fn exact_phrase_ranks_above_separate_words() {
    let phrase = "we saw that the cart total was wrong again on the checkout page";
    assert_eq!(
        search_snippets(
            &create_fixture_with_prompts(&[phrase, "total cart", "other"]),
            "cart total"
        ),
        [phrase, "total cart"]
    );
}

#[test]
fn searches_each_text_kind_except_successful_tool_output() {
    let log = ClaudeLog::new(1)
        .add_prompt("zebra asked")
        .add_reply("zebra answered");
    let log = add_bash_call(
        add_bash_call(log, "make zebra", ToolOutcome::new_failure("zebra broke")),
        "ls",
        ToolOutcome::new_success("zebra listed"),
    );
    let fixture = Fixture::from_logs(&[log]);
    let kinds = [
        MessageKind::Prompt,
        MessageKind::Answer,
        MessageKind::Command,
        MessageKind::Error,
    ];
    let actual =
        kinds.map(|kind| search_in_selection(&fixture, "zebra", &[kind], select_all()).concat());
    assert_eq!(
        actual,
        ["zebra asked", "zebra answered", "make zebra", "zebra broke"]
    );
    assert_eq!(search_snippets(&fixture, "zebra").len(), 4);
}

#[test]
fn selection_finds_hit_beyond_first_candidate_batch() {
    let old = ClaudeLog::new(1).add_prompt("zebra in the parent");
    let subagent = old
        .create_subagent("a1")
        .add_prompt("zebra in the subagent");
    let fixture = Fixture::from_logs(&[old, subagent]);
    fixture.add_log(&repeat_step(
        2_100,
        ClaudeLog::new(2).with_clock("2026-04-01T10:00:00Z"),
        |log| log.add_prompt("zebra"),
    ));
    fixture.import_logs();
    let by_session = HistorySelection {
        session: Some("00000001".into()),
        ..select_all()
    };
    for selection in [
        by_session,
        HistorySelection {
            until: Some(parse_timestamp("2026-03-02T00:00:00Z")),
            ..select_all()
        },
    ] {
        assert_eq!(
            search_in_selection(&fixture, "zebra", &[], selection),
            ["zebra in the subagent", "zebra in the parent"]
        );
    }
    let results = fixture
        .open_history()
        .search_text("zebra", &[], &select_all(), 3)
        .unwrap();
    assert_eq!((results.hits.len(), results.has_more), (3, true));
}

#[test]
fn forked_text_is_found_once_in_original_session() {
    let log = ClaudeLog::new(1).add_prompt("zebra").add_reply("Seen.");
    let fixture = Fixture::from_logs(&[
        log.create_fork(2).add_prompt("More").add_reply("Done."),
        log.clone(),
    ]);
    let hits = fixture
        .open_history()
        .search_text("zebra", &[], &select_all(), 20)
        .unwrap()
        .hits;
    assert_eq!(
        hits.iter()
            .map(|hit| &hit.session.session)
            .collect::<Vec<_>>(),
        [log.id()]
    );
}

#[test]
fn quoted_phrase_matches_only_consecutive_words() {
    let fixture = create_fixture_with_prompts(&[
        "the Cart\ntotal is wrong",
        "total of the cart",
        "cart, total",
        "x => { y",
    ]);
    assert_eq!(search_snippets(&fixture, "cart total").len(), 3);
    for query in ["\"cart total\"", "wrong “cart total”"] {
        assert_eq!(
            search_snippets(&fixture, query),
            ["the Cart total is wrong"],
            "{query}"
        );
    }
    assert_eq!(search_snippets(&fixture, "\"=> {\""), ["x => { y"]);
    assert_eq!(search_snippets(&fixture, "\"total cart\""), [""; 0]);
}

#[test]
fn every_hit_in_every_home_identifies_a_step_with_its_text() {
    let mut hit_count = 0;
    for home in HomeFixture::load_all() {
        let fixture = Fixture::new();
        fixture.add_fixture(&home.name);
        fixture.try_import(build_text_import()).unwrap();
        let history = fixture.open_history();
        for text in [".", "the", "py"] {
            for hit in history
                .search_text(text, &[], &select_all(), 100)
                .unwrap()
                .hits
            {
                let selection = HistorySelection {
                    sources: vec![hit.session.source],
                    ..select_all()
                };
                let steps = history
                    .load_transcript(&hit.session.session, &selection)
                    .unwrap()
                    .steps;
                let id = hit.location.step.to_string().parse().unwrap();
                let texts: Vec<_> = steps
                    .iter()
                    .filter_map(|step| step.get_text(step.find_part(id)?))
                    .collect();
                let [actual] = texts[..] else {
                    panic!("{}: {hit:?} identifies {texts:?}", home.name)
                };
                let actual = actual.split_whitespace().collect::<Vec<_>>().join(" ");
                assert!(
                    actual.contains(hit.snippet.trim_matches('…')),
                    "{}: {hit:?}",
                    home.name
                );
                hit_count += 1;
            }
        }
    }
    assert!(hit_count > 50, "{hit_count}");
}

#[test]
fn hit_has_title_and_parent_of_its_session() {
    let parent = ClaudeLog::new(1).add_prompt("Fix the cart");
    let subagent = parent
        .create_subagent("a1")
        .add_prompt("Look around")
        .add_reply("A zebra.");
    let fixture = Fixture::from_logs(&[parent.clone(), subagent]);
    let hits = fixture
        .open_history()
        .search_text("zebra", &[], &select_all(), 20)
        .unwrap()
        .hits;
    assert_eq!(
        [hits[0].title.as_deref(), hits[0].parent.as_deref()],
        [Some("Look around"), Some(parent.id())]
    );
}
