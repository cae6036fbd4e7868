//! Sandbox rules as the arguments of `bwrap`.

use std::ffi::OsString;
use std::path::Path;

use super::{PathAccess, PathAccessRules};

/// The PID namespace hides the environment of other processes, and ends daemons with the command.
const BASE_ARGUMENTS: [&str; 8] = [
    "--unshare-pid",
    "--ro-bind",
    "/",
    "/",
    "--dev",
    "/dev",
    "--proc",
    "/proc",
];

pub fn build_arguments(rules: &PathAccessRules, cwd: &Path) -> Vec<OsString> {
    let mut arguments = Vec::from(BASE_ARGUMENTS.map(OsString::from));
    let mut denied_directories = Vec::new();
    for (path, access) in rules {
        let option = match access {
            PathAccess::Denied if path.is_dir() => {
                arguments.extend(["--tmpfs".into(), path.into()]);
                denied_directories.push(path);
                continue;
            }
            PathAccess::Denied => {
                // A denied file reads as empty, which tools tolerate better than an error.
                if path.exists() {
                    arguments.extend(["--dev-bind".into(), "/dev/null".into(), path.into()]);
                }
                continue;
            }
            PathAccess::ReadOnly => "--ro-bind-try",
            PathAccess::ReadWrite if path.starts_with("/dev") => "--dev-bind-try",
            PathAccess::ReadWrite => "--bind-try",
        };
        arguments.extend([option.into(), path.into(), path.into()]);
    }
    // Last, because the mount points of rules below a denied directory are created in its tmpfs.
    for path in denied_directories {
        arguments.extend(["--remount-ro".into(), path.into()]);
    }
    arguments.extend(["--chdir".into(), cwd.into()]);
    arguments
}
