//! The forms of the Routes page, over HTTP.

use std::fs;

use rowel_testkit::TempHome;

use crate::http_client::{DashboardClient, SETTINGS};
use crate::shell::RowelRunner;

const CHAIN_FORM: &str = "Save the default chain";
const TESTER_ROLE: &str = "[roles.tester]\ntier = 'cheap'\n";

fn format_slot(name: &str) -> String {
    format!(
        "[[fallback.slots]]\nname = '{name}'\nstart = '01:00'\nend = '02:00'\nchain = ['one/small']\n"
    )
}

#[test]
fn refused_form_has_input_and_error_beside_field() {
    let home = TempHome::new();
    let settings = home.write_settings(SETTINGS);
    let client = DashboardClient::start(&home);
    let slot = "name=night&chain=one/small&start=01:00";
    for (marker, input, kept_value, invalid_field, message) in [
        (
            CHAIN_FORM,
            "chain=onr/%3Cb%3E",
            "onr/&lt;b&gt;",
            "chain",
            "invalid route",
        ),
        (
            CHAIN_FORM,
            "chain=onr/large",
            "onr/large",
            "chain",
            "did you mean <code>one",
        ),
        (
            "Add the role",
            "name=coder&tier=cheap&chain=one/x",
            "one/x",
            "name",
            "already exists",
        ),
        (
            "Add the role",
            "name=A+b&tier=cheap",
            "A b",
            "name",
            "must be 1 to 32",
        ),
        (
            "Add the slot",
            &format!("{slot}&end=01:00&mon=on"),
            "night",
            "end",
            "must differ",
        ),
    ] {
        let response = client.submit_form("/routes", marker, input);
        let (before, error) = response
            .body
            .split_once("<p class=\"field-error\"")
            .unwrap();
        let field = before.rsplit_once("<input").unwrap().1;
        assert_eq!(response.status, 400, "{input}");
        assert!(
            field.contains(&format!("name=\"{invalid_field}\"")) && field.contains("aria-invalid"),
            "{field}"
        );
        assert!(
            error.split("</p>").next().unwrap().contains(message),
            "{error}"
        );
        assert!(
            response.body.contains(&format!("value=\"{kept_value}\"")),
            "{input}"
        );
    }
    assert_eq!(fs::read_to_string(settings).unwrap(), SETTINGS);
}

#[test]
fn stale_form_is_refused_only_if_its_own_row_changed() {
    let home = TempHome::new();
    let text = format!(
        "{SETTINGS}{}{}{TESTER_ROLE}",
        format_slot("early"),
        format_slot("late")
    );
    let settings = home.write_settings(&text);
    let client = DashboardClient::start(&home);
    let [chain, early, late, role] = [CHAIN_FORM, "Save early", "Save late", "Save tester"]
        .map(|marker| client.load_form("/routes", marker));
    let post = |form: &str, input: &str| client.post("/routes", &format!("{form}&{input}")).status;
    let hours = "start=01:00&end=03:00&mon=on";

    assert_eq!(post(&chain, "chain=one/first"), 303);
    assert_eq!(post(&early, "what=remove"), 303);
    assert_eq!(post(&late, &format!("{hours}&chain=one/first")), 303);
    assert_eq!(post(&role, "tier=standard"), 303);
    let saved = fs::read_to_string(&settings).unwrap();
    assert!(
        saved.matches("one/first").count() == 2 && !saved.contains("early"),
        "{saved}"
    );

    assert_eq!(post(&chain, "chain=one/second"), 409);
    assert_eq!(post(&early, &format!("{hours}&chain=one/second")), 409);
    assert_eq!(post(&late, "what=remove"), 409);
    assert_eq!(post(&role, "what=remove"), 409);
    assert_eq!(fs::read_to_string(&settings).unwrap(), saved);
}

#[test]
fn repeated_form_is_applied_once() {
    let home = TempHome::new();
    let settings = home.write_settings(&format!("{SETTINGS}{}", format_slot("same").repeat(2)));
    let client = DashboardClient::start(&home);
    let count_slots = || fs::read_to_string(&settings).unwrap().matches("[[").count();
    let removal = client.load_form("/routes", "Remove same") + "&what=remove";
    let other_tab_removal = client.load_form("/routes", "Remove same") + "&what=remove";
    let addition = client.load_form("/routes", "Add the slot") + "&preset=glm-peak&chain=one/small";
    for _ in 0..2 {
        let text = client.get_result_text("/routes", &client.post("/routes", &removal));
        assert!(text.contains("Removed slot same"), "{text}");
    }
    assert_eq!(client.post("/routes", &other_tab_removal).status, 409);
    assert_eq!(count_slots(), 1);
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert_eq!(client.post("/routes", &addition).status, 303));
        }
    });
    assert_eq!(count_slots(), 2);
}

