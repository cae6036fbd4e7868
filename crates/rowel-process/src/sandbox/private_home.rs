//! A writable substitute for the home directory.
//!
//! Tools such as nyc create files directly in `HOME`, and fail if they cannot. The private home has
//! a symbolic link to each entry of the real one, so existing paths keep their access, and new
//! files stay in the private home.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::{fs, io};

use rowel_store::Environment;

/// The variables that keep tools from recording the private home's path in caches that outlive it.
const PINNED_DIRECTORIES: [(&str, &str); 3] = [
    ("CARGO_HOME", ".cargo"),
    ("RUSTUP_HOME", ".rustup"),
    ("GOPATH", "go"),
];
const XDG_DIRECTORIES: [(&str, &str); 4] = [
    ("XDG_CACHE_HOME", ".cache"),
    ("XDG_CONFIG_HOME", ".config"),
    ("XDG_DATA_HOME", ".local/share"),
    ("XDG_STATE_HOME", ".local/state"),
];

/// Links the entries of the real home that `directory` lacks, and returns `environment` with `HOME`
/// set to it.
///
/// An entry for which `is_hidden` is true gets no link, since tools tolerate a missing file better
/// than a denied one.
pub fn link_home(
    directory: &Path,
    environment: &Environment,
    is_hidden: impl Fn(&Path) -> bool,
) -> io::Result<Environment> {
    for entry in fs::read_dir(&environment.home)
        .into_iter()
        .flatten()
        .flatten()
    {
        let link = directory.join(entry.file_name());
        match (is_hidden(&entry.path()), link.symlink_metadata()) {
            (false, Err(_)) => symlink(entry.path(), link)?,
            (true, Ok(metadata)) if metadata.is_symlink() => fs::remove_file(link)?,
            _ => {}
        }
    }
    // On macOS, setting an XDG variable would move the files of the tools that honour it.
    let pinned = PINNED_DIRECTORIES
        .iter()
        .chain(XDG_DIRECTORIES.iter().filter(|_| cfg!(target_os = "linux")));
    let mut result = environment.clone().with_variable("HOME", directory);
    for (name, path) in pinned.map(|(name, path)| (name, environment.home.join(path))) {
        if environment.get_variable(name).is_none() && path.is_dir() {
            result = result.with_variable(name, path);
        }
    }
    Ok(result)
}
