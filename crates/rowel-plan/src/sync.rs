//! Derives a feature's status from its tasks.

use rowel_core::format::pluralize;
use serde::Serialize;

use crate::check::Severity;
use crate::{Backlog, Feature, FeatureId, FeatureStatus, Status};

/// The status that a feature's tasks imply.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StatusProposal {
    /// The feature.
    pub feature_id: FeatureId,
    /// The current status.
    pub from: FeatureStatus,
    /// The implied status.
    pub to: FeatureStatus,
    /// Why the tasks imply `to`.
    pub reason: String,
    /// True if the change reopens a done feature, which requires `--force`.
    pub requires_confirm: bool,
    /// True if all tasks are closed, but a check error prevents the status `done`.
    pub gate_blocked: bool,
}

/// Whether a sync may reopen a done feature that has open tasks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FeatureSyncMode {
    /// The feature stays done.
    KeepDone,
    /// The feature is reopened.
    ReopenDone,
}

impl StatusProposal {
    /// Returns true if the implied status differs from the current one.
    pub fn is_drift(&self) -> bool {
        self.from != self.to
    }
}

impl Backlog {
    /// Returns the status that the tasks of `feature` imply.
    pub fn propose_status(&self, feature: &Feature) -> StatusProposal {
        use FeatureStatus::{Active, Blocked, Done, Verifying};
        let from = feature.status;
        let tasks = self.iter_feature_tasks(&feature.id);
        let count_tasks = |predicate: fn(Status) -> bool| {
            tasks.clone().filter(|task| predicate(task.status)).count()
        };
        let open_count = count_tasks(Status::is_open);
        let started_count = count_tasks(|status| matches!(status, Status::Wip | Status::Testing));
        let mut gate_blocked = false;
        let (to, reason) = if tasks.clone().next().is_none() {
            (from, "no tasks".into())
        } else if from == Done && open_count > 0 {
            (Active, pluralize(open_count, "open task"))
        } else if !from.is_open() {
            (from, format!("it is {from}"))
        } else if open_count == 0 && count_tasks(|status| status == Status::Done) > 0 {
            match self
                .check_feature_structure(feature, Verifying)
                .findings
                .into_iter()
                .find(|finding| finding.severity == Severity::Error)
            {
                None => (Done, "all its tasks are closed".into()),
                Some(finding) => {
                    gate_blocked = true;
                    (
                        if from == Verifying { from } else { Active },
                        format!("all its tasks are closed, but {}", finding.message),
                    )
                }
            }
        } else if started_count > 0 {
            (
                Active,
                format!("{} in progress", pluralize(started_count, "task")),
            )
        } else if open_count > 0 && open_count == count_tasks(|status| status == Status::Blocked) {
            (Blocked, "all its open tasks are blocked".into())
        } else {
            (from, "no task is in progress".into())
        };
        let (to, reason) = match self
            .find_other_active_p0(feature)
            .filter(|_| to == Active && from != Active)
        {
            Some(other_p0) => (
                from,
                format!("{reason}, but {} is the active P0 feature", other_p0.id),
            ),
            None => (to, reason),
        };
        StatusProposal {
            feature_id: feature.id.clone(),
            from,
            to,
            reason,
            requires_confirm: from == Done && to != Done,
            gate_blocked,
        }
    }
}
