use std::io::{self, Write};

use rowel_app::messages::PoolAction;
use rowel_dispatch::agent_pool::PoolStatus;

use crate::context::CommandContext;
use crate::error::Result;
use crate::runtime::run_cancellable;
use crate::ui::table::ColumnSpec::{Numeric, Text};
use crate::ui::table::Table;
use crate::ui::{self, BOLD, DIM, apply_style};

/// Run a worker loop on the inbox of each member of a team
#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Start the loops in the background, and restart any that exits
    Up {
        /// The team's name in the settings [default: every team]
        team: Option<String>,
        /// Stay in the foreground, as under a service manager
        #[arg(long)]
        foreground: bool,
    },
    /// Stop the loops; a message in progress is requeued
    Down {
        /// The team's name in the settings [default: every team]
        team: Option<String>,
    },
    /// Show each member's state and queued messages
    Status {
        /// The team's name in the settings [default: every team]
        team: Option<String>,
    },
}

impl Command {
    pub fn run(self, context: &CommandContext) -> Result {
        let (name, action) = match self {
            Self::Up {
                team,
                foreground: true,
            } => (team, PoolAction::Supervise),
            Self::Up { team, .. } => (team, PoolAction::Start),
            Self::Down { team } => (team, PoolAction::Stop),
            Self::Status { team } => (team, PoolAction::GetStatus),
        };
        let statuses = run_cancellable(async |control| {
            Ok(context
                .app
                .control_pools(name.as_deref(), action, control)
                .await?)
        })?;
        context.print_value(&statuses, |out, statuses| {
            statuses
                .iter()
                .try_for_each(|status| write_pool_status(out, status, context))
        })
    }
}

fn write_pool_status(
    out: &mut dyn Write,
    status: &PoolStatus,
    context: &CommandContext,
) -> io::Result<()> {
    let state = if status.pid.is_some() {
        format!("is up; its log is {}", context.abbreviate_path(&status.log))
    } else {
        "is down".into()
    };
    writeln!(
        out,
        "{} {}",
        apply_style(BOLD, &status.team),
        apply_style(DIM, ui::text::sanitize_line(&state))
    )?;
    let mut table = Table::new([
        Text("Member"),
        Text("Role"),
        Text("Executor"),
        Text("State"),
        Numeric("Queued"),
    ]);
    for member in &status.members {
        let role = member.role.as_deref().unwrap_or_default();
        let executor = member.executor.as_deref().unwrap_or("auto");
        table.add_row([
            &member.name,
            role,
            executor,
            &member.state.to_string(),
            &member.queued.to_string(),
        ]);
    }
    table.write_text(out)
}
