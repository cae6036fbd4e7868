//! Discovery of log roots.

use rowel_core::Agent;
use rowel_history::{Error, GroupDimension, ImportRequest};
use rowel_testkit::{ClaudeLog, HomeFixture, LogBuilder, OmpLog};

use crate::fixture::{Fixture, build_default_counts, build_text_import};

#[test]
fn agent_environment_variables_override_log_roots() {
    // The home, the directory to move, its destination, and the environment variable with its
    // value.
    let cases = [
        (
            "case-claude-streaming",
            ".claude",
            "x",
            "CLAUDE_CONFIG_DIR",
            "~/x",
        ),
        (
            "case-claude-streaming",
            ".claude",
            "x",
            "CLAUDE_CONFIG_DIR",
            "~/none, ~/x",
        ),
        (
            "case-claude-streaming",
            ".claude",
            "x/claude",
            "XDG_CONFIG_HOME",
            "~/x",
        ),
        ("case-codex-zstd", ".codex", "x", "CODEX_HOME", "~/x"),
        (
            "captured-gemini",
            ".gemini",
            "x/.gemini",
            "GEMINI_CLI_HOME",
            "~/x",
        ),
        (
            "captured-opencode",
            ".local/share",
            "x",
            "XDG_DATA_HOME",
            "~/x",
        ),
        (
            "captured-opencode",
            ".local/share/opencode/opencode.db",
            "x/my.db",
            "OPENCODE_DB",
            "~/x/my.db",
        ),
        (
            "captured-opencode",
            ".local/share/opencode/opencode.db",
            ".local/share/opencode/my.db",
            "OPENCODE_DB",
            "my.db",
        ),
        (
            "captured-pi",
            ".pi/agent",
            "x",
            "PI_CODING_AGENT_DIR",
            "~/x",
        ),
        (
            "captured-pi",
            ".pi/agent/sessions/--home-dev-shop--",
            "x",
            "PI_CODING_AGENT_SESSION_DIR",
            "~/x",
        ),
        ("captured-omp", ".omp", ".x", "PI_CONFIG_DIR", ".x"),
        (
            "captured-omp",
            ".omp",
            ".omp/profiles/work",
            "OMP_PROFILE",
            "work",
        ),
        (
            "captured-omp",
            ".omp/agent",
            "x/omp",
            "XDG_DATA_HOME",
            "~/x",
        ),
        (
            "case-openclaw-checkpoint",
            ".openclaw",
            "x",
            "OPENCLAW_STATE_DIR",
            "~/x",
        ),
        (
            "case-openclaw-checkpoint",
            ".openclaw",
            "x/.openclaw",
            "OPENCLAW_HOME",
            "~/x",
        ),
        ("invented-grok", ".grok", "x", "GROK_HOME", "~/x"),
        ("captured-dsh", ".dsh", "x", "DSH_HOME", "~/x"),
    ];
    for (home, from, to, variable, value) in cases {
        let mut fixture = Fixture::new();
        let home = HomeFixture::load(home);
        for (path, bytes) in home.read_files() {
            fixture.write_file(path.to_str().unwrap().replacen(from, to, 1), bytes);
        }
        let value = value.replace('~', fixture.home.to_str().unwrap());
        fixture.environment = fixture.environment.clone().with_variable(variable, value);
        fixture.import_logs();
        let expected = format!(
            "{}={}",
            home.expected["source"].as_str().unwrap(),
            home.expected["totals"]["requests"]
        );
        assert_eq!(
            fixture.count_requests_by(GroupDimension::Source),
            [expected],
            "{variable}"
        );
    }
}

#[test]
fn shared_pi_variable_resolves_by_directory_contents() {
    for (marker, directory, expected) in [
        ("x/settings.json", "x", "pi=1"),
        ("x/config.yml", "x", "omp=1"),
        ("unrelated", ".omp/agent", "omp=1"),
    ] {
        let mut fixture = Fixture::new();
        fixture.write_file(marker, "");
        fixture.write_file(
            format!("{directory}/sessions/-shop/a.jsonl"),
            OmpLog::new(1).add_reply("Hi.").to_jsonl(),
        );
        fixture.environment = fixture
            .environment
            .clone()
            .with_variable("PI_CODING_AGENT_DIR", fixture.home.join(directory));
        fixture.import_logs();
        assert_eq!(
            fixture.count_requests_by(GroupDimension::Source),
            [expected],
            "{marker}"
        );
    }
}

#[test]
fn finds_spur_omp_logs_from_project_subdirectory() {
    let mut fixture = Fixture::new();
    fixture.write_file(
        "shop/.spur/run/7/agent-sessions/omp/a.jsonl",
        OmpLog::new(1).add_reply("Hi.").to_jsonl(),
    );
    fixture.environment.cwd = fixture.project.join("src");
    fixture.import_logs();
    assert_eq!(fixture.count_requests_by(GroupDimension::Source), ["omp=1"]);
}

#[test]
fn imports_only_requested_home_directory_or_file() {
    let log = ClaudeLog::new(1).add_reply("Hi.");
    let file = format!("../backup/{}", log.path().display());
    for (root, requested_file) in [
        (Some("../backup"), None),
        (Some("../backup/.claude"), None),
        (None, Some(&file)),
    ] {
        let fixture = Fixture::new();
        fixture.add_log(&OmpLog::new(2).add_passing_command("ls"));
        fixture.write_file(file.trim_start_matches("../"), log.to_jsonl());
        let request = ImportRequest {
            root: root.map(Into::into),
            file: requested_file.map(Into::into),
            ..build_text_import()
        };
        fixture.try_import(request).unwrap();
        assert_eq!(fixture.get_counts(), build_default_counts(1, 0), "{root:?}");
    }
}

#[test]
fn missing_requested_logs_error_names_paths() {
    let fixture = Fixture::new();
    assert_eq!(fixture.import_logs().searched.len(), Agent::ALL.len());
    let error = fixture
        .try_import(ImportRequest {
            source: Some(Agent::Codex),
            ..build_text_import()
        })
        .unwrap_err();
    assert!(error.to_string().contains(".codex/sessions"), "{error}");
    let missing = fixture.try_import(ImportRequest {
        root: Some("gone".into()),
        ..build_text_import()
    });
    assert!(matches!(missing, Err(Error::PathNotFound(_))));
    let file = Some(fixture.write_file("loose.jsonl", "{}\n"));
    assert!(matches!(
        fixture.try_import(ImportRequest {
            file,
            ..build_text_import()
        }),
        Err(Error::UnknownAgent(_))
    ));
}

#[test]
fn skipped_source_is_read_only_when_requested() {
    let fixture = Fixture::new();
    fixture.write_settings("history.skip = ['omp']");
    fixture.add_log(&OmpLog::new(1).add_reply("Hi."));
    fixture.import_logs();
    assert_eq!(fixture.get_counts(), build_default_counts(0, 0));
    fixture
        .try_import(ImportRequest {
            source: Some(Agent::Omp),
            ..build_text_import()
        })
        .unwrap();
    assert_eq!(fixture.get_counts(), build_default_counts(1, 0));
}
