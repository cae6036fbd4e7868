//! Loads the status of a project's features, without importing logs.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use itertools::Itertools;
use jiff::Timestamp;
use rowel_core::redact_secrets;
use rowel_git::{BranchTips, GitContext};
use rowel_plan::{Backlog, FeatureId, Status, TaskId, TaskRunState};
use rowel_store::state::{ControlResult, JournalKind, RunActivity};
use rowel_store::{DataDirectory, Environment, StateDatabase};

use super::advice::format_reject_command;
use super::monitor::KILLED_REASON;
use super::run_files::list_recorded_features;
use super::run_record::{FeatureRunRecord, StepProgress};
use super::task_evidence::{
    BranchTask, TaskEvidence, is_known_to_have_no_open_task, load_branch_tasks,
    read_workspace_question,
};
use super::{
    FeatureRunFiles, FeatureRunStatus, RunPhase, StatusCost, StepStatus, TaskRunStatus, TaskState,
};
use crate::branch::get_branch_name;
use crate::workspace::find_task_workspace;
use crate::{Error, Result};

const GIT_TIMEOUT: Duration = Duration::from_secs(30);

/// A snapshot of the branches, from which each feature's status is loaded. All methods block.
pub struct FeatureStatusReader<'r> {
    environment: &'r Environment,
    plan: &'r Backlog,
    git: GitContext,
    branches: BranchTips,
    /// Opened on first use. `None` if it is missing or unusable.
    state: OnceCell<Option<StateDatabase>>,
    first_state_error: OnceCell<Error>,
}

/// A task's status in the checkout, its status on the branch, and the newer of its two files.
type TaskVersions = (Option<Status>, Option<Status>, BranchTask);

/// Changes whenever a run saves its record, starts or exits.
#[derive(PartialEq)]
pub struct RunChangeMarker(Vec<(Option<FeatureRunRecord>, Option<u32>)>);

impl RunChangeMarker {
    /// Reads the records and tests the locks of the current project's features.
    pub fn load(environment: &Environment) -> Result<Self> {
        let features = list_recorded_features(environment).into_iter().sorted();
        let states = features
            .map(|feature| FeatureRunFiles::new(environment, &feature).load_record_and_pid());
        Ok(Self(states.try_collect()?))
    }

    /// Returns true if no feature of the project has a record.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<'r> FeatureStatusReader<'r> {
    /// Reads the branches of the project of `environment`, whose checkout has `plan`.
    pub fn new(environment: &'r Environment, plan: &'r Backlog) -> Result<Self> {
        let git = GitContext::new(environment, &plan.layout.root).with_timeout(GIT_TIMEOUT);
        Ok(Self {
            environment,
            plan,
            branches: git.read_branch_tips(&get_branch_name(""))?,
            git,
            state: OnceCell::new(),
            first_state_error: OnceCell::new(),
        })
    }

    /// Returns the error, if `state.db` was unusable. Statuses then lack activity and controls.
    pub fn into_state_error(self) -> Option<Error> {
        self.first_state_error.into_inner()
    }

    fn tolerate_state_error<T: Default>(&self, result: Result<T>) -> T {
        result.unwrap_or_else(|error| {
            tracing::debug!(%error, "loading a feature's status without state.db");
            self.first_state_error.get_or_init(|| error);
            T::default()
        })
    }

    fn query_state<T: Default>(
        &self,
        query: impl FnOnce(&StateDatabase) -> std::result::Result<T, rowel_store::Error>,
    ) -> T {
        let state = self.state.get_or_init(|| {
            let result =
                StateDatabase::open_if_exists(&DataDirectory::from_environment(self.environment));
            self.tolerate_state_error(result.map_err(Error::from))
        });
        state.as_ref().map_or_else(T::default, |state| {
            self.tolerate_state_error(query(state).map_err(Error::from))
        })
    }

    /// Lists the features that have a record, or are in the plan and have a branch. Opens no
    /// database.
    pub(super) fn list_started_features(&self) -> BTreeSet<FeatureId> {
        let prefix = get_branch_name("");
        let branch_features = self
            .branches
            .tips
            .keys()
            .filter_map(|name| name.strip_prefix(&prefix)?.split('-').next()?.parse().ok());
        branch_features
            .filter(|id| self.plan.get_feature(id).is_ok())
            .chain(list_recorded_features(self.environment))
            .collect()
    }

    /// Lists the features that have had a run.
    pub fn list_features(&self) -> BTreeSet<FeatureId> {
        let project = self.environment.get_project_key();
        let journals = self
            .query_state(|state| state.list_journal_entries(&project, JournalKind::Feature, None));
        let mut features = self.list_started_features();
        features.extend(
            journals
                .iter()
                .filter_map(|run| run.subject.parse::<FeatureId>().ok()),
        );
        features
    }

