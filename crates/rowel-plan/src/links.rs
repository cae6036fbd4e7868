//! Plan files that are symbolic links.
//!
//! An edit changes the link's target. A cloned repository can point a link anywhere, so the target
//! is restricted.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use rowel_store::file::resolve_links;

use crate::directory::list_entries_or_log;
use crate::document::read_text;
use crate::edit::GENERATED_START_MARKER;
use crate::scan::is_probable_plan_file;
use crate::{Error, PlanLayout, StateError};

impl PlanLayout {
    /// Returns the absolute path of the file that an edit of the plan file `path` writes.
    ///
    /// # Errors
    ///
    /// Fails if `path` is a link whose target is neither a plan file nor a file of the same type in
    /// the project. Only links in the user's checkout may leave the project; those in a
    /// workspace may not.
    pub fn resolve_write_target(&self, path: &Path) -> Result<PathBuf, Error> {
        let absolute_path = self.root.join(path);
        let target = resolve_links(&absolute_path).map_err(Error::map_io("resolve", path))?;
        if !absolute_path.is_symlink() {
            return Ok(target);
        }
        let is_plan_file = || {
            is_probable_plan_file(&target)
                || read_text(&target).is_ok_and(|text| text.contains(GENERATED_START_MARKER))
        };
        let is_allowed = match self.get_relative_path(&target) {
            Some(_) => target.extension() == path.extension() || is_plan_file(),
            None => self.root == self.environment.find_project_root() && is_plan_file(),
        };
        if is_allowed {
            return Ok(target);
        }
        Err(StateError::ForbiddenLinkTarget {
            path: path.into(),
            target,
        }
        .into())
    }

    /// Returns the path of the plan's link to `path`, or else `path`. Both are relative to the
    /// root.
    pub fn get_plan_path<'p>(&'p self, path: &'p Path) -> &'p Path {
        self.links_by_target
            .get_or_init(|| self.find_links())
            .get(path)
            .map_or(path, PathBuf::as_path)
    }

    fn find_links(&self) -> BTreeMap<PathBuf, PathBuf> {
        let mut links = BTreeMap::new();
        for directory in self.iter_directories() {
            let entries = list_entries_or_log(&self.root.join(directory)).into_iter();
            for entry in
                entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()))
            {
                let link = directory.join(entry.file_name());
                match self.resolve_write_target(&link) {
                    Ok(target) => {
                        if let Some(relative_target) = self.get_relative_path(&target) {
                            links.insert(relative_target, link);
                        }
                    }
                    Err(error) => {
                        tracing::debug!(?link, %error, "ignoring a symbolic link in the plan")
                    }
                }
            }
        }
        links
    }

    /// Returns `None` if the canonical path `target` is outside the project, or in a `.git`
    /// directory.
    fn get_relative_path(&self, target: &Path) -> Option<PathBuf> {
        let path = target.strip_prefix(self.root.canonicalize().ok()?).ok()?;
        (!path.iter().any(|name| name.eq_ignore_ascii_case(".git"))).then(|| path.to_owned())
    }
}
