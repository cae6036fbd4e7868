//! A feature's tasks as its branch has them, and the commits that they made.

use std::cmp::Reverse;
use std::path::Path;

use rowel_git::{ObjectId, Repository};
use rowel_plan::verdict::Verdict;
use rowel_plan::{FeatureId, PlanDocument, Task, TaskId};

use crate::Result;
use crate::decision::TaskCommits;
use crate::project_paths::ProjectPaths;

pub struct BranchTask {
    /// Its path starts at the repository's root.
    pub task: Task,
    pub document: PlanDocument,
    pub verdict: Option<Verdict>,
}

/// A commit with one task's work.
#[derive(Debug)]
pub struct TaskCommit {
    pub id: String,
    pub task: TaskId,
    /// From the repository's root.
    pub paths: Vec<String>,
}

fn to_literal_pathspec(path: &Path) -> String {
    format!(":(literal){}", path.display())
}

/// Returns the tasks of `feature` in `commit`, in order of id.
pub async fn read_tasks(
    repository: &Repository,
    paths: &ProjectPaths,
    commit: &ObjectId,
    feature: &FeatureId,
) -> Result<Vec<BranchTask>> {
    let git = &repository.git;
    let directories = paths.layout.task_directories.iter();
    let output = git
        .command("grep --files-with-matches -z --no-color --ignore-case --extended-regexp -e")
        .arg(format!("^feature.?id:.*{feature}"))
        .arg(commit)
        .arg("--")
        .args(directories.map(|directory| to_literal_pathspec(&paths.prefix.join(directory))))
        .run_predicate()
        .await?
        .to_text();
    let mut tasks = Vec::new();
    for (_, path) in output.split('\0').filter_map(|name| name.split_once(':')) {
        let text = git.read_file(commit, Path::new(path)).await?;
        let Some((task, document)) = Task::from_text(Path::new(path), text.unwrap_or_default())
            .filter(|(task, _)| task.feature.as_ref() == Some(feature))
        else {
            continue;
        };
        let verdict_path = paths
            .prefix
            .join(Verdict::get_path(&paths.layout, task.wbs));
        let verdict = git.read_file(commit, &verdict_path).await?.and_then(|json| {
            serde_json::from_str(&json)
                .inspect_err(|error| tracing::debug!(task = %task.wbs, line = error.line(), "ignoring an invalid verdict"))
                .ok()
        });
        tasks.push(BranchTask {
            task,
            document,
            verdict,
        });
    }
    tasks.sort_by_key(|entry| entry.task.wbs);
    Ok(tasks)
}

/// Lists the commits with which `tasks` were merged into `tip`, newest first.
pub async fn list_task_commits(
    repository: &Repository,
    paths: &ProjectPaths,
    tip: &ObjectId,
    tasks: &[&Task],
) -> Result<Vec<TaskCommit>> {
    let git = &repository.git;
    let mut commits = Vec::new();
    for task in tasks {
        let history = TaskCommits::load(git, paths, tip, task.wbs, None).await?;
        for merge in history.get_effective_merges() {
            let ancestor_count = git
                .command("rev-list --count")
                .arg(&merge.commit)
                .run()
                .await?;
            let commit = TaskCommit {
                id: merge.commit.to_string(),
                task: task.wbs,
                paths: merge
                    .changes
                    .iter()
                    .map(|change| change.path.display().to_string())
                    .collect(),
            };
            commits.push((
                ancestor_count.to_text().parse::<usize>().unwrap_or(0),
                commit,
            ));
        }
    }
    commits.sort_by_key(|(ancestor_count, _)| Reverse(*ancestor_count));
    Ok(commits.into_iter().map(|(_, commit)| commit).collect())
}
