//! `rowel provider add` and `rowel provider list`.

use insta::assert_snapshot;
use rowel_testkit::TempHome;
use serde_json::json;

use crate::shell::RowelRunner;

const SETTINGS_PATH: &str = ".config/rowel/config.toml";

#[test]
fn every_preset_gives_valid_settings_and_is_documented() {
    let temp_home = TempHome::new();
    let list = temp_home.run_json("provider list");
    let presets = list["presets"].as_array().unwrap();
    assert!(presets.len() >= 30);
    let text = temp_home.run_rowel("provider list").expect_success();
    assert!(
        text.contains("BAILIAN_CODING_PLAN_API_KEY") && !text.contains('…'),
        "{text}"
    );
    let manual = include_str!("../../../../docs/providers.md");
    for preset in presets {
        let name = preset["name"].as_str().unwrap();
        let parameters = preset["parameters"].as_array().unwrap().iter();
        let flags: String = parameters
            .map(|flag| format!(" --{} x1", flag.as_str().unwrap()))
            .collect();
        let added = temp_home.run_json(&format!("provider add {name}{flags}"));
        let url = added["baseUrl"].as_str().unwrap();
        assert_eq!(added["status"], "added", "{name}");
        assert!(!url.contains('<'), "{url}");
        assert_eq!(
            url.starts_with("https://"),
            preset["kind"] != "local",
            "{url}"
        );
        assert!(preset["docsUrl"].as_str().unwrap().starts_with("https://"));
        assert!(manual.contains(&format!("`{name}`")), "{name}");
    }
    let providers = temp_home.run_json("provider list")["providers"].take();
    assert_eq!(providers.as_array().unwrap().len(), presets.len());
}