    /// Returns true if the checkout has tasks of `feature`, all closed, its branch has not reopened
    /// one, and no run is alive. Runs no git, so that old branches do not slow a query down.
    pub(super) fn is_complete(&self, feature: &FeatureId) -> Result<bool> {
        let files = FeatureRunFiles::new(self.environment, feature);
        let tip = self.branches.tips.get(&get_branch_name(feature.as_str()));
        let mut tasks = self.plan.iter_feature_tasks(feature).peekable();
        Ok(tasks.peek().is_some()
            && tasks.all(|task| !task.status.is_open())
            && tip.is_none_or(|tip| is_known_to_have_no_open_task(&files, tip))
            && files.get_owner_pid()?.is_none())
    }

    /// Loads the status of `feature`, without costs. Fails if it is neither in the plan nor
    /// recorded.
    pub fn load_status(&self, feature: &FeatureId) -> Result<FeatureRunStatus> {
        let files = FeatureRunFiles::new(self.environment, feature);
        let (record, pid) = files.load_record_and_pid()?;
        let record = record.or_else(|| {
            self.tolerate_state_error(FeatureRunRecord::from_journals(self.environment, feature))
        });
        let name = match self.plan.get_feature(feature) {
            Ok(feature) => redact_secrets(&feature.name).into_owned(),
            Err(_) if record.is_some() => String::new(),
            Err(error) => return Err(error.into()),
        };
        let started = record.as_ref().map(|record| record.started);
        let mut record = record.unwrap_or_default();
        let is_running = pid.is_some();
        if started.is_some() && !is_running && record.ended.is_none() {
            record.stop_running_tasks(KILLED_REASON);
            record.halted = Some(KILLED_REASON.into());
        }
        let mut tasks = Vec::new();
        for versions in self.list_tasks(feature, &files)? {
            tasks.extend(self.load_task(feature, &record, is_running, versions)?);
        }
        let cooldown_until = record.get_cooldown_end().filter(|_| is_running);
        let progress = if is_running {
            self.load_step(&record.progress, record.progress.step.is_some())
        } else {
            StepStatus::default()
        };
        let mut status = FeatureRunStatus {
            feature: feature.clone(),
            name,
            branch: get_branch_name(feature.as_str()),
            is_running,
            pid,
            phase: is_running
                .then(|| cooldown_until.map_or(record.phase, |_| RunPhase::WaitingForCooldown)),
            progress: StepStatus {
                cooldown_until,
                ..progress
            },
            started,
            ended: record.ended.filter(|_| !is_running),
            options: record.options,
            halted: record.halted,
            hint: record.hint,
            log_path: Some(files.get_log_path()).filter(|path| path.exists()),
            cost: StatusCost::default(),
            run_cost_usd: None,
            attention: Vec::new(),
            merge_obstacles: self.list_merge_obstacles(feature, &tasks),
            tasks,
            budget_start: record.journal_started,
        };
        status.attention = status.list_attention_items();
        Ok(status)
    }

    fn list_merge_obstacles(&self, feature: &FeatureId, tasks: &[TaskRunStatus]) -> Vec<String> {
        let is_unmerged = |task: &TaskRunStatus| task.run_state == Some(TaskRunState::Merged);
        let tip = self.branches.tips.get(&get_branch_name(feature.as_str()));
        let commits = self.branches.head.as_ref().zip(tip);
        let Some(commits) = commits.filter(|_| tasks.iter().any(is_unmerged)) else {
            return Vec::new();
        };
        self.git
            .list_merge_obstacles(commits, self.plan.layout.iter_directories())
            .inspect_err(|error| tracing::debug!(%error, "cannot list the uncommitted plan files"))
            .unwrap_or_default()
    }

    fn list_tasks(
        &self,
        feature: &FeatureId,
        files: &FeatureRunFiles,
    ) -> Result<Vec<TaskVersions>> {
        let mut tasks = BTreeMap::new();
        for task in self.plan.iter_feature_tasks(feature) {
            let file = BranchTask {
                wbs: task.wbs,
                name: task.name.clone(),
                status: task.status,
                path: task.path.clone(),
            };
            tasks.insert(task.wbs, (Some(task.status), None, file));
        }
        let tip = self.branches.tips.get(&get_branch_name(feature.as_str()));
        if let Some(commits) = self.branches.head.as_ref().zip(tip) {
            for task in load_branch_tasks(&self.git, &self.plan.layout, files, feature, commits)? {
                let checkout_status = tasks.get(&task.wbs).and_then(|(status, ..)| *status);
                tasks.insert(task.wbs, (checkout_status, Some(task.status), task));
            }
        }
        Ok(tasks.into_values().collect())
    }

