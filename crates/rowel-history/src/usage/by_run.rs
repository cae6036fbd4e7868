//! Computes the usage and waste of dispatched runs in one pass over their sessions.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use jiff::tz::TimeZone;
use rowel_store::RunId;
use rowel_store::state::AgentRun;

use super::{GroupDimension, Usage};
use crate::report::{Finding, Waste};
use crate::run_index::RunIndex;
use crate::scope::QueryScope;
use crate::{Error, History, HistorySelection};

/// The usage of one run. Every field includes subagents.
#[derive(Debug, Default)]
pub struct RunUsage {
    /// The usage excluding nested runs, or `None` if no log has any.
    pub own: Option<Usage>,
    /// The usage including nested runs.
    pub total: Usage,
    /// The models used, including by nested runs.
    pub models: BTreeSet<String>,
}

impl History {
    /// Returns the usage of each of `requested_runs`, by run id.
    pub fn compute_run_usage(
        &self,
        requested_runs: &[AgentRun],
    ) -> Result<BTreeMap<RunId, RunUsage>, Error> {
        let mut usages: BTreeMap<_, _> = requested_runs
            .iter()
            .map(|run| (run.id.clone(), RunUsage::default()))
            .collect();
        if usages.is_empty() {
            return Ok(usages);
        }
        let (scope, runs) = self.resolve_run_scope(requested_runs)?;
        for group in self
            .analyze_scope(&scope, &[GroupDimension::Run, GroupDimension::Model])?
            .groups
        {
            let source_run = runs.find_run(&group.keys[0])?;
            let model = &group.keys[1];
            for run in runs.iter_ancestors(source_run) {
                let Some(usage) = usages.get_mut(&run.id) else {
                    continue;
                };
                usage.total += group.usage;
                usage
                    .models
                    .extend((group.usage.requests > 0).then(|| model.clone()));
                if run.id == source_run.id {
                    *usage.own.get_or_insert_default() += group.usage;
                }
            }
        }
        Ok(usages)
    }

    /// Returns the total waste of the findings that started in each run or its nested runs, by run
    /// id. Runs without findings are omitted.
    pub fn compute_run_waste(
        &self,
        requested_runs: &[AgentRun],
    ) -> Result<BTreeMap<RunId, Waste>, Error> {
        let (scope, runs) = self.resolve_run_scope(requested_runs)?;
        let mut waste_by_run = BTreeMap::<_, Waste>::new();
        for Finding { start, waste, .. } in self.build_report_for_scope(&scope, 0)?.findings {
            for run in runs
                .get_run_at(start.session, start.time)
                .into_iter()
                .flat_map(|run| runs.iter_ancestors(run))
            {
                *waste_by_run.entry(run.id.clone()).or_default() += waste;
            }
        }
        Ok(waste_by_run)
    }

    fn resolve_run_scope(
        &self,
        requested_runs: &[AgentRun],
    ) -> Result<(QueryScope<'_>, Rc<RunIndex>), Error> {
        let ids: BTreeSet<_> = requested_runs.iter().map(|run| &run.id).collect();
        let mut scope = self.resolve_scope(&HistorySelection::all(TimeZone::UTC))?;
        let runs = self.get_run_index(&scope);
        scope.retain_runs(&runs, |run| {
            runs.iter_ancestors(run).any(|run| ids.contains(&run.id))
        });
        Ok((scope, runs))
    }
}
