//! Ranks features by class and evidence. There is no numeric score.

mod signals;

use std::cmp::Reverse;

use rowel_core::format::{join_with_commas, pluralize};
use serde::Serialize;

pub use self::signals::{RankingSignal, RankingSignalState};
use crate::check::criteria;
use crate::defects::TreeDefect;
use crate::sync::StatusProposal;
use crate::{Backlog, Feature, FeatureId, FeatureStatus, Status, Task, TaskId};

const MIN_STRONG_SIGNAL_COUNT: usize = 2;

/// A feature's class in the ranking, best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum RankClass {
    /// It has a ready task, and at least two strong signals.
    T1,
    /// It has criteria, but is blocked or has fewer strong signals.
    T2,
    /// It needs criteria or tasks first.
    T3,
    /// All its tasks are closed, but it is still open.
    T4,
}

/// The open features, in the order in which to work on them.
#[derive(Debug, Serialize)]
pub struct FeatureRanking {
    /// The features whose status differs from what their tasks imply.
    pub drift: Vec<StatusProposal>,
    /// The features that have a ready task, best first.
    pub ranked: Vec<RankedFeature>,
    /// The features that have no ready task.
    pub gated: Vec<UnreadyFeature>,
    /// The signals, in tie-breaking order.
    pub signals: Vec<RankingSignal>,
    /// The defects of the feature tree.
    pub proposals: Vec<TreeDefect>,
    /// The recommended command. `None` if nothing can start.
    pub command: Option<String>,
    /// The feature that `command` targets.
    pub winner: Option<FeatureId>,
}

impl FeatureRanking {
    /// Returns an introductory phrase and the command to run next.
    pub fn suggest_command(&self) -> (&'static str, String) {
        match (&self.command, self.gated.first()) {
            (Some(command), _) => ("Run", command.clone()),
            (None, Some(first)) => (
                "Nothing can start. To see what it takes, run",
                format!("rowel next {} --dry-run", first.id),
            ),
            (None, None) => (
                "No task can start. To add one, run",
                "rowel task create \"...\"".into(),
            ),
        }
    }
}

/// A feature that has a ready task.
#[derive(Debug, Serialize)]
pub struct RankedFeature {
    /// The feature id.
    pub id: FeatureId,
    /// The feature name.
    pub name: String,
    /// The class.
    pub tier: RankClass,
    /// The first ready task.
    pub task: TaskId,
    /// The signal values that support the rank.
    pub evidence: Vec<String>,
}

/// A feature that has no ready task.
#[derive(Debug, Serialize)]
pub struct UnreadyFeature {
    /// The feature id.
    pub id: FeatureId,
    /// The feature name.
    pub name: String,
    /// The class.
    pub tier: RankClass,
    /// Why no task is ready.
    pub reason: String,
}

