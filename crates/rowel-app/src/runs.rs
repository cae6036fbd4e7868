//! Lists of recorded agent runs.

use std::ops::Range;

use rowel_history::{RunUsage, Usage};
use rowel_plan::TaskId;
use rowel_store::state::AgentRun;
use serde::Serialize;

use crate::app::{App, ImportPolicy};
use crate::response::{UseCaseResponse, Warning};

/// An agent run with its usage.
#[derive(Serialize)]
pub struct RunWithUsage {
    /// The run and its attempts.
    #[serde(flatten)]
    pub run: AgentRun,
    /// Includes subagents, and nested runs only if the list omits them. `None` if no log records
    /// any usage.
    pub usage: Option<Usage>,
}

/// One page of agent runs.
pub struct RunList {
    /// The runs of the page, newest first.
    pub runs: Vec<RunWithUsage>,
    /// The number of runs on all pages.
    pub total_count: usize,
}

impl App {
    /// Lists one page of all agent runs. `select_page` maps their total count to the page's range.
    pub fn list_agent_runs(
        &self,
        select_page: impl FnOnce(usize) -> Range<usize>,
    ) -> UseCaseResponse<RunList> {
        UseCaseResponse::collect_warnings(|warnings| {
            let state = self.open_state()?;
            let total_count = state.count_runs()?;
            let runs = state.list_runs_in_range(select_page(total_count))?;
            Ok(RunList {
                runs: self.add_usage(runs, |usage| usage.own, warnings),
                total_count,
            })
        })
    }

    /// Like [`App::list_agent_runs`], for the runs that worked on `tasks`. The list is empty, with
    /// a warning, if `state.db` is unusable.
    pub fn list_task_runs(
        &self,
        tasks: &[TaskId],
        select_page: impl FnOnce(usize) -> Range<usize>,
    ) -> UseCaseResponse<RunList> {
        UseCaseResponse::collect_warnings(|warnings| {
            let runs = self.find_task_runs(tasks, warnings);
            let total_count = runs.len();
            let page = select_page(total_count);
            if runs.is_empty() {
                // Tasks without runs need no import.
                return Ok(RunList {
                    runs: Vec::new(),
                    total_count,
                });
            }
            let runs = runs.into_iter().skip(page.start).take(page.len()).collect();
            let select_total =
                |usage: &RunUsage| (usage.total != Usage::default()).then_some(usage.total);
            Ok(RunList {
                runs: self.add_usage(runs, select_total, warnings),
                total_count,
            })
        })
    }

    fn add_usage(
        &self,
        runs: Vec<AgentRun>,
        select_usage: fn(&RunUsage) -> Option<Usage>,
        warnings: &mut Vec<Warning>,
    ) -> Vec<RunWithUsage> {
        // Other policies import even for an empty list, since the import preserves the logs' text.
        if runs.is_empty() && matches!(self.import_policy, ImportPolicy::Background(_)) {
            return Vec::new();
        }
        let usage_by_run = self
            .query_costs(warnings, |history| Ok(history.compute_run_usage(&runs)?))
            .unwrap_or_default();
        let add_usage = |run: AgentRun| RunWithUsage {
            usage: usage_by_run.get(&run.id).and_then(select_usage),
            run,
        };
        runs.into_iter().map(add_usage).collect()
    }
}
