//! Creates a task from a report's findings.

use rowel_core::format::pluralize;
use rowel_history::format::format_waste;
use rowel_history::report::HistoryReport;
use rowel_plan::{NewTask, PlanEditor, Task, Template};

use super::tasks::clone_task;
use crate::app::App;
use crate::error::{Error, Result};
use crate::response::UseCaseResponse;

const MAX_EXAMPLE_COUNT: usize = 5;

impl App {
    /// Creates a task for the findings of `kind`, or of the costliest kind if it is `None`. Returns
    /// the existing task if one with the same name is open.
    pub fn create_finding_task(
        &self,
        report: &HistoryReport,
        kind: Option<&str>,
    ) -> UseCaseResponse<Task> {
        let new_task = match build_task(report, kind) {
            Ok(new_task) => new_task,
            Err(error) => return UseCaseResponse::collect_warnings(|_| Err(error)),
        };
        let edit = |editor: &mut PlanEditor| {
            let tasks = editor.plan().tasks();
            match tasks
                .iter()
                .find(|task| task.status.is_open() && task.name == new_task.name)
            {
                Some(task) => Ok(task.wbs),
                None => Ok(editor.create_task(new_task)?),
            }
        };
        self.edit_backlog(edit, clone_task)
    }
}

/// The task may be pushed to a remote, so it names sessions by id and contains none of their text
/// or paths.
fn build_task(report: &HistoryReport, kind: Option<&str>) -> Result<NewTask> {
    let mut groups = report.habits.iter();
    let Some(group) = groups.find(|group| kind.is_none_or(|kind| group.kind.name == kind)) else {
        let kind = kind.ok_or(Error::NoFindings)?.to_owned();
        let available_kinds = report.habits.iter().map(|group| group.kind.name).collect();
        return Err(Error::FindingKindNotFound {
            kind,
            available_kinds,
        });
    };
    let kind = group.kind;
    let examples: String = (report.findings.iter())
        .filter(|finding| finding.kind.name == kind.name)
        .take(MAX_EXAMPLE_COUNT)
        .map(|finding| {
            let waste = format_waste(&finding.waste);
            format!(
                "- {waste}: `rowel history report --session {}`\n",
                finding.session.short_id
            )
        })
        .collect();
    Ok(NewTask {
        name: format!("End a wasteful habit: {}", kind.title),
        background: Some(format!(
            "{} of the kind `{}` wasted {}.\n\n{examples}",
            pluralize(group.findings, "finding"),
            kind.name,
            format_waste(&group.waste)
        )),
        requirements: Some(format!("- [ ] R1. {}", kind.advice)),
        template: Some(Template::Meta),
        tags: vec![kind.name.into()],
        ..NewTask::default()
    })
}
