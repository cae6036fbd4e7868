use rowel_dispatch::ExecutorCandidate;
use rowel_policy::CapabilityTier;
use rowel_policy::executors::PermissionLevel;
use serde::Serialize;

use crate::context::CommandContext;
use crate::error::Result;
use crate::ui::table::ColumnSpec::Text;
use crate::ui::table::Table;

/// List the executors, and whether each can be used now
#[derive(clap::Args)]
pub struct Args {}

#[derive(Serialize)]
struct ExecutorRow {
    executor: String,
    agent: &'static str,
    model: Option<String>,
    tier: CapabilityTier,
    permissions: PermissionLevel,
    gateway: bool,
    usable: bool,
    obstacle: Option<String>,
}

impl From<ExecutorCandidate> for ExecutorRow {
    fn from(candidate: ExecutorCandidate) -> Self {
        Self {
            executor: candidate.name,
            agent: candidate.executor.agent.as_str(),
            model: candidate.executor.model,
            tier: candidate.executor.tier,
            permissions: candidate.permissions,
            gateway: candidate.executor.gateway,
            usable: candidate.unavailable_reason.is_none(),
            obstacle: candidate
                .unavailable_reason
                .map(|reason| reason.to_string()),
        }
    }
}

impl Args {
    pub fn run(self, context: &CommandContext) -> Result {
        let executors: Vec<ExecutorRow> = context
            .app
            .list_executors()?
            .into_iter()
            .map(ExecutorRow::from)
            .collect();
        context.print_value(&executors, |out, executors| {
            if executors.is_empty() {
                return writeln!(
                    out,
                    "No agent is on PATH, and the settings name no executor."
                );
            }
            let mut table = Table::new(
                ["Executor", "Agent", "Model", "Tier", "Permissions", "State"].map(Text),
            );
            for row in executors {
                let model = row.model.as_deref().unwrap_or_default();
                let state = if row.usable { "ready" } else { "not ready" };
                table.add_row([
                    &row.executor,
                    row.agent,
                    model,
                    &row.tier.to_string(),
                    &row.permissions.to_string(),
                    state,
                ]);
            }
            table.write_text(out)?;
            let mut unavailable_reasons = executors
                .iter()
                .filter_map(|row| Some((&row.executor, row.obstacle.as_ref()?)));
            unavailable_reasons.try_for_each(|(name, obstacle)| {
                writeln!(out, "{name}: {}", crate::ui::text::sanitize_line(obstacle))
            })
        })
    }
}