impl Backlog {
    /// Ranks the open features. It may run `git log` and read the roadmap.
    pub fn rank_features(&self) -> FeatureRanking {
        let synced: Vec<_> = self
            .features
            .iter()
            .map(|feature| (feature, self.propose_status(feature)))
            .collect();
        let count_open_tasks = |feature: &Feature| {
            self.iter_feature_tasks(&feature.id)
                .filter(|task| task.status.is_open())
                .count()
        };
        let is_container = |feature: &Feature| {
            self.iter_child_features(Some(&feature.id)).next().is_some()
                && count_open_tasks(feature) == 0
        };
        let (features, statuses): (Vec<_>, Vec<_>) = synced
            .iter()
            .filter(|(feature, _)| feature.status.is_open() && !is_container(feature))
            .map(|(feature, proposal)| (*feature, proposal.to))
            .unzip();
        let signals = signals::measure_signals(self, &features);

        let mut ranked = Vec::new();
        let mut gated = Vec::new();
        for (index, (feature, status)) in features.iter().zip(statuses).enumerate() {
            let id = feature.id.clone();
            let name = feature.name.clone();
            let is_specified = criteria::parse_titles(&feature.document).is_ok();
            let values: Vec<_> = signals
                .iter()
                .map(|signal| Reverse(signal.get_value(index)))
                .collect();
            match self.require_ready_tasks(feature, status) {
                Err((tier, reason)) => gated.push((
                    (tier, !is_specified, values),
                    UnreadyFeature {
                        id,
                        name,
                        tier,
                        reason,
                    },
                )),
                Ok(ready) => {
                    let tier = match signals
                        .iter()
                        .filter(|signal| signal.is_strong(index))
                        .count()
                    {
                        _ if !is_specified => RankClass::T3,
                        MIN_STRONG_SIGNAL_COUNT.. => RankClass::T1,
                        _ => RankClass::T2,
                    };
                    let ready_summary = format!(
                        "{} of {} can start",
                        ready.len(),
                        pluralize(count_open_tasks(feature), "open task")
                    );
                    let evidence = signals
                        .iter()
                        .filter_map(|signal| signal.get_evidence(index))
                        .chain([ready_summary])
                        .collect();
                    let sort_key = (tier, values, ready[0].status, count_open_tasks(feature));
                    ranked.push((
                        sort_key,
                        RankedFeature {
                            id,
                            name,
                            tier,
                            task: ready[0].wbs,
                            evidence,
                        },
                    ));
                }
            }
        }
        ranked.sort_by(|one, other| one.0.cmp(&other.0));
        gated.sort_by(|one, other| one.0.cmp(&other.0));
        let is_actionable =
            |((tier, is_unspecified, _), _): &&((RankClass, bool, _), UnreadyFeature)| {
                *tier != RankClass::T2 && !is_unspecified
            };
        let winner = ranked
            .first()
            .map(|(_, first)| &first.id)
            .or(gated.iter().find(is_actionable).map(|(_, first)| &first.id))
            .cloned();
        let is_ready_without_feature = |task: &&Task| {
            task.feature.is_none()
                && task.status < Status::Blocked
                && self.list_blockers(task).is_empty()
        };
        let find_task_without_feature = || {
            self.tasks
                .iter()
                .filter(is_ready_without_feature)
                .min_by_key(|task| task.status)
                .map(|task| task.wbs.to_string())
        };
        FeatureRanking {
            command: winner
                .as_ref()
                .map(FeatureId::to_string)
                .or_else(find_task_without_feature)
                .map(|id| format!("rowel next {id}"))
                .or_else(|| self.find_run_command()),
            winner,
            drift: synced
                .into_iter()
                .map(|(_, proposal)| proposal)
                .filter(StatusProposal::is_drift)
                .collect(),
            ranked: ranked.into_iter().map(|(_, feature)| feature).collect(),
            gated: gated.into_iter().map(|(_, feature)| feature).collect(),
            signals,
            proposals: self.find_defects(),
        }
    }

    /// Returns the ready tasks of `feature`, or its class and the reason why none is ready.
    fn require_ready_tasks(
        &self,
        feature: &Feature,
        status: FeatureStatus,
    ) -> Result<Vec<&Task>, (RankClass, String)> {
        if let Some(run) = &feature.run {
            return Err((RankClass::T2, run.format_advice()));
        }
        let ready = self.list_ready_tasks(&feature.id);
        let mut tasks = self.iter_feature_tasks(&feature.id).peekable();
        let has_tasks = tasks.peek().is_some();
        match tasks.find(|task| task.status.is_open()) {
            None if let Some(path) = self.unreadable_task_by_feature.get(&feature.id) => Err((
                RankClass::T2,
                format!("blocked: {} cannot be read", path.display()),
            )),
            None if has_tasks => Err((RankClass::T4, "all tasks terminal".into())),
            None => Err((RankClass::T3, "no tasks".into())),
            Some(task) if ready.is_empty() => {
                let blockers = self.list_blockers(task);
                let reason = if blockers.is_empty() {
                    "status is blocked".into()
                } else {
                    format!("waits on {}", join_with_commas(blockers))
                };
                Err((RankClass::T2, format!("blocked: {} — {reason}", task.wbs)))
            }
            Some(_) if status == FeatureStatus::Blocked => {
                Err((RankClass::T2, "blocked: the feature itself".into()))
            }
            Some(_) => Ok(ready),
        }
    }
}
