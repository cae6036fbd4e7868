//! Recognizes credentials by the name of their variable.

const CREDENTIAL_WORDS: [&str; 7] = ["KEY", "KEYS", "PASS", "AUTH", "PAT", "COOKIE", "DSN"];
/// These also occur without a separator, as in `PGPASSWORD`.
const CREDENTIAL_SUFFIXES: [&str; 9] = [
    "APIKEY",
    "TOKEN",
    "SECRET",
    "SECRETS",
    "PASSWORD",
    "PASSWD",
    "PASSPHRASE",
    "CREDENTIAL",
    "CREDENTIALS",
];

/// Returns true if the environment variable `name` is named like a key, a token or a password.
pub fn is_credential_name(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let is_credential_word = |word: &str| {
        CREDENTIAL_WORDS.contains(&word)
            || CREDENTIAL_SUFFIXES
                .iter()
                .any(|suffix| word.ends_with(suffix))
    };
    // git fails if `GIT_CONFIG_COUNT` is set without each `GIT_CONFIG_KEY_n`.
    !name.starts_with("GIT_CONFIG_KEY_")
        && (name.ends_with("_PWD")
            || name
                .split(|c: char| !c.is_ascii_alphabetic())
                .any(is_credential_word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_matched_by_whole_words() {
        let credentials = "OPENAI_API_KEY KEY_TWO GH_TOKEN PGPASSWORD MYSQL_PWD SSH_AUTH_SOCK npm_config__authToken";
        let others = "PWD OLDPWD PATH GIT_AUTHOR_NAME GIT_CONFIG_KEY_0 TOKENIZERS_PARALLELISM MAX_OUTPUT_TOKENS";
        for (names, expected) in [(credentials, true), (others, false)] {
            for name in names.split(' ') {
                assert_eq!(is_credential_name(name), expected, "{name}");
            }
        }
    }
}
