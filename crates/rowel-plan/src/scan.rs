//! Lists the plan's files, and detects task or feature files whose name or directory would exclude
//! them.

use std::fs::DirEntry;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use rowel_store::file::read_bytes;

use crate::document::{MAX_FILE_BYTES, TASK_OUTLINE, read_text};
use crate::id::get_file_stem;
use crate::{Error, FeatureId, FeatureStatus, PlanDocument, PlanLayout, Status, TaskId, text};

/// The path of a skipped file, and the reason.
pub type UnreadableFile = (PathBuf, String);

#[derive(Default)]
pub struct DirectoryScan {
    pub tasks: Vec<(TaskId, PathBuf)>,
    pub features: Vec<(FeatureId, PathBuf)>,
    pub misplaced_files: Vec<UnreadableFile>,
}

impl DirectoryScan {
    pub fn from_layout(layout: &PlanLayout) -> Result<Self, Error> {
        let mut scan = Self::default();
        let features = Some(&layout.feature_directory)
            .filter(|directory| !layout.task_directories.contains(directory));
        for directory in layout.task_directories.iter().chain(features) {
            scan.scan_directory(layout, directory)?;
        }
        scan.tasks.sort();
        scan.features.sort();
        scan.misplaced_files.sort();
        Ok(scan)
    }

    fn scan_directory(&mut self, layout: &PlanLayout, directory: &Path) -> Result<(), Error> {
        let has_tasks = layout
            .task_directories
            .iter()
            .any(|known| known == directory);
        let has_features = layout.feature_directory == directory;
        let is_misplaced = |path: &PathBuf| is_probable_plan_file(&layout.root.join(path));
        for path in list_visible_entries(&layout.root, directory)? {
            let name = if has_extension(&path, &["md"]) {
                get_file_stem(&path)
            } else {
                "".into()
            };
            if let Some(task_id) = TaskId::from_file_stem(&name).filter(|_| has_tasks) {
                self.tasks.push((task_id, path));
            } else if let Some(id) = FeatureId::from_file_stem(&name).filter(|_| has_features) {
                self.features.push((id, path));
            } else if is_misplaced(&path) {
                let example = if has_tasks {
                    "0101_cart.md"
                } else {
                    "B2_cart.md"
                };
                self.misplaced_files
                    .push((path, format!("expected a file name such as {example}")));
            } else if layout.root.join(&path).is_dir()
                && !layout.iter_directories().any(|known| known == path)
            {
                let reason = if has_tasks {
                    "the file's directory is not in plan.tasks"
                } else {
                    "the file is in a subdirectory"
                };
                let nested_files = list_visible_entries(&layout.root, &path)?
                    .into_iter()
                    .filter(is_misplaced);
                self.misplaced_files
                    .extend(nested_files.map(|path| (path, reason.into())));
            }
        }
        Ok(())
    }
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|extension| {
        extensions
            .iter()
            .any(|known| extension.eq_ignore_ascii_case(known))
    })
}

/// Lists `directory` without hidden files, which belong to editors and file systems.
fn list_visible_entries(root: &Path, directory: &Path) -> Result<Vec<PathBuf>, Error> {
    let entries = match root
        .join(directory)
        .read_dir()
        .and_then(Iterator::collect::<Result<Vec<_>, _>>)
    {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        entries => entries.map_err(Error::map_io("list", directory))?,
    };
    let names = entries.iter().map(DirEntry::file_name);
    Ok(names
        .filter(|name| !name.as_encoded_bytes().starts_with(b"."))
        .map(|name| directory.join(name))
        .collect())
}

/// Returns the value of the first `key: value` line, in lower case, from a file that may not parse.
fn find_raw_field(file: &Path, key: &str) -> Option<String> {
    let text = String::from_utf8_lossy(&read_bytes(file, MAX_FILE_BYTES).ok()?)
        .replace('\0', "")
        .to_lowercase();
    let mut entries = text
        .split(['\r', '\n'])
        .filter_map(|line| line.split_once(':'));
    let (_, value) =
        entries.find(|(known, _)| text::split_words(known).eq(text::split_words(key)))?;
    Some(
        value
            .split('#')
            .next()?
            .trim_matches([' ', '\t', '"', '\''])
            .into(),
    )
}

pub fn is_probable_plan_file(file: &Path) -> bool {
    let has_front_matter = || {
        read_text(file).map_or(true, |text| {
            PlanDocument::new(text, &TASK_OUTLINE).has_front_matter()
        })
    };
    let is_status = |value_text: String| {
        value_text.parse::<Status>().is_ok() || value_text.parse::<FeatureStatus>().is_ok()
    };
    (file.extension().is_none() || has_extension(file, &["md", "markdown", "mdx", "txt"]))
        && find_raw_field(file, "status").is_some_and(is_status)
        && has_front_matter()
}

/// Returns the `feature_id` of an unreadable task file, if a line contains one.
pub fn infer_feature_id(file: &Path) -> Option<FeatureId> {
    find_raw_field(file, "feature_id")?.parse().ok()
}

pub fn parse_files<Id: Sync, T: Send>(
    root: &Path,
    files: &[(Id, PathBuf)],
    unreadable: &mut Vec<UnreadableFile>,
    read: fn(&Path) -> Result<String, Error>,
    parse: impl Fn(&Id, &Path, String) -> Result<T, String> + Sync,
) -> Vec<T> {
    let read = |(id, path): &(Id, PathBuf)| {
        let parsed = match read(&root.join(path)) {
            Ok(text) => parse(id, path, text),
            Err(Error::Unreadable { reason, .. }) => Err(reason),
            Err(error) => Err(error.to_string()),
        };
        parsed.map_err(|reason| (path.clone(), reason))
    };
    let parsed: Vec<_> = files.par_iter().with_min_len(16).map(read).collect();
    let mut items = Vec::with_capacity(parsed.len());
    for result in parsed {
        match result {
            Ok(item) => items.push(item),
            Err((path, reason)) => {
                tracing::debug!(?path, "skipping a plan file that cannot be read or parsed");
                unreadable.push((path, reason));
            }
        }
    }
    items
}
