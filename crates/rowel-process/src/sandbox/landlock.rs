//! Sandbox rules as a Landlock ruleset.
//!
//! Landlock only grants, and a grant covers a whole subtree. So a directory that contains a more
//! restricted path gets no grant of its own; each of its other entries gets one instead.

use std::io;
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access as _, AccessFs, BitFlags, CompatLevel, Compatible, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, RulesetError, Scope, path_beneath_rules,
};
use tokio::process::Command;

use super::{PathAccess, PathAccessRules};

/// Before ABI 2 (Linux 5.19), Landlock refuses every rename between directories.
const MIN_ABI: ABI = ABI::V2;
/// The newest ABI whose rights concern only files. Later ones also restrict connections to sockets.
const FILE_ABI: ABI = ABI::V5;

const WRITABLE_DEVICES: [&str; 8] = [
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/random",
    "/dev/urandom",
    "/dev/ptmx",
    "/dev/pts",
    "/dev/shm",
];

type PathGrants = Vec<(PathBuf, BitFlags<AccessFs>)>;

/// Makes the child of `command` restrict itself before it executes its program.
#[allow(unsafe_code)]
pub fn restrict_command(command: &mut Command, rules: &PathAccessRules) -> io::Result<()> {
    // Tools such as Node.js bundlers list every ancestor of their working directory.
    let mut grants = vec![("/".into(), AccessFs::ReadDir.into())];
    grants.extend(WRITABLE_DEVICES.map(|path| (path.into(), AccessFs::from_all(FILE_ABI))));
    collect_grants(Path::new("/"), PathAccess::ReadOnly, rules, &mut grants);
    let mut ruleset = Some(create_ruleset(&grants).map_err(io::Error::other)?);
    let restrict_self = move || match ruleset.take().map(RulesetCreated::restrict_self) {
        Some(Ok(_)) => Ok(()),
        _ => Err(io::Error::from(io::ErrorKind::PermissionDenied)),
    };
    // SAFETY: between `fork` and `exec`, the closure only makes system calls. It neither allocates
    // nor locks.
    unsafe { command.pre_exec(restrict_self) };
    Ok(())
}

fn create_ruleset(grants: &PathGrants) -> Result<RulesetCreated, RulesetError> {
    Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(MIN_ABI))?
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(AccessFs::from_all(FILE_ABI))?
        .scope(Scope::Signal)?
        .create()?
        .add_rules(
            grants
                .iter()
                .flat_map(|(path, rights)| path_beneath_rules([path], *rights)),
        )
}

/// Adds the grants for `path`, whose access is `inherited` unless `rules` has an entry for it.
fn collect_grants(
    path: &Path,
    inherited: PathAccess,
    rules: &PathAccessRules,
    grants: &mut PathGrants,
) {
    let access = rules.get(path).copied().unwrap_or(inherited);
    let inner_rules = rules
        .range(path.to_owned()..)
        .take_while(|(inner, _)| inner.starts_with(path));
    let minimum = inner_rules
        .clone()
        .map(|(_, access)| *access)
        .fold(access, PathAccess::min);
    match minimum {
        PathAccess::Denied => {}
        PathAccess::ReadOnly => grants.push((path.into(), AccessFs::from_read(FILE_ABI))),
        PathAccess::ReadWrite => grants.push((path.into(), AccessFs::from_all(FILE_ABI))),
    }
    if inner_rules.clone().all(|(inner, _)| inner == path) {
        return;
    }
    let is_flat = inner_rules
        .clone()
        .all(|(inner, _)| inner == path || inner.parent() == Some(path));
    if is_flat && access == PathAccess::ReadWrite && minimum < access {
        // Agents lock their state by creating an empty directory in it.
        grants.push((path.into(), AccessFs::MakeDir | AccessFs::RemoveDir));
    }
    let mut children: Vec<_> = inner_rules
        .filter_map(|(inner, _)| {
            Some(path.join(inner.strip_prefix(path).ok()?.components().next()?))
        })
        .collect();
    if minimum < access {
        children.extend(
            path.read_dir()
                .into_iter()
                .flatten()
                .flatten()
                .map(|entry| entry.path()),
        );
    }
    children.sort();
    children.dedup();
    // A grant on a symbolic link would apply to its target.
    for child in children.iter().filter(|child| !child.is_symlink()) {
        collect_grants(child, access, rules, grants);
    }
}
