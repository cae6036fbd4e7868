//! Removes local paths from project and model names before they are pushed.

use rowel_core::redact_secrets;

/// Prefixes of a path, including the name of a git remote on a local disk.
const PATH_PREFIXES: [&str; 5] = ["/", ".", "~", "\"", "localhost/"];
/// Substrings that indicate a path after a provider name, a scheme or a drive letter.
const PATH_MARKERS: [&str; 7] = ["\\", "//", ":/", "/:", "/~/", "/./", "/../"];
const WEIGHTS_FILE_EXTENSIONS: [&str; 6] = [
    ".gguf",
    ".ggml",
    ".bin",
    ".safetensors",
    ".onnx",
    ".llamafile",
];

/// Returns the last component of `name` if it is a path, else all of it, with secrets redacted.
///
/// A project without a remote is named by its path, and so is a model that is served from a file.
pub fn strip_directories(name: &str) -> String {
    let is_path = PATH_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        || PATH_MARKERS.iter().any(|marker| name.contains(marker))
        || WEIGHTS_FILE_EXTENSIONS
            .iter()
            .any(|extension| name.to_ascii_lowercase().ends_with(extension))
        || matches!(name.as_bytes(), [drive, b':' | b'/', ..] if drive.is_ascii_uppercase());
    let last_component = name
        .rsplit(['/', '\\'])
        .find(|part| !part.is_empty())
        .unwrap_or_default();
    // PostgreSQL's text cannot hold a NUL.
    redact_secrets(if is_path { last_component } else { name }).replace('\0', " ")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::project::normalize_remote_url;

    #[test]
    fn path_is_reduced_to_last_component() {
        for directory in [
            "/home/ada/",
            r"C:\Users\ada\",
            "C:/Users/ada/",
            "../ada/",
            "~/",
            "file:///home/ada/",
            "llamacpp//home/ada/",
            "local:/home/ada/",
            "openai/~/ada/",
        ] {
            assert_eq!(
                strip_directories(&format!("{directory}shop")),
                "shop",
                "{directory}"
            );
        }
        assert_eq!(strip_directories("/home/ada/shop/"), "shop");
        assert_eq!(
            strip_directories("models/ada/qwen3-Q4.GGUF"),
            "qwen3-Q4.GGUF"
        );
    }

    #[test]
    fn remote_and_model_names_are_unchanged() {
        for name in [
            "example.com/dev/shop",
            "git.sr.ht/~dev/shop",
            "qwen/qwen3:8b",
            "@cf/meta/llama",
            "",
        ] {
            assert_eq!(strip_directories(name), name);
        }
    }

    #[test]
    fn local_remote_is_treated_as_path() {
        for url in [
            "/srv/ada@corp/git/shop.git",
            "/backup/10:30/shop.git",
            "repos/ada/shop.git",
            "\"/home/ada/a;b/shop.git\"",
            "file:///home/ada/shop.git",
            "file://nas/home/ada/shop.git",
            r"C:\Users\ada\shop.git",
            "C:/Users/ada/shop",
            "gcrypt::/home/ada/shop",
        ] {
            assert_eq!(
                strip_directories(&normalize_remote_url(url)),
                "shop",
                "{url}"
            );
        }
    }
}
