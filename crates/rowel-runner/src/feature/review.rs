//! `rowel feature review`: the results of all runs of a feature, by task.

use std::ops::Add;

use itertools::Itertools;
use rowel_history::History;
use rowel_history::report::Waste;
use rowel_plan::check::ReviewFinding;
use rowel_plan::verdict::ReviewGrade;
use rowel_plan::{FeatureId, TaskId};
use rowel_store::state::{AgentRun, JournalKind};
use rowel_store::{Environment, Journal};
use serde::Serialize;

use super::outcome_history::load_outcomes;
use super::{FeatureRunFiles, TaskOutcome, TaskState};
use crate::branch::get_branch_name;
use crate::{CheckResult, Error, Result, TaskCost, cost};

/// The results of all runs of a feature.
#[derive(Debug, Serialize)]
pub struct FeatureReview {
    /// The name of the feature's branch.
    pub branch: String,
    /// Includes the merges of the base branch.
    #[serde(rename = "spending")]
    pub cost: TaskCost,
    /// The tasks, in order of id.
    pub tasks: Vec<ReviewedTask>,
    /// The agent runs that `cost` sums.
    #[serde(skip)]
    agent_runs: Vec<AgentRun>,
}

/// The results of all runs of one task.
#[derive(Debug, Serialize)]
pub struct ReviewedTask {
    /// The latest outcome, with the steps of all runs.
    #[serde(flatten)]
    pub outcome: TaskOutcome,
    /// The latest results.
    pub checks: Vec<CheckResult>,
    /// The latest verdict.
    pub verdict: Option<ReviewGrade>,
    /// The findings of all reviews, oldest first.
    pub findings: Vec<ReviewedFinding>,
    /// The usage of the task's agent runs.
    #[serde(rename = "spending")]
    pub cost: TaskCost,
    /// The avoidable part of that usage. `None` if none was found.
    pub waste: Option<Waste>,
    /// The agent runs that `cost` sums.
    #[serde(skip)]
    agent_runs: Vec<AgentRun>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ReviewedFinding {
    #[serde(flatten)]
    pub finding: ReviewFinding,
    /// False if a later review did not repeat it.
    pub is_latest: bool,
}

impl ReviewedFinding {
    /// Returns the text and the details on one line.
    pub fn format_line(&self) -> String {
        let details = self
            .finding
            .details
            .iter()
            .map(String::as_str)
            .filter(|detail| !detail.is_empty());
        let details = details
            .chain((!self.is_latest).then_some("earlier review"))
            .collect::<Vec<_>>();
        if details.is_empty() {
            self.finding.text.clone()
        } else {
            format!("{} ({})", self.finding.text, details.join("; "))
        }
    }
}

impl FeatureReview {
    /// Loads the review of `feature` from its journals, without usage or waste.
    pub fn load(environment: &Environment, feature: &FeatureId) -> Result<Self> {
        if Journal::list_runs(environment, JournalKind::Feature, Some(feature.as_str()))?.is_empty()
        {
            return Err(Error::NoRecordedRuns {
                feature: feature.clone(),
            });
        }
        let mut outcomes = load_outcomes(environment, feature)?;
        if let (Some(record), Some(_)) =
            FeatureRunFiles::new(environment, feature).load_record_and_pid()?
        {
            for outcome in outcomes.values_mut() {
                if record
                    .tasks
                    .get(&outcome.wbs)
                    .is_some_and(|task| task.state == TaskState::Running)
                {
                    outcome.state = TaskState::Running;
                    outcome.reason = None;
                    outcome.options.clear();
                }
            }
        }
        let project_runs = cost::load_project_runs(environment)?;
        let task_ids: Vec<TaskId> = outcomes.keys().copied().collect();
        let agent_runs = cost::select_runs(&project_runs, |id| {
            id == feature.as_str() || cost::is_task_in(id, &task_ids)
        });
        let tasks = outcomes
            .into_values()
            .map(|outcome| ReviewedTask::new(outcome, &project_runs))
            .collect();
        Ok(Self {
            branch: get_branch_name(feature.as_str()),
            cost: TaskCost::from_usage(&agent_runs, &Default::default()),
            tasks,
            agent_runs,
        })
    }

    /// Adds the usage and the waste that `history` has for the agent runs.
    ///
    /// After an error, the review is unchanged.
    pub fn add_usage(&mut self, history: &History) -> Result<()> {
        // A task's run may be nested in another task's, and so be missing from `self.agent_runs`.
        let task_runs = self.tasks.iter().flat_map(|task| &task.agent_runs);
        let runs: Vec<_> = task_runs
            .chain(&self.agent_runs)
            .unique_by(|run| &run.id)
            .cloned()
            .collect();
        let usage_by_run = history.compute_run_usage(&runs)?;
        let waste_by_run = history.compute_run_waste(&runs)?;
        self.cost = TaskCost::from_usage(&self.agent_runs, &usage_by_run);
        for task in &mut self.tasks {
            task.cost = TaskCost::from_usage(&task.agent_runs, &usage_by_run);
            task.waste = task
                .agent_runs
                .iter()
                .filter_map(|run| waste_by_run.get(&run.id).copied())
                .reduce(Add::add);
        }
        Ok(())
    }
}

impl ReviewedTask {
    fn new(outcome: TaskOutcome, project_runs: &[AgentRun]) -> Self {
        let agent_runs = cost::select_runs(project_runs, |id| cost::is_task_in(id, &[outcome.wbs]));
        let steps = outcome.steps.iter().rev();
        let mut check_results =
            std::iter::once(&outcome.merge_checks).chain(steps.clone().map(|step| &step.checks));
        Self {
            checks: check_results
                .find(|checks| !checks.is_empty())
                .cloned()
                .unwrap_or_default(),
            verdict: steps.clone().find_map(|step| step.verdict),
            findings: list_findings(&outcome),
            cost: TaskCost::from_usage(&agent_runs, &Default::default()),
            waste: None,
            outcome,
            agent_runs,
        }
    }
}

fn list_findings(outcome: &TaskOutcome) -> Vec<ReviewedFinding> {
    let mut findings = Vec::<ReviewedFinding>::new();
    for review in outcome.steps.iter().filter(|step| step.verdict.is_some()) {
        findings.retain(|earlier| !review.findings.contains(&earlier.finding));
        for earlier in &mut findings {
            earlier.is_latest = false;
        }
        findings.extend(review.findings.iter().map(|finding| ReviewedFinding {
            finding: finding.clone(),
            is_latest: true,
        }));
    }
    findings
}
