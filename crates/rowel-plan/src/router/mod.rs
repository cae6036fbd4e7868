//! Selects the next step for a task or feature. [`select_next_step`] is pure: the caller loads its
//! input.

mod next_step;

use rowel_core::format::{join_with_commas, pluralize};

pub use self::next_step::{
    NextStep, SelectedStep, StopCondition, StopKind, StoppedPlanItem, TaskPhase,
};
use crate::check::{
    FindingCollector, Severity, check_specification_format, criteria, list_open_blockers,
};
use crate::verdict::{ReviewGrade, Verdict};
use crate::{
    Backlog, BlockingTask, Error, Feature, FeatureId, FeatureStatus, PlanDocument, PlanItem,
    Status, Task,
};

/// The results of the project's checks. Both are false in a dry run.
#[derive(Clone, Copy, Debug, Default)]
pub struct ProjectCheckResults {
    /// True if a lint check failed.
    pub lint_fails: bool,
    /// True if a test check failed.
    pub tests_fail: bool,
}

/// The router's input, apart from the backlog.
pub struct RouterInput<'p> {
    /// The task or feature that the user requested.
    pub target: PlanItem<'p>,
    /// The selected task, with its file and its latest verdict.
    pub task: Option<(&'p Task, PlanDocument, Option<Verdict>)>,
    /// The results of the project's checks.
    pub probes: ProjectCheckResults,
    /// True if `--full` was passed.
    pub is_full_requested: bool,
}

impl<'p> RouterInput<'p> {
    /// Selects the task for `target`, and reads its file and verdict.
    pub fn load(plan: &'p Backlog, target: PlanItem<'p>) -> Result<Self, Error> {
        let task = match target {
            PlanItem::Task(task) => Some(task),
            PlanItem::Feature(feature)
                if !feature.status.is_open() || feature.status == FeatureStatus::Blocked =>
            {
                None
            }
            PlanItem::Feature(feature) => plan.list_frontier_tasks(&feature.id).first().copied(),
        };
        let load_task = |task: &'p Task| {
            Ok::<_, Error>((
                plan.get_task(task.wbs)?,
                plan.read_document(task)?,
                Verdict::load(&plan.layout, task.wbs)?,
            ))
        };
        Ok(Self {
            target,
            task: task.map(load_task).transpose()?,
            probes: ProjectCheckResults::default(),
            is_full_requested: false,
        })
    }
}

type StepSelection = Result<(TaskPhase, String), StopCondition>;

/// Returns the next step for `input`, or the reason why none can run.
pub fn select_next_step(plan: &Backlog, input: &RouterInput) -> NextStep {
    let (selection, feature) = match (&input.task, input.target) {
        (Some((task, document, verdict)), _) => (
            select_task_step(plan, task, document, verdict.as_ref(), input.probes),
            task.feature.clone(),
        ),
        (None, PlanItem::Feature(feature)) => {
            (select_feature_step(plan, feature), Some(feature.id.clone()))
        }
        (None, PlanItem::Task(task)) => (
            create_stop(StopKind::Waiting, format!("{} was not read", task.wbs)),
            None,
        ),
    };
    let task = input.task.as_ref().map(|(task, ..)| task.wbs);
    let mut step = match selection {
        Ok((phase, reason)) => SelectedStep::new(task, feature, phase, reason),
        Err(condition) => {
            tracing::debug!(?task, ?feature, kind = ?condition.kind, "no step can run");
            return NextStep::new_stop(task, feature, condition);
        }
    };
    if input.is_full_requested {
        match step.phase {
            TaskPhase::Implement => step.phase = TaskPhase::Full,
            phase => step.warnings.push(format!(
                "W-FULL: --full applies to implement, and the step is {phase}"
            )),
        }
    }
    tracing::debug!(subject = %step.format_subject(), phase = %step.phase, "selected the next step");
    NextStep::Run(step)
}

/// Like [`select_next_step`], but selects only the steps that plan `feature` and refine its tasks.
pub fn select_planning_step(plan: &Backlog, feature: &Feature) -> Result<NextStep, Error> {
    let open_tasks = plan
        .iter_feature_tasks(&feature.id)
        .filter(|task| task.status.is_open())
        .map(PlanItem::Task);
    if plan.iter_feature_tasks(&feature.id).next().is_none() {
        let input = RouterInput::load(plan, PlanItem::Feature(feature))?;
        return Ok(select_next_step(plan, &input));
    }
    for target in open_tasks {
        if let NextStep::Run(step) = select_next_step(plan, &RouterInput::load(plan, target)?)
            && step.phase == TaskPhase::Refine
        {
            return Ok(NextStep::Run(step));
        }
    }
    let condition = StopCondition {
        kind: StopKind::Finished,
        reason: format!("{} is planned", feature.id),
        options: vec![format!("rowel feature run {}", feature.id)],
    };
    Ok(NextStep::new_stop(
        None,
        Some(feature.id.clone()),
        condition,
    ))
}

