//! Compares workspaces with plain git, and tests the limits on git commands.

use std::sync::Arc;
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rowel_git::{Error, GitContext, ObjectId, Repository, StagingRepository, Workspace};
use rowel_store::Environment;
use rowel_testkit::TempHome;

const INITIAL_FILES: &str = "mkdir -p a/b c; for path in f a/f a/b/f c/f; do echo old > $path; done; echo '*.log' > .gitignore";
const PATHS: [&str; 10] = [
    "f",
    "a",
    "a/f",
    "a/b",
    "a/b/f",
    "c",
    "new",
    "new/f",
    "a/x.log",
    "'c/\"é *\n'",
];
/// `@` stands for a path. Each write has the size of the old content, so that only its time can
/// reveal it.
const OPERATIONS: [&str; 7] = [
    "echo new > @",
    "rm -rf @",
    "rm -rf @; mkdir -p @; echo sub > @/f",
    "rm -rf @; ln -s f @",
    "chmod +x @",
    "mv @ moved",
    "echo old > @",
];

fn run_script(temp_home: &TempHome, directory: &std::path::Path, script: &str) -> String {
    let output = temp_home
        .create_command("/bin/sh")
        .current_dir(directory)
        .args(["-c", script])
        .output()
        .unwrap();
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

fn create_git_context(temp_home: &TempHome) -> GitContext {
    temp_home.add_tools(&["git", "sh", "mkdir", "rm", "ln", "chmod", "mv", "sleep"]);
    GitContext::new(
        &Environment::new(&temp_home.home, &temp_home.project)
            .with_variable("HOME", &temp_home.home)
            .with_variable("PATH", &temp_home.bin),
        &temp_home.project,
    )
}

async fn create_workspace(temp_home: &TempHome) -> (Arc<StagingRepository>, Workspace, ObjectId) {
    let git = create_git_context(temp_home);
    let commit = "git init -q; git add .; git -c user.name=Ada -c user.email=ada@example.com commit -qm Start";
    run_script(
        temp_home,
        &temp_home.project,
        &format!("{INITIAL_FILES}; {commit}"),
    );
    let base = git.resolve_revision("HEAD").await.unwrap().unwrap();
    let repository = Repository::discover(git).await.unwrap();
    let staging = Arc::new(
        StagingRepository::open(repository, temp_home.home.join("staging"))
            .await
            .unwrap(),
    );
    let workspace = Workspace::open(
        &staging,
        temp_home.home.join("workspace"),
        temp_home.home.join("metadata"),
    )
    .unwrap();
    workspace.check_out_commit(&base).await.unwrap();
    (staging, workspace, base)
}

async fn write_snapshot(workspace: &Workspace, base: &ObjectId) -> ObjectId {
    let status = workspace.get_status(base).await.unwrap();
    workspace
        .write_tree(base, &status.modified, &status.untracked)
        .await
        .unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(24) })]

    #[test]
    fn snapshot_matches_git_add_after_revert_reapply_clean_and_switch(
        edits in prop::collection::vec((prop::sample::select(&OPERATIONS[..]), prop::sample::select(&PATHS[..])), 1..8),
        restarts_watcher: bool,
    ) {
        let temp_home = TempHome::new();
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
            let (staging, workspace, base) = create_workspace(&temp_home).await;
            let get_expected_tree = || {
                let script = format!("export GIT_INDEX_FILE=~/index; rm -f ~/index; git read-tree {base}; git add --all; git write-tree");
                run_script(&temp_home, &workspace.root, &script)
            };
            for (index, (operation, path)) in edits.iter().enumerate() {
                run_script(&temp_home, &workspace.root, &operation.replace('@', path));
                if restarts_watcher && index == edits.len() / 2 {
                    workspace.set_base(&base).await.unwrap();
                }
                assert_eq!(write_snapshot(&workspace, &base).await.to_string(), get_expected_tree());
            }
            let tree = write_snapshot(&workspace, &base).await;
            let base_tree = staging.git.get_tree(&base).await.unwrap();
            for (old, new) in [(&tree, &base_tree), (&base_tree, &tree), (&base_tree, &tree)] {
                workspace.apply_changes(&staging.git.list_changes(old, new).await.unwrap()).await.unwrap();
                assert_eq!(get_expected_tree(), new.to_string());
            }
            workspace.restore_base(&base, &[]).await.unwrap();
            workspace.set_head("work", &base).unwrap();
            assert_eq!(run_script(&temp_home, &workspace.root, "git status --porcelain --ignored"), "");

            let commit = staging.git.create_commit(&tree, &[&base], "Edit").await.unwrap();
            workspace.switch_base(&base, &commit).await.unwrap();
            assert_eq!(get_expected_tree(), tree.to_string());
            run_script(&temp_home, &workspace.root, "mkdir -p new 2>/dev/null && echo later > new/later; true");
            assert_eq!(write_snapshot(&workspace, &commit).await.to_string(), get_expected_tree());
        });
    }
}

#[tokio::test]
async fn snapshot_is_complete_after_watcher_overflow() {
    let temp_home = TempHome::new();
    let (staging, workspace, base) = create_workspace(&temp_home).await;
    for number in 0..20_000 {
        std::fs::write(
            workspace.root.join(format!("c/{}.txt", number % 300)),
            "text",
        )
        .unwrap();
    }
    assert_eq!(
        staging
            .git
            .list_changes(&base, &write_snapshot(&workspace, &base).await)
            .await
            .unwrap()
            .len(),
        300
    );
}

#[tokio::test]
async fn hanging_command_times_out_without_blocking_runtime() {
    let temp_home = TempHome::new();
    let git = create_git_context(&temp_home).with_timeout(Duration::from_millis(200));
    let hang = git
        .command("-c")
        .args(["alias.hang=!sleep 1000", "hang"])
        .run();
    let mut hang = std::pin::pin!(hang);
    assert!(
        tokio::time::timeout(Duration::from_millis(1), &mut hang)
            .await
            .is_err()
    );
    assert!(matches!(hang.await, Err(Error::Timeout { .. })));
}
