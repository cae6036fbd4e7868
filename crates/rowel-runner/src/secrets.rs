//! Finds the secrets that a change adds.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use rowel_core::{find_probable_secrets, is_credential_name};
use rowel_dispatch::Dispatcher;
use rowel_git::{FilePatch, GitContext, ObjectId};

use crate::{Result, optional_file};

/// A shorter value, or one without a digit, may also occur as ordinary text.
const MIN_KNOWN_SECRET_LENGTH: usize = 12;
/// The number of characters before a secret that a violation quotes.
const MAX_CONTEXT_LENGTH: usize = 60;
const MAX_INCLUDED_FILE_BYTES: usize = 256 << 10;
const TEMPLATE_SUFFIXES: [&str; 6] = ["example", "sample", "template", "dist", "defaults", "test"];

/// The values of the user's credential variables, and of the credentials in the files of
/// `.worktreeinclude`.
pub struct KnownSecrets(Vec<String>);

/// Yields the values that the lines of a dotenv file assign to credentials.
fn list_assigned_credentials<'t>(
    lines: impl Iterator<Item = &'t str>,
) -> impl Iterator<Item = &'t str> {
    let assignments = lines
        .filter(|line| !line.trim_start().starts_with('#'))
        .filter_map(|line| line.split_once('='));
    let credentials = assignments.filter(|(name, _)| is_credential_name(name.trim()));
    credentials
        .map(|(_, value)| value.trim().trim_matches(['"', '\'']))
        .filter(|value| !value.is_empty() && !value.starts_with('$'))
}

impl KnownSecrets {
    pub fn collect_secrets(
        dispatcher: &Dispatcher,
        checkout: &Path,
        included_paths: &[PathBuf],
    ) -> Self {
        let variables = dispatcher
            .environment
            .variables()
            .filter_map(|(name, value)| Some((name.to_str()?, value.to_str()?)));
        let texts = included_paths
            .iter()
            .filter_map(|path| {
                let text =
                    rowel_store::file::read_text(&checkout.join(path), MAX_INCLUDED_FILE_BYTES);
                optional_file::ok_or_log(text, path)
            })
            .collect_vec();
        let values = variables
            .filter(|(name, _)| dispatcher.get_credential_policy().is_credential(name))
            .map(|(_, value)| value);
        let values = values.chain(
            texts
                .iter()
                .flat_map(|text| list_assigned_credentials(text.lines())),
        );
        let is_distinctive = |value: &&str| {
            value.len() >= MIN_KNOWN_SECRET_LENGTH
                && value.contains(|c: char| c.is_ascii_digit())
                && !value.starts_with(['/', '.'])
        };
        Self(values.filter(is_distinctive).map(str::to_owned).collect())
    }

    pub fn find_secrets<'t>(&'t self, text: &'t str) -> Vec<&'t str> {
        let known = self
            .0
            .iter()
            .map(String::as_str)
            .filter(|secret| text.contains(secret));
        known.chain(find_probable_secrets(text)).collect()
    }

    /// Returns `text` without the secrets that [`Self::check_patch`] would find in it.
    pub fn mask_secrets(&self, text: &str) -> String {
        let secrets = self.find_secrets(text).into_iter();
        // Longest first, since one may contain another.
        secrets
            .sorted_by_key(|secret| std::cmp::Reverse(secret.len()))
            .fold(text.to_owned(), |text, secret| {
                text.replace(secret, rowel_core::MASK)
            })
    }

    /// Returns the reason to reject `patch` if it adds a secret that `parent` does not contain. The
    /// reason omits the secret.
    pub async fn check_patch(
        &self,
        git: &GitContext,
        parent: &ObjectId,
        patch: &FilePatch,
    ) -> Result<Option<String>> {
        let added_text = patch.iter_added_lines().join("\n");
        let mut secrets = self.find_secrets(&added_text);
        let name = patch
            .change
            .path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy();
        if (name == ".env" || name.starts_with(".env."))
            && !TEMPLATE_SUFFIXES
                .iter()
                .any(|suffix| name.ends_with(suffix))
        {
            secrets.extend(list_assigned_credentials(patch.iter_added_lines()));
        }
        for secret in secrets.into_iter().unique() {
            // For a private key, search for one line of its body.
            let secret = secret
                .lines()
                .max_by_key(|line| line.len())
                .unwrap_or(secret);
            if !git.contains_text(parent, secret).await? {
                let line = added_text
                    .lines()
                    .find(|line| line.contains(secret))
                    .unwrap_or_default();
                let context = rowel_core::redact_secrets(
                    line.split(secret).next().unwrap_or_default().trim(),
                )
                .chars()
                .take(MAX_CONTEXT_LENGTH)
                .collect::<String>();
                return Ok(Some(format!(
                    "it adds a secret, in the line that starts with `{context}`; read the value from the environment, or use an obvious placeholder"
                )));
            }
        }
        Ok(None)
    }
}
