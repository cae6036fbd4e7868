use rowel_testkit::ClaudeLog;
use rowel_testkit::net::{Protocol, TestRequest};

use crate::context::{
    DEFAULT_SETUP, GatewayOptions, TestContext, build_expired_rate_limit, run_for_each_protocol,
};
use crate::shell::RowelRunner;

const ROLES: GatewayOptions = GatewayOptions {
    a: "models = ['small', 'large']",
    extra_settings: "[roles.reviewer]\npersona = 'You judge.'\nchain = ['c/three']\n\
           [roles.scout]\npersona = 'You look.'\nchain = ['b/two']\n\
           [[role_rules]]\nmodel = 'small'\nrole = 'scout'",
    ..DEFAULT_SETUP
};
const PROMPT_WITH_ROLE: &str = "**Execute as**: reviewer\n\nCheck the cart.";

fn build_subagent_request(context: &TestContext, name: &str, model: &str) -> TestRequest {
    context
        .build_request(model)
        .with_header("x-rowel-session", name)
        .with_header("x-rowel-parent-session", "root")
}

/// Counts the occurrences of the persona and of the notice in the last request to `c`.
fn count_role_texts(context: &TestContext) -> [usize; 2] {
    ["You judge.", "[role: reviewer]"]
        .map(|text| context.c.get_last_request().body.matches(text).count())
}

#[test]
fn subagent_uses_role_chain_and_cache_stable_persona() {
    run_for_each_protocol(ROLES, |context| {
        let first = build_subagent_request(context, "s1", "large").with_prompt(PROMPT_WITH_ROLE);
        assert_eq!(
            (
                &*context.send_request(&first).expect_text(),
                count_role_texts(context)
            ),
            ("c", [1, 1])
        );
        let mut expected = context.c.get_last_request().json;
        expected[context.protocol.get_messages_key()]
            .as_array_mut()
            .unwrap()
            .extend(context.protocol.build_tool_exchange());
        context
            .send_request(&first.append_messages(context.protocol.build_tool_exchange()))
            .expect_success();
        assert_eq!(context.c.get_last_request().json, expected);
    });
}

#[test]
fn does_not_duplicate_role_notice() {
    run_for_each_protocol(ROLES, |context| {
        context
            .send_request(
                &build_subagent_request(context, "s1", "large")
                    .with_prompt(&format!("{PROMPT_WITH_ROLE}\n\n[role: reviewer]")),
            )
            .expect_success();
        assert_eq!(count_role_texts(context), [1, 1]);
    });
}

#[test]
fn role_precedence_is_declaration_name_rule_inheritance() {
    run_for_each_protocol(ROLES, |context| {
        let with_agent_type =
            |request: TestRequest, name| request.with_header("x-claude-code-agent-type", name);
        let requests = [
            with_agent_type(
                build_subagent_request(context, "s1", "small").with_prompt(PROMPT_WITH_ROLE),
                "scout",
            ),
            with_agent_type(build_subagent_request(context, "s2", "small"), "reviewer"),
            build_subagent_request(context, "s3", "small").with_header(
                "x-codex-turn-metadata",
                r#"{"agent_name":"/root/reviewer"}"#,
            ),
            build_subagent_request(context, "s4", "small").with_header("x-rowel-role", "reviewer"),
            build_subagent_request(context, "s5", "large").with_header("x-rowel-role", "reviewer"),
            build_subagent_request(context, "s6", "large"),
        ];
        assert_eq!(
            requests.map(|request| context.send_request(&request).expect_text()),
            ["c", "c", "c", "b", "c", "a"]
        );
        assert_eq!(
            count_role_texts(context),
            [0, 0],
            "an inherited role only selects the chain"
        );
    });
}

#[test]
fn root_session_uses_declared_role_only_without_session_id() {
    run_for_each_protocol(ROLES, |context| {
        let request = context.build_request("small").with_prompt(PROMPT_WITH_ROLE);
        assert_eq!(
            context
                .send_request(&request.clone().with_header("x-rowel-session", "root"))
                .expect_text(),
            "a"
        );
        assert_eq!(
            (
                &*context.send_request(&request).expect_text(),
                count_role_texts(context)
            ),
            ("c", [1, 1])
        );
    });
}

#[test]
fn role_chain_falls_back_to_default_chain_with_persona() {
    run_for_each_protocol(ROLES, |context| {
        context.c.set_script(build_expired_rate_limit());
        assert_eq!(
            context
                .send_request(
                    &build_subagent_request(context, "s1", "large").with_prompt(PROMPT_WITH_ROLE)
                )
                .expect_text(),
            "a"
        );
        assert_eq!(
            context
                .a
                .get_last_request()
                .body
                .matches("You judge.")
                .count(),
            1
        );
    });
}

#[test]
fn role_persists_across_compaction_and_restart() {
    run_for_each_protocol(ROLES, |context| {
        let request = context
            .build_request("large")
            .with_header("x-claude-code-session-id", "root")
            .with_header("x-claude-code-agent-id", "a1");
        context
            .send_request(&request.clone().with_prompt(PROMPT_WITH_ROLE))
            .expect_success();
        context.restart_gateway();
        assert_eq!(
            (
                &*context
                    .send_request(&request.with_prompt("A summary."))
                    .expect_text(),
                count_role_texts(context)
            ),
            ("c", [1, 1])
        );
        context.home.add_log(
            &ClaudeLog::new(1)
                .create_subagent("a1")
                .add_prompt("A summary.")
                .add_reply("Fine."),
        );
        assert!(
            context
                .home
                .run_rowel("history analyze --by role --csv")
                .expect_success()
                .contains("\nreviewer,")
        );
    });
}

#[test]
fn forwards_malformed_conversation() {
    run_for_each_protocol(ROLES, |context| {
        for history in [
            serde_json::json!(7),
            serde_json::json!([null, {"role": "user", "content": {}}]),
        ] {
            let request = build_subagent_request(context, "s1", "small")
                .with_field(context.protocol.get_messages_key(), history.clone());
            assert_eq!(context.send_request(&request).expect_text(), "b");
            let actual =
                context.b.get_last_request().json[context.protocol.get_messages_key()].to_string();
            assert!(
                actual.contains(history.to_string().trim_start_matches('[')),
                "{actual}"
            );
        }
    });
}

#[test]
fn ignores_unknown_inherited_role_with_one_warning() {
    let context = TestContext::start(Protocol::Chat, ROLES);
    let request = context
        .build_request("large")
        .with_header("x-rowel-role", "reveiwer");
    assert_eq!(
        [
            context.send_request(&request).expect_text(),
            context.send_request(&request).expect_text()
        ],
        ["a", "a"]
    );
    assert_eq!(
        context
            .serve
            .read_log()
            .matches("unknown role \"reveiwer\"")
            .count(),
        1
    );
}