    fn load_task(
        &self,
        feature: &FeatureId,
        record: &FeatureRunRecord,
        is_run_alive: bool,
        (checkout_status, branch_status, task): TaskVersions,
    ) -> Result<Option<TaskRunStatus>> {
        let workspace = find_task_workspace(self.environment, feature, task.wbs)?.map(|root| {
            root.join(&self.branches.prefix)
                .components()
                .collect::<PathBuf>()
        });
        let task_branch = get_branch_name(&format!("{feature}-{}", task.wbs));
        let has_work = workspace.is_some() || self.branches.tips.contains_key(&task_branch);
        let recorded = record
            .tasks
            .get(&task.wbs)
            .filter(|task| has_work || !task.has_workspace || task.state == TaskState::Running);
        let question = workspace
            .as_ref()
            .and_then(|directory| read_workspace_question(directory, &task.path));
        let evidence = TaskEvidence {
            checkout_status,
            branch_status,
            has_work,
            has_question: question.is_some(),
            recorded_state: recorded.map(|task| task.state),
            is_run_alive,
        };
        let Some(state) = evidence.get_task_state() else {
            return Ok(None);
        };
        let run_state = evidence.get_run_state();
        let reason = match (state, recorded) {
            (TaskState::Running | TaskState::Merged, _) => None,
            (TaskState::Waiting, _) => {
                self.explain_waiting(&task, run_state, evidence.recorded_state, record)
            }
            (_, recorded) => recorded.and_then(|task| task.reason.clone()),
        };
        let mut status = TaskRunStatus {
            wbs: task.wbs,
            name: redact_secrets(&task.name).into_owned(),
            state,
            status: checkout_status
                .filter(|status| !status.is_open() && !evidence.is_reopened())
                .unwrap_or(task.status),
            progress: recorded
                .filter(|_| state != TaskState::Waiting)
                .map(|task| self.load_step(&task.progress, state == TaskState::Running))
                .unwrap_or_default(),
            question: question.filter(|_| state == TaskState::Parked),
            reason,
            pending: Vec::new(),
            control_error: None,
            workspace: workspace.filter(|_| state != TaskState::Merged),
            cost: StatusCost::default(),
            run_state,
            is_in_checkout: checkout_status.is_some(),
        };
        if state != TaskState::Waiting || task.status == Status::Blocked {
            self.add_controls(&mut status, recorded.map(|task| task.progress.updated));
        }
        Ok(Some(status))
    }

    fn explain_waiting(
        &self,
        task: &BranchTask,
        run_state: Option<TaskRunState>,
        recorded_state: Option<TaskState>,
        record: &FeatureRunRecord,
    ) -> Option<String> {
        if run_state == Some(TaskRunState::Blocked) {
            let command = format_reject_command(task.wbs);
            return Some(format!("it was reverted; `{command}` builds it again"));
        } else if task.status == Status::Blocked {
            return Some("the task is blocked".into());
        } else if recorded_state == Some(TaskState::Merged) && run_state.is_none() {
            return Some("it was merged, but has been reopened or removed from the branch".into());
        }
        let blockers = self.plan.list_blockers(self.plan.get_task(task.wbs).ok()?);
        let is_unmerged = |id: &TaskId| {
            record
                .tasks
                .get(id)
                .is_none_or(|task| task.state != TaskState::Merged)
        };
        let ids = blockers
            .iter()
            .map(|blocker| blocker.task_id)
            .filter(is_unmerged)
            .join(", ");
        (!ids.is_empty()).then(|| format!("waits on {ids}"))
    }

    /// Adds the pending controls of `task`, and the error of one that is newer than `updated`.
    fn add_controls(&self, task: &mut TaskRunStatus, updated: Option<Timestamp>) {
        let project = self.environment.get_project_key();
        let controls =
            self.query_state(|state| state.list_controls(&project, &task.wbs.to_string()));
        task.pending = controls
            .iter()
            .filter(|control| control.result.is_none())
            .map(|control| control.action)
            .collect();
        if !task.pending.is_empty() {
            task.question = None;
        }
        if let Some(control) = controls
            .last()
            .filter(|control| Some(control.created) > updated)
            && let Some(ControlResult::Refused(reason)) = &control.result
        {
            task.control_error = Some(reason.clone());
        }
    }

    fn load_step(&self, progress: &StepProgress, is_in_progress: bool) -> StepStatus {
        let load_activity = || {
            let stored = progress
                .run_id
                .as_ref()
                .and_then(|id| self.query_state(|state| state.get_run_activity(id)));
            stored.unwrap_or(RunActivity {
                updated: progress.updated,
                tool_call: None,
                notice: None,
            })
        };
        StepStatus {
            step: progress.step,
            run_id: progress.run_id.clone(),
            activity: is_in_progress.then(load_activity),
            cooldown_until: progress.cooldown_until.filter(|_| is_in_progress),
        }
    }
}