#[test]
fn wildcard_chain_is_saved_and_shown() {
    let home = TempHome::new();
    home.write_settings(SETTINGS);
    let client = DashboardClient::start(&home);
    for expected in ["Saved the default chain.", "Nothing to save"] {
        let response = client.submit_form("/routes", CHAIN_FORM, "chain=one/*");
        let text = client.get_result_text("/routes", &response);
        assert!(
            text.contains(expected) && text.contains("one/ * with the requested model"),
            "{text}"
        );
    }
}

#[test]
fn reordering_keeps_comments_bom_and_crlf() {
    let home = TempHome::new();
    let format_settings = |routes: [&str; 2]| {
        let chain = format!("[\n{}]", routes.concat());
        format!("\u{feff}{}", SETTINGS.replace("[\"one/large\"]", &chain)).replace('\n', "\r\n")
    };
    let [large, small] = [
        "  # Slow.\n  'one/large', # best\n",
        "  'one/small', # cheap\n",
    ];
    let settings = home.write_settings(&format_settings([large, small]));
    let response = DashboardClient::start(&home).submit_form(
        "/routes",
        CHAIN_FORM,
        "chain=one/small,one/large",
    );
    assert_eq!(response.status, 303);
    assert_eq!(
        fs::read_to_string(settings).unwrap(),
        format_settings([small, large])
    );
}

#[test]
fn role_in_use_is_not_removed() {
    const TEAM: &str = "[teams.shop]\nmembers = [{ role = 'tester' }]\n";
    const WORKFLOW: &str = "kind: state-machine\nname: test\ninitialState: wait\nterminalStates: [tested]\n\
        states:\n- {id: wait, pause: true}\n\
        - {id: tested, onEnter: [{kind: agent.run, options: {role: tester, input: Go}}]}\n\
        transitions:\n- {from: wait, to: tested}\n";
    let home = TempHome::new();
    let text = format!("{SETTINGS}{TESTER_ROLE}");
    let settings = home.write_settings(&format!("{text}{TEAM}"));
    let client = DashboardClient::start(&home);
    let remove_role = || client.submit_form("/routes", "Remove tester", "what=remove");
    let assert_refused = |file: &str| {
        let response = remove_role();
        assert!(
            response.body.contains(&format!("{file} uses it")),
            "{}",
            response.body
        );
        assert!(fs::read_to_string(&settings).unwrap().contains(TESTER_ROLE));
    };
    assert_refused("/rowel/config.toml");

    home.write_settings(&text);
    let project_settings = home.write_file("shop/.rowel/config.toml", TEAM);
    assert_refused("shop/.rowel/config.toml");

    // A paused run of another project keeps its own copy of the workflow.
    fs::remove_file(project_settings).unwrap();
    let workflow = home.write_file("blog/flow.yaml", WORKFLOW);
    let mut command = home.build_rowel_command("workflow run flow.yaml");
    let output = home.capture_output(command.current_dir(workflow.parent().unwrap()));
    assert_eq!(output.code, Some(4), "{output}");
    fs::remove_file(workflow).unwrap();
    assert_refused("blog/flow.yaml");
}

#[test]
fn slots_name_their_time_zone() {
    let home = TempHome::new();
    let preset = "[[fallback.slots]]\npreset = 'glm-peak'\nchain = ['one/small']\n";
    home.write_settings(&format!(
        "{SETTINGS}timezone = 'Asia/Tokyo'\n{}{preset}",
        format_slot("night")
    ));
    let text = DashboardClient::start(&home).get_text("/routes");
    for expected in [
        "Times are in Asia/Tokyo.",
        "night to Asia/Tokyo",
        "glm-peak preset hours, in Beijing time",
    ] {
        assert!(text.contains(expected), "{expected}: {text}");
    }
}

#[test]
fn form_creates_missing_settings_file_and_follows_symlink() {
    let home = TempHome::new();
    let client = DashboardClient::start(&home);
    let settings = home.home.join(".config/rowel/config.toml");
    let submit =
        |marker, input| assert_eq!(client.submit_form("/routes", marker, input).status, 303);
    submit("Add the role", "name=tester&tier=cheap");
    assert_eq!(
        fs::read_to_string(&settings).unwrap().trim(),
        "[roles.tester]\ntier = \"cheap\""
    );

    let real = home.write_file("dotfiles/rowel.toml", SETTINGS);
    fs::remove_file(&settings).unwrap();
    std::os::unix::fs::symlink(&real, &settings).unwrap();
    submit(
        "Add the slot",
        "name=night&start=22:00&end=06:00&sat=on&chain=one/small",
    );
    assert!(fs::read_to_string(&real).unwrap().contains("night"));
    submit("Remove night", "what=remove");
    assert_eq!(fs::read_to_string(&real).unwrap().trim(), SETTINGS.trim());
    assert!(settings.is_symlink());
}
