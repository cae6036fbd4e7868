//! Checks of front matter, sections and links.

use rowel_plan::check::CheckReport;
use rowel_plan::{Backlog, Feature, FeatureId, FeatureStatus, Status};

use crate::error::Result;

/// Which tasks or features to check, and how.
pub struct PlanCheckRequest<Id, S> {
    /// `None` checks all of them.
    pub id: Option<Id>,
    /// Checks each as if it had this status.
    pub assumed_status: Option<S>,
    /// Whether warnings count as errors.
    pub is_strict: bool,
}

/// The reports of a check.
pub struct PlanCheckResults {
    /// One report for each task or feature.
    pub reports: Vec<CheckReport>,
    /// Whether the request named no single task or feature.
    pub is_full_backlog: bool,
    /// Whether a check of the full backlog had to skip invalid files.
    pub has_unchecked_files: bool,
}

/// Checks one task, named by its id or path, or all tasks.
pub fn check_tasks(
    backlog: &Backlog,
    request: &PlanCheckRequest<String, Status>,
) -> Result<PlanCheckResults> {
    let reports = match &request.id {
        Some(id) => {
            let task = backlog.resolve_task(id)?;
            let status = request.assumed_status.unwrap_or(task.status);
            vec![backlog.check_task(task, &backlog.read_document(task)?, status)]
        }
        None => backlog.check_tasks(request.assumed_status),
    };
    Ok(build_results(backlog, request, reports))
}

/// Checks one feature or all features.
pub fn check_features(
    backlog: &Backlog,
    request: &PlanCheckRequest<FeatureId, FeatureStatus>,
) -> Result<PlanCheckResults> {
    let check_feature = |feature: &Feature| -> Result<_> {
        Ok(backlog.check_feature(feature, request.assumed_status.unwrap_or(feature.status))?)
    };
    let reports = match &request.id {
        Some(id) => vec![check_feature(backlog.get_feature(id)?)?],
        None => backlog
            .features()
            .iter()
            .map(check_feature)
            .collect::<Result<_>>()?,
    };
    Ok(build_results(backlog, request, reports))
}

fn build_results<Id, S>(
    backlog: &Backlog,
    request: &PlanCheckRequest<Id, S>,
    mut reports: Vec<CheckReport>,
) -> PlanCheckResults {
    if request.is_strict {
        reports = reports.into_iter().map(CheckReport::into_strict).collect();
    }
    let is_full_backlog = request.id.is_none();
    PlanCheckResults {
        reports,
        is_full_backlog,
        has_unchecked_files: is_full_backlog && !backlog.list_problems().is_empty(),
    }
}
