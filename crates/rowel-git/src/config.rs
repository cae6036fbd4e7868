//! The part of the user's git configuration that applies in a private repository.

use std::path::Path;

use itertools::Itertools;

use crate::{Repository, Result};

/// Prefixes of the keys that are specific to the user's repository, configure a remote or hold a
/// credential.
const EXCLUDED_KEY_PREFIXES: &str = "core.bare core.worktree core.repositoryformatversion core.sparsecheckout \
    core.fsmonitor core.sharedrepository core.ignorestat core.untrackedcache extensions. include. includeif. \
    remote. branch. submodule. index. credential. http. url. sendemail. maintenance. lfs.url lfs.pushurl lfs.http";

/// Keys and values, in the order in which git reads them.
#[derive(Clone, Debug)]
pub(crate) struct GitConfig(Vec<(String, String)>);

impl GitConfig {
    /// Reads the configuration that is in effect in `repository`, conditional includes too.
    pub async fn load(repository: &Repository) -> Result<Self> {
        let output = repository
            .git
            .command("config --list -z --show-scope")
            .run()
            .await?;
        let records = output.split_records().map(String::from_utf8_lossy).tuples();
        let mut entries = vec![("core.repositoryformatversion".to_owned(), "1".to_owned())];
        for (_, entry) in records.filter(|(scope, _)| scope != "command") {
            let (key, value) = entry.split_once('\n').unwrap_or((&entry, "true"));
            let is_excluded = EXCLUDED_KEY_PREFIXES
                .split(' ')
                .any(|prefix| key.starts_with(prefix));
            if !is_excluded || key == "extensions.objectformat" {
                entries.push((key.to_owned(), value.to_owned()));
            }
        }
        let mut config = Self(entries);
        if let Some(storage) = config
            .get("lfs.storage")
            .map(|path| repository.common_directory.join(path))
        {
            config.set("lfs.storage", &storage.to_string_lossy());
        }
        // An LFS object that the user has not downloaded stays a pointer, as in the checkout.
        for (key, value) in [
            ("lfs.skipdownloaderrors", "true"),
            ("gc.auto", "0"),
            ("maintenance.auto", "false"),
        ] {
            config.set(key, value);
        }
        for key in [
            "core.bare",
            "commit.gpgsign",
            "tag.gpgsign",
            "core.fsmonitor",
        ] {
            config.set(key, "false");
        }
        if let Err(error) = repository
            .git
            .command("var GIT_COMMITTER_IDENT")
            .run()
            .await
        {
            tracing::debug!(%error, "git has no identity; committing as rowel");
            config.set("user.name", "rowel");
            config.set("user.email", "rowel@localhost");
        }
        Ok(config)
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0
            .iter()
            .rfind(|(name, _)| name == key)
            .map(|(_, value)| value.as_str())
    }

    pub fn set(&mut self, key: &str, value: &str) {
        self.0.push((key.to_owned(), value.to_owned()));
    }

    /// Makes filters and merge drivers run the user's copy of a script, which no agent can modify.
    pub fn resolve_scripts_in(mut self, checkout: &Path) -> Self {
        let is_driver = |key: &str| {
            key.starts_with("filter.") || key.starts_with("merge.") && key.ends_with(".driver")
        };
        for (_, command) in self.0.iter_mut().filter(|(key, _)| is_driver(key)) {
            let resolve_word = |word: &str| {
                let path = checkout.join(word.trim_matches(['"', '\'']));
                if word.contains(['/', '.']) && path.starts_with(checkout) && path.is_file() {
                    format!("'{}'", path.to_string_lossy().replace('\'', r"'\''"))
                } else {
                    word.to_owned()
                }
            };
            *command = command.split(' ').map(resolve_word).join(" ");
        }
        self
    }

    /// Replaces the paths below `checkout`, which the sandbox denies, with those below `workspace`.
    pub fn relocate_paths(&self, checkout: &Path, workspace: &Path) -> Self {
        let relocate = |(key, value): &(String, String)| {
            (
                key.clone(),
                crate::copy::replace_path(value, checkout, workspace),
            )
        };
        Self(self.0.iter().map(relocate).collect())
    }

    /// Returns the text of a configuration file.
    pub fn render_file(&self) -> String {
        let quote = |text: &str| {
            format!(
                "\"{}\"",
                text.replace('\\', r"\\")
                    .replace('"', "\\\"")
                    .replace('\n', r"\n")
            )
        };
        let render_entry = |(key, value): &(String, String)| {
            let (section, name) = key.rsplit_once('.')?;
            let header = match section.split_once('.') {
                Some((section, subsection)) => format!("{section} {}", quote(subsection)),
                None => section.to_owned(),
            };
            Some(format!("[{header}]\n\t{name} = {}\n", quote(value)))
        };
        self.0.iter().filter_map(render_entry).collect()
    }
}
