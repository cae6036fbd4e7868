//! Exact values. The registry is process-wide, so each test registers values that no other test
//! contains.

use rowel_core::{find_credential_values, redact_secrets, register_secrets};

use crate::template::expand_template;

#[test]
fn registered_values_are_masked_without_context() {
    let value = expand_template("<lower:20>", 1);
    let text = format!("a{value}b, walrus@tango-77 and walrus%40tango-77");
    assert_eq!(redact_secrets(&text), text);
    register_secrets([value]);
    register_secrets(["walrus@tango-77\n".to_owned()]);
    assert_eq!(
        redact_secrets(&text),
        "a[redacted]b, [redacted] and [redacted]"
    );
}

#[test]
fn concurrent_registrations_are_all_kept() {
    let values: Vec<_> = (0..16)
        .map(|seed| expand_template("<alnum:21>", seed))
        .collect();
    std::thread::scope(|scope| {
        for chunk in values.chunks(4) {
            scope.spawn(|| register_secrets(chunk.to_vec()));
        }
    });
    assert_eq!(
        redact_secrets(&values.join(" ")),
        ["[redacted]"; 16].join(" ")
    );
}

#[test]
fn ordinary_values_are_not_registered() {
    for value in [
        "",
        "1",
        "true",
        "postgres",
        "postgres16",
        "ollama",
        "lm-studio",
        "12345678",
        "redacted",
        "[redacted]",
        "sk-no-key-required",
        "your-api-key-here",
        "/home/dev/.config/key2.json",
        "https://example.com/v1",
    ] {
        register_secrets([value.to_owned()]);
        let text = format!("about {value} here");
        assert_eq!(redact_secrets(&text), text);
    }
}

#[test]
fn credential_values_are_selected_by_name_and_from_urls() {
    let variables = [
        ("OPENAI_API_KEY", "first"),
        ("GH_TOKEN", "first"),
        ("PGPASSWORD", "second"),
        ("MYSQL_PWD", "third"),
        ("GEMINI_API_KEYS", "fourth,fifth"),
        ("DATABASE_URL", "postgres://app:six%40th@db/shop"),
        ("EMPTY_TOKEN", ""),
        ("PWD", "/home/dev"),
        ("SSH_AUTH_SOCK", "agent.1234"),
        ("DB_PASSWORD_FILE", "db-password"),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/home/dev/key.json"),
        ("AUTH_USER", "dev-1234"),
        ("AUTH_URL", "https://example.com/login"),
        ("CACHE_KEY", "linux-1234"),
        ("MAX_OUTPUT_TOKENS", "128000"),
    ];
    let expected = [
        "first",
        "second",
        "third",
        "fourth,fifth",
        "fourth",
        "fifth",
        "six%40th",
        "six@th",
    ];
    assert_eq!(find_credential_values(variables), expected);
}