/// Returns the option with which the user answers a planner's question on the feature `id`.
pub fn format_answer_option(id: &FeatureId) -> String {
    format!("Answer: rowel feature update {id} --section Notes --append --text ANSWER")
}

fn create_stop(kind: StopKind, reason: String) -> StepSelection {
    Err(StopCondition {
        kind,
        reason,
        options: Vec::new(),
    })
}

fn create_decision_stop(
    reason: String,
    options: impl IntoIterator<Item = String>,
) -> StepSelection {
    Err(StopCondition {
        kind: StopKind::Decision,
        reason,
        options: options.into_iter().collect(),
    })
}

fn select_task_step(
    plan: &Backlog,
    task: &Task,
    document: &PlanDocument,
    verdict: Option<&Verdict>,
    probes: ProjectCheckResults,
) -> StepSelection {
    let task_id = task.wbs;
    let status = task.status;
    let step = |step, detail: &str| Ok((step, format!("{task_id} is {status}{detail}")));
    match status {
        Status::Cancelled => create_stop(StopKind::Finished, format!("{task_id} is cancelled")),
        Status::Done => step(TaskPhase::Wrap, ""),
        Status::Blocked => step(TaskPhase::Handover, ""),
        Status::Backlog => step(TaskPhase::Refine, ""),
        Status::Testing => {
            if let Some(blocker) = list_open_blockers(document).first() {
                let options = [
                    format!("Fix it: rowel task update {task_id} wip"),
                    "Mark it accepted in the Review table".into(),
                ];
                return create_decision_stop(
                    format!("{task_id} has an open P1 finding: {blocker}"),
                    options,
                );
            }
            let failure = verdict.filter(|verdict| verdict.verdict == ReviewGrade::Fail);
            if failure.is_some_and(|verdict| {
                verdict
                    .reasons
                    .iter()
                    .any(|reason| reason.to_lowercase().contains("coverage"))
            }) {
                return step(TaskPhase::Unit, ", and its verdict faults its coverage");
            } else if probes.tests_fail && document.get_section("Testing").is_none() {
                return step(TaskPhase::Unit, ", its tests fail and Testing is empty");
            }
            step(TaskPhase::Verify, "")
        }
        Status::Todo | Status::Wip => {
            if status == Status::Todo || plan.iter_subtasks(task_id).next().is_some() {
                check_blockers(plan, task)?;
            }
            if let Some(feature) = task
                .feature
                .as_ref()
                .and_then(|id| plan.find_feature(id))
                .filter(|_| status == Status::Todo)
                && let (Some(_), Err(detail)) = (
                    feature.document.get_section(criteria::SECTION_NAME),
                    criteria::parse_titles(&feature.document),
                )
            {
                let options = [
                    format!(
                        "Fix {}",
                        feature.format_section_location(criteria::SECTION_NAME)
                    ),
                    format!("Start anyway: rowel task update {task_id} wip"),
                ];
                return create_decision_stop(
                    format!("{task_id} belongs to {}, where {detail}", feature.id),
                    options,
                );
            }
            if let Some(error) = list_readiness_errors(plan, task, document).first() {
                return step(TaskPhase::Refine, &format!(", but {error}"));
            }
            match (
                probes.lint_fails,
                probes.tests_fail && status == Status::Wip,
            ) {
                (true, true) => create_decision_stop(
                    format!("both the lint and the tests fail under {task_id}"),
                    [
                        "Fix the lint first".into(),
                        "Fix the tests first".into(),
                        format!("Block it: rowel task update {task_id} blocked"),
                    ],
                ),
                (true, false) => step(TaskPhase::Fix, ", and the lint fails"),
                (false, true) if document.get_section("Testing").is_none() => {
                    step(TaskPhase::Unit, ", its tests fail and Testing is empty")
                }
                (false, _) => step(
                    TaskPhase::Implement,
                    if status == Status::Todo {
                        ", and waits on nothing"
                    } else {
                        ""
                    },
                ),
            }
        }
    }
}

