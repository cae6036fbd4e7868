//! Installs the skills that describe rowel's commands to agents.
//!
//! An installed skill ends with a checksum of its text. It distinguishes a file from an older
//! rowel, which may be replaced, from one that the user has edited.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use rowel_store::file::{replace_atomically, resolve_links};
use serde::Serialize;
use xxhash_rust::xxh3::xxh3_64;

use crate::{Error, FileWriteMode};

const SKILLS: [(&str, &str); 3] = [
    ("rowel-delegate", include_str!("delegate.md")),
    ("rowel-history", include_str!("history.md")),
    ("rowel-plan", include_str!("plan.md")),
];
const CHECKSUM_PREFIX: &str =
    "\n<!-- Installed by rowel, which keeps this file once it is edited. Checksum ";

/// The result of installing one skill in one directory.
#[derive(Debug, Serialize)]
pub struct SkillInstallResult {
    /// The path of `SKILL.md`.
    pub path: PathBuf,
    /// The state of the file before the installation.
    pub status: SkillStatus,
}

/// The state of a skill file relative to the bundled skill.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum SkillStatus {
    /// The file did not exist.
    New,
    /// The file was an unedited older version.
    Updated,
    /// The file already had the bundled text.
    Current,
    /// The user wrote or edited the file, so it is not modified.
    Kept,
}

/// Writes each bundled skill to each of `directories`.
pub fn install_skills(
    directories: &[PathBuf],
    mode: FileWriteMode,
) -> Result<Vec<SkillInstallResult>, Error> {
    let mut skill_files = Vec::new();
    for directory in directories {
        for (name, text) in SKILLS {
            let path = directory.join(name).join("SKILL.md");
            let text = append_checksum(text);
            let status = get_skill_status(&path, &text).map_err(|source| Error::Read {
                path: path.clone(),
                source,
            })?;
            if matches!(status, SkillStatus::New | SkillStatus::Updated)
                && mode == FileWriteMode::Write
            {
                resolve_links(&path)
                    .and_then(|target| replace_atomically(&target, text.as_bytes()))
                    .map_err(|source| Error::Write {
                        path: path.clone(),
                        source,
                    })?;
            }
            tracing::debug!(?path, ?status, ?mode, "checked a skill file");
            skill_files.push(SkillInstallResult { path, status });
        }
    }
    Ok(skill_files)
}

fn append_checksum(text: &str) -> String {
    format!(
        "{text}{CHECKSUM_PREFIX}{:016x} -->\n",
        xxh3_64(text.as_bytes())
    )
}

fn get_skill_status(path: &Path, expected: &str) -> io::Result<SkillStatus> {
    match path.metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            // A dangling link in a cloned repository must not create a file such as `~/.profile`.
            let is_markdown = resolve_links(path)?
                .extension()
                .is_some_and(|extension| extension == "md");
            return Ok(if is_markdown {
                SkillStatus::New
            } else {
                SkillStatus::Kept
            });
        }
        Ok(file) if !file.is_file() => return Ok(SkillStatus::Kept),
        _ => {}
    }
    let actual = String::from_utf8_lossy(&fs::read(path)?).replace("\r\n", "\n");
    Ok(match actual.rsplit_once(CHECKSUM_PREFIX) {
        _ if actual == expected => SkillStatus::Current,
        Some((text, _)) if append_checksum(text) == actual => SkillStatus::Updated,
        _ => SkillStatus::Kept,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn updates_outdated_skill_unless_edited() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("rowel-delegate/SKILL.md");
        let older = append_checksum("Older.\n");
        for (before, status) in [
            (older.clone(), SkillStatus::Updated),
            (older.replace('\n', "\r\n"), SkillStatus::Updated),
            (older.replace("Older", "Mine"), SkillStatus::Kept),
            (format!("{older}And mine.\n"), SkillStatus::Kept),
            (String::new(), SkillStatus::Kept),
        ] {
            replace_atomically(&path, before.as_bytes()).unwrap();
            assert_eq!(
                install_skills(&[directory.path().into()], FileWriteMode::Write).unwrap()[0].status,
                status,
                "{before}"
            );
            let after = if status == SkillStatus::Kept {
                before
            } else {
                append_checksum(SKILLS[0].1)
            };
            assert_eq!(fs::read_to_string(&path).unwrap(), after);
        }
    }
}
