//! The cost of the agent runs on a set of tasks.

use std::collections::{BTreeMap, BTreeSet};

use rowel_history::{History, RunUsage, Usage};
use rowel_plan::TaskId;
use rowel_store::state::AgentRun;
use rowel_store::{Environment, RunId, StateDatabase};
use serde::Serialize;

use crate::Result;

/// The total usage and duration of a set of agent runs.
#[derive(Debug, Default, Serialize)]
pub struct TaskCost {
    /// Includes subagents and nested runs.
    #[serde(flatten)]
    pub usage: Usage,
    /// The sum of the durations of the finished runs.
    #[serde(rename = "durationMs")]
    pub duration_ms: i64,
    /// The ids of the runs.
    pub runs: Vec<RunId>,
    /// The executors of all attempts.
    pub executors: BTreeSet<String>,
    /// The models that the session logs name.
    pub models: BTreeSet<String>,
}

impl TaskCost {
    /// Lists this project's runs on `tasks`, without those that another of them started.
    pub fn list_runs(environment: &Environment, tasks: &[TaskId]) -> Result<Vec<AgentRun>> {
        Ok(select_runs(&load_project_runs(environment)?, |id| {
            is_task_in(id, tasks)
        }))
    }

    /// Sums the usage that `history` has for `runs`.
    pub fn from_runs(history: &History, runs: &[AgentRun]) -> Result<Self> {
        Ok(Self::from_usage(runs, &history.compute_run_usage(runs)?))
    }

    /// Sums the usage of `runs`. A run without an entry in `usage_by_run` has no usage.
    pub(crate) fn from_usage(runs: &[AgentRun], usage_by_run: &BTreeMap<RunId, RunUsage>) -> Self {
        let mut cost = Self::default();
        for run in runs {
            if let Some(usage) = usage_by_run.get(&run.id) {
                cost.usage += usage.total;
                cost.models.extend(usage.models.iter().cloned());
            }
            cost.executors
                .extend(run.attempts.iter().map(|attempt| attempt.executor.clone()));
            cost.duration_ms += run.ended.map_or(0, |ended| {
                ended.duration_since(run.started).as_millis() as i64
            });
            cost.runs.push(run.id.clone());
        }
        cost
    }
}

/// Loads this project's agent runs that are attributed to a task or a feature, and their ancestors.
pub(crate) fn load_project_runs(environment: &Environment) -> Result<Vec<AgentRun>> {
    Ok(StateDatabase::read_or_default(environment, |state| {
        state.list_task_runs(&environment.get_project_key())
    })?)
}

pub(crate) fn is_task_in(task_id: &str, tasks: &[TaskId]) -> bool {
    task_id
        .parse()
        .is_ok_and(|parsed_id| tasks.contains(&parsed_id))
}

/// Returns the runs whose task id satisfies `predicate`, without those that are nested in another of
/// them, at any depth: its cost includes theirs.
pub(crate) fn select_runs(runs: &[AgentRun], predicate: impl Fn(&str) -> bool) -> Vec<AgentRun> {
    let runs_by_id: BTreeMap<_, _> = runs.iter().map(|run| (&run.id, run)).collect();
    let get_parent = |run: &&AgentRun| runs_by_id.get(run.parent.as_ref()?).copied();
    let is_match = |run: &AgentRun| run.task.as_deref().is_some_and(&predicate);
    let is_nested_in_match = |run| {
        // A damaged database can make a run its own ancestor.
        let ancestors = std::iter::successors(get_parent(&run), get_parent);
        ancestors.take(runs.len()).any(is_match)
    };
    (runs.iter())
        .filter(|&run| is_match(run) && !is_nested_in_match(run))
        .cloned()
        .collect()
}