/// Returns the errors in the specification of `task` that must be fixed before it is implemented.
pub fn list_readiness_errors(plan: &Backlog, task: &Task, document: &PlanDocument) -> Vec<String> {
    let mut findings = FindingCollector::new(&plan.layout);
    let required = task
        .get_template()
        .get_required_sections(Status::Todo)
        .iter()
        .filter(|_| task.status != Status::Wip);
    for name in required.filter(|name| document.get_section(name).is_none()) {
        findings.add_missing_section(name, Severity::Warning);
    }
    check_specification_format(document, &mut findings);
    findings
        .findings
        .into_iter()
        .map(|finding| finding.message)
        .collect()
}

fn check_blockers(plan: &Backlog, task: &Task) -> Result<(), StopCondition> {
    let task_id = task.wbs;
    let blockers = plan.list_blockers(task);
    let format_remove_option = |blocker: &BlockingTask| {
        format!(
            "Remove the dependency: rowel task deps {task_id} --remove {}",
            blocker.task_id
        )
    };
    let selection = if let Some(blocker) = blockers.iter().find(|blocker| blocker.is_permanent()) {
        create_decision_stop(
            format!("{task_id} waits on {blocker}"),
            [
                format_remove_option(blocker),
                format!("Cancel it: rowel task update {task_id} cancelled"),
            ],
        )
    } else if let Some(cycle) = plan.describe_cycle(task) {
        create_decision_stop(
            format!("{task_id} waits on itself: {cycle}"),
            blockers.iter().map(format_remove_option),
        )
    } else if blockers.is_empty() {
        return Ok(());
    } else {
        create_stop(
            StopKind::Waiting,
            format!("{task_id} waits on {}", join_with_commas(&blockers)),
        )
    };
    selection.map(drop)
}

/// Selects the step for a feature that has no runnable task.
fn select_feature_step(plan: &Backlog, feature: &Feature) -> StepSelection {
    let id = &feature.id;
    let tasks = plan.iter_feature_tasks(&feature.id);
    let stop_conditions = tasks
        .clone()
        .filter(|task| task.status.is_open())
        .filter_map(|task| check_blockers(plan, task).err());
    let children: Vec<_> = plan
        .iter_child_features(Some(id))
        .filter(|child| child.status.is_open())
        .collect();
    if !feature.status.is_open() {
        create_stop(StopKind::Finished, format!("{id} is {}", feature.status))
    } else if feature.status == FeatureStatus::Blocked {
        create_stop(StopKind::Waiting, format!("{id} is blocked"))
    } else if let Some(condition) =
        stop_conditions.min_by_key(|condition| condition.kind != StopKind::Decision)
    {
        Err(condition)
    } else if let Some(path) = plan.unreadable_task_by_feature.get(id) {
        create_decision_stop(
            format!("a task of {id} cannot be read"),
            [format!("Fix {}", path.display())],
        )
    } else if tasks.clone().any(|task| task.status == Status::Done) {
        Ok((TaskPhase::Wrap, format!("all tasks of {id} are closed")))
    } else if tasks.clone().next().is_some() {
        let options = [
            format!("Cancel it: rowel feature update {id} cancelled"),
            format!("Add a task: rowel task create TITLE --feature {id}"),
        ];
        create_decision_stop(format!("all tasks of {id} are cancelled"), options)
    } else if let Some(question) = feature.find_open_question() {
        create_decision_stop(format!("{id} asks: {question}"), [format_answer_option(id)])
    } else {
        let has_section = |name| feature.document.get_section(name).is_some();
        match criteria::parse_titles(&feature.document) {
            Ok(titles) if !feature.is_group() || children.is_empty() => Ok((
                TaskPhase::Plan,
                format!(
                    "{id} has {} and no tasks",
                    pluralize(titles.len(), "scenario")
                ),
            )),
            Err(_)
                if children.is_empty()
                    && has_section("Goal")
                    && !has_section(criteria::SECTION_NAME) =>
            {
                Ok((
                    TaskPhase::Specify,
                    format!("{id} has a goal and no criteria"),
                ))
            }
            Err(detail) if children.is_empty() => create_decision_stop(
                format!("{id} has no tasks, and {detail}"),
                [format!("Write them in {}", feature.path.display())],
            ),
            _ => create_decision_stop(
                format!("{id} only groups other features"),
                children
                    .iter()
                    .map(|child| format!("rowel next {}", child.id)),
            ),
        }
    }
}