#[test]
fn add_keeps_comments_and_is_repeatable() {
    let temp_home = TempHome::new();
    temp_home.write_settings(
        "# Mine.\n[providers.own] # local\nprotocol = 'chat'\nbase_url = 'http://localhost:1'\n\n\
         # The order.\n[fallback]\nchain = ['own/a']\n# cooldown = '1m'\n",
    );
    assert_snapshot!(temp_home.run_rowel("provider add deepseek").expect_success(), @r#"
    Added to ~/.config/rowel/config.toml:

    [providers.deepseek]
    protocol = "anthropic"
    base_url = "https://api.deepseek.com/anthropic"
    api_key_env = "DEEPSEEK_API_KEY"
    models = ["deepseek-*"]

    Next:
      Export DEEPSEEK_API_KEY. See https://api-docs.deepseek.com/guides/anthropic_api
      Add "deepseek/MODEL" to `chain` under [fallback].
      Test it with `rowel doctor --online`.
    "#);
    let text = temp_home.read_file(SETTINGS_PATH);
    assert_snapshot!(text, @r#"
    # Mine.
    [providers.own] # local
    protocol = 'chat'
    base_url = 'http://localhost:1'

    [providers.deepseek]
    protocol = "anthropic"
    base_url = "https://api.deepseek.com/anthropic"
    api_key_env = "DEEPSEEK_API_KEY"
    models = ["deepseek-*"]

    # The order.
    [fallback]
    chain = ['own/a']
    # cooldown = '1m'
    "#);
    assert_eq!(
        temp_home.run_json("provider add deepseek")["status"],
        "unchanged"
    );
    assert_eq!(temp_home.read_file(SETTINGS_PATH), text);
}

#[test]
fn add_accepts_inline_tables_and_routes_that_name_the_new_provider() {
    let own = "{ protocol = 'chat', base_url = 'http://localhost:1' }";
    for providers in [
        format!("providers = {{ own = {own} }}"),
        format!("providers.own = {own}"),
        format!("[providers]\r\nown = {own}"),
    ] {
        let temp_home = TempHome::new();
        temp_home.write_settings(&format!(
            "fallback.chain = ['ollama/m', 'own/m']\n{providers}\n"
        ));
        assert_eq!(temp_home.run_json("provider add ollama")["hasRoute"], true);
        assert_eq!(
            temp_home.run_json("provider list")["providers"][1]["name"],
            "ollama"
        );
    }
}

#[test]
fn dry_run_creates_no_file() {
    let temp_home = TempHome::new();
    assert_eq!(
        temp_home.run_json("provider add groq --dry-run")["status"],
        "dry_run"
    );
    assert!(!temp_home.home.join(".config").exists() && !temp_home.home.join(".local").exists());
}

#[test]
fn second_account_takes_no_model_name_from_first() {
    let temp_home = TempHome::new();
    temp_home.run_json("provider add openai");
    let added =
        temp_home.run_json("provider add openai --name a-work --api-key-env ONE --api-key-env TWO");
    assert_eq!(added["apiKeyEnv"], json!(["ONE", "TWO"]));
    assert!(!added["settings"].as_str().unwrap().contains("models"));
}

#[test]
fn cloud_parameters_select_host() {
    let temp_home = TempHome::new();
    for (arguments, expected) in [
        (
            "vertex --project p",
            "aiplatform.googleapis.com/v1/projects/p/locations/global",
        ),
        (
            "vertex --project us --region eu",
            "aiplatform.eu.rep.googleapis.com/v1/projects/us/locations/eu",
        ),
        (
            "vertex --project p --region us-east5",
            "us-east5-aiplatform.googleapis.com/v1/projects/p/locations/us-east5",
        ),
        (
            "bedrock --region eu-west-1",
            "bedrock-mantle.eu-west-1.api.aws/anthropic",
        ),
        (
            "azure-deployments --resource shop",
            "shop.openai.azure.com/openai/deployments/{model}",
        ),
    ] {
        let added = temp_home.run_json(&format!("provider add {arguments} --dry-run"));
        assert_eq!(added["baseUrl"], format!("https://{expected}"));
    }
    let added =
        temp_home.run_json("provider add azure-deployments --resource shop --token-command az");
    assert_eq!(added["tokenProgram"], "az");
    assert!(!added["settings"].as_str().unwrap().contains("api_key"));
}

#[test]
fn invalid_request_changes_nothing() {
    let temp_home = TempHome::new();
    temp_home.run_json("provider add claude --name anthropic");
    temp_home.run_json("provider add groq");
    let text = temp_home.read_file(SETTINGS_PATH);
    for (arguments, code, expected) in [
        ("anthropic", 1, "already exists with a different `login`"),
        ("mistral --name groq", 1, "different `base_url`"),
        ("groq --api-key-env OTHER", 1, "different `api_key_env`"),
        ("opnrouter", 2, "did you mean openrouter?"),
        ("gemini", 2, "did you mean google or vertex-gemini"),
        ("bedrock", 2, "requires --region"),
        ("xai --region eu", 2, "has no parameter --region"),
        (
            "azure --resource example.com/",
            2,
            "expected letters, digits and `-`",
        ),
        ("xai --name a/b", 2, "invalid provider name"),
        ("xai --api-key-env pasted-secret", 2, "not the key itself"),
        (
            "chatgpt --api-key-env KEY",
            2,
            "both `login` and `api_key_env`",
        ),
        ("ollama --base-url localhost:1", 2, "base_url must be"),
    ] {
        let output = temp_home.run_rowel(&format!("provider add {arguments}"));
        assert!(
            output.code == Some(code) && output.stderr.contains(expected),
            "{arguments}: {output}"
        );
        assert!(!output.stderr.contains("pasted-secret"));
    }
    assert_eq!(temp_home.read_file(SETTINGS_PATH), text);

    temp_home.write_settings("[fallback\n");
    assert!(
        temp_home
            .run_rowel("provider add xai")
            .stderr
            .contains("config.toml")
    );
    assert_eq!(temp_home.read_file(SETTINGS_PATH), "[fallback\n");
}

#[test]
fn invalid_provider_setting_is_reported_without_its_value() {
    let temp_home = TempHome::new();
    for (setting, expected) in [
        ("api_key_env = []", "non-empty list"),
        ("api_key_env = ['A', 'A']", "lists A twice"),
        ("api_key_env = ['A', 'the-secret']", "not the key itself"),
        ("headers = 'x-key: the-secret'", "must be a table"),
        (
            "headers = { 'x-key: the-secret' = '' }",
            "invalid header name",
        ),
        (
            "headers = { x-key = \"the-secret\\n\" }",
            "control character",
        ),
        (
            "headers = { x-key = { env = 'the-secret' } }",
            "not its value",
        ),
        (
            "headers = { x-key = { value = 'the-secret' } }",
            "must be a table",
        ),
        ("headers = { Host = 'the-secret' }", "cannot set `host`"),
        ("headers = { A = '1', a = '2' }", "sets `a` twice"),
        ("query = { '' = 'the-secret' }", "empty name"),
        ("token_command = 'echo the-secret'", "must be a list"),
        (
            "token_command = ['x']\napi_key_env = 'A'",
            "both `api_key_env` and `token_command`",
        ),
        (
            "api_key_env = 'A'\nheaders.Authorization = 'the-secret'",
            "both `api_key_env` and `headers`",
        ),
    ] {
        temp_home.write_settings(&format!(
            "[providers.a]\nprotocol = 'chat'\nbase_url = 'http://a'\n{setting}"
        ));
        let stderr = temp_home.run_rowel("provider list").stderr;
        assert!(
            stderr.contains(expected) && !stderr.contains("the-secret"),
            "{setting}: {stderr}"
        );
    }
}

#[test]
fn list_shows_no_secret() {
    let temp_home = TempHome::new();
    temp_home.write_settings(
        "[providers.a]\nprotocol = 'chat'\nbase_url = 'http://a'\ntoken_command = ['echo', 'the-secret']\n\
         headers.x-key = 'the-secret'\nquery.key = 'the-secret'",
    );
    for command in ["provider list", "provider list --json", "doctor"] {
        let output = temp_home.run_rowel(command).to_string();
        assert!(
            output.contains("echo") && !output.contains("the-secret"),
            "{output}"
        );
    }
}

#[test]
fn project_cannot_define_token_command() {
    let temp_home = TempHome::new();
    temp_home.write_file(
        "shop/.rowel/config.toml",
        "[providers.a]\nprotocol = 'chat'\nbase_url = 'http://a'\ntoken_command = ['x']",
    );
    let output = temp_home.run_rowel("doctor");
    assert!(
        output.code == Some(1) && output.stdout.contains("unknown key `providers`"),
        "{output}"
    );
}
