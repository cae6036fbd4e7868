use std::fs;
use std::os::unix::fs::symlink;

use super::*;
use crate::ProcessGroup;

/// Returns every backend that works on this machine, and at least one.
async fn list_backends() -> Vec<SandboxBackend> {
    let mut backends = Vec::new();
    for path in ["/usr/bin:/bin", ""] {
        backends.extend(
            SandboxBackend::detect_backend(&Environment::new("/", "/").with_variable("PATH", path))
                .await
                .backend,
        );
    }
    backends.dedup();
    assert!(!backends.is_empty(), "no sandbox works; install bubblewrap");
    backends
}

async fn run_script(sandbox: &Sandbox, directory: &Path, script: &str) -> bool {
    let environment = Environment::new(directory, directory).with_variable("PATH", "/usr/bin:/bin");
    let shell = sandbox.create_command(SHELL, &environment).unwrap();
    let token = CancellationToken::new();
    let lock = InheritedLock::default();
    run_shell(shell, script, PROBE_TIMEOUT, &token, &lock)
        .await
        .unwrap()
        .is_success()
}

#[tokio::test]
async fn longest_matching_rule_decides_access_in_every_backend() {
    for backend in list_backends().await {
        let root = tempfile::tempdir().unwrap();
        let root = root.path();
        for path in [
            "home/file",
            "home/key",
            "checkout/file",
            "checkout/objects/file",
            "state/logs/file",
            "state/settings",
        ] {
            fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
            fs::write(root.join(path), "text").unwrap();
        }
        symlink("checkout", root.join("link")).unwrap();
        let mut sandbox = Sandbox::new(backend.clone());
        sandbox.set_access(root.join("checkout"), PathAccess::Denied);
        sandbox.set_access(root.join("home/key"), PathAccess::Denied);
        sandbox.set_access(root.join("checkout/objects"), PathAccess::ReadOnly);
        sandbox.set_access(root.join("state"), PathAccess::ReadWrite);
        sandbox.protect_path(&root.join("state/settings"), Some("{}"));
        sandbox.protect_path(&root.join("state/missing"), Some("{}"));
        sandbox.protect_path(&root.join("state/hooks"), None);
        for (script, expected) in [
            (
                "cat home/file checkout/objects/file state/settings >/dev/null",
                true,
            ),
            (
                "mkdir state/logs/new && mv state/logs/file state/logs/new",
                true,
            ),
            ("mkdir state/lock && rmdir state/lock", true),
            ("cat checkout/file", false),
            ("cat link/file", false),
            ("grep -q text home/key", false),
            ("touch checkout/new", false),
            ("echo >>checkout/objects/file", false),
            ("echo >>home/file", false),
            ("rm home/file", false),
            ("echo >>state/settings", false),
            ("rm state/settings", false),
            ("echo >state/missing", false),
            ("mkdir -p state/hooks && echo >state/hooks/start", false),
        ] {
            assert_eq!(
                run_script(&sandbox, root, script).await,
                expected,
                "{backend}: {script}"
            );
        }
        drop(sandbox);
        assert!(!root.join("state/missing").exists(), "{backend}");
    }
}

#[tokio::test]
async fn sandboxed_program_handles_sigterm_before_sigkill() {
    for backend in list_backends().await {
        let root = tempfile::tempdir().unwrap();
        let mut sandbox = Sandbox::new(backend.clone());
        sandbox.set_access(root.path(), PathAccess::ReadWrite);
        let script = "trap '/bin/sleep 0.1; : >flushed; exit' TERM; : >started; while :; do /bin/sleep 0.01; done";
        let mut shell = sandbox
            .create_command(SHELL, &Environment::new("/", root.path()))
            .unwrap();
        let mut group =
            ProcessGroup::spawn(shell.args(["-c", script]), &InheritedLock::default()).unwrap();
        while !root.path().join("started").exists() {
            assert_eq!(group.child.try_wait().unwrap(), None, "{backend}");
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        group.terminate_processes().await.unwrap();
        assert!(root.path().join("flushed").exists(), "{backend}");
    }
}

#[test]
fn seatbelt_profile_lists_inner_paths_last_and_takes_paths_as_parameters() {
    let rules = PathAccessRules::from([
        ("/a\"b/c".into(), PathAccess::ReadOnly),
        ("/a\"b".into(), PathAccess::Denied),
    ]);
    let arguments = seatbelt::build_arguments(&rules);
    assert_eq!(
        arguments[..5],
        ["-D", "PATH_0=/a\"b", "-D", "PATH_1=/a\"b/c", "-p"]
    );
    assert_eq!(
        arguments[5]
            .to_str()
            .unwrap()
            .lines()
            .skip(4)
            .collect::<Vec<_>>(),
        [
            "(deny file-read-data (subpath (param \"PATH_0\")))",
            "(deny file-write* (subpath (param \"PATH_0\")))",
            "(allow file-read-data (subpath (param \"PATH_1\")))",
            "(deny file-write* (subpath (param \"PATH_1\")))",
        ]
    );
}
