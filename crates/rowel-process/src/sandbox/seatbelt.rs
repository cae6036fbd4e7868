//! Sandbox rules as the arguments of macOS's `sandbox-exec`.

use std::ffi::OsString;

use super::{PathAccess, PathAccessRules};

pub const PROGRAM: &str = "/usr/bin/sandbox-exec";

const BASE_PROFILE: &str = "(version 1)\n(allow default)\n(deny file-write*)\n\
    (allow file-write* (regex #\"^/dev/(null|zero|ptmx|tty.*|fd/.*|std(out|err)|dtracehelper)$\"))\n";

/// The last matching rule of a profile wins. Paths are passed as parameters, so they need no
/// escaping.
pub fn build_arguments(rules: &PathAccessRules) -> Vec<OsString> {
    let mut arguments = Vec::new();
    let mut profile = BASE_PROFILE.to_owned();
    for (index, (path, access)) in rules.iter().enumerate() {
        let mut parameter = OsString::from(format!("PATH_{index}="));
        parameter.push(path);
        arguments.extend(["-D".into(), parameter]);
        for (operation, minimum) in [
            ("file-read-data", PathAccess::ReadOnly),
            ("file-write*", PathAccess::ReadWrite),
        ] {
            let action = if *access >= minimum { "allow" } else { "deny" };
            profile += &format!("({action} {operation} (subpath (param \"PATH_{index}\")))\n");
        }
    }
    arguments.extend(["-p".into(), profile.into()]);
    arguments
}
