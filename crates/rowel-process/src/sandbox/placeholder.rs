//! Temporary mount points for protected paths that do not exist.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

/// The created paths, each with its content, or `None` for a directory.
#[derive(Debug, Default)]
pub struct PlaceholderPaths(Mutex<Vec<(PathBuf, Option<&'static str>)>>);

impl PlaceholderPaths {
    pub fn create_placeholder(&self, path: &Path, content: Option<&'static str>) {
        let result = match content {
            Some(content) => {
                File::create_new(path).and_then(|mut file| file.write_all(content.as_bytes()))
            }
            None => fs::create_dir(path),
        };
        match result {
            Ok(()) => self.0.lock().push((path.to_owned(), content)),
            Err(error) => tracing::debug!(?path, %error, "cannot create a placeholder"),
        }
    }
}

impl Drop for PlaceholderPaths {
    /// Keeps a placeholder that was modified from outside the sandbox.
    fn drop(&mut self) {
        for (path, content) in self.0.get_mut().drain(..) {
            let result = match content {
                Some(content) if fs::read_to_string(&path).is_ok_and(|text| text == content) => {
                    fs::remove_file(&path)
                }
                Some(_) => continue,
                None => fs::remove_dir(&path),
            };
            if let Err(error) = result {
                tracing::debug!(?path, %error, "keeping a placeholder");
            }
        }
    }
}
