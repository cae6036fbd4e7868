use rowel_app::messages::InboxWorkerRequest;
use rowel_dispatch::DispatchEvent;
use rowel_dispatch::inbox_worker::IdleMode;

use crate::context::CommandContext;
use crate::error::Result;
use crate::runtime::run_cancellable;
use crate::ui;
use crate::ui::dispatch::print_dispatch_event;

/// Process an inbox: each message becomes a run, and its output a reply
#[derive(clap::Args)]
pub struct Args {
    /// The inbox: a team's member, a role, an executor or any name
    #[arg(long, visible_alias = "inbox", value_name = "NAME")]
    spec: String,
    /// The role or executor to run the messages [default: the member's, or the inbox's own name]
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// Stop once the inbox is empty
    #[arg(long)]
    once: bool,
}

impl Args {
    pub fn run(self, context: &CommandContext) -> Result {
        let mut on_event = |event: DispatchEvent| match event {
            DispatchEvent::Ended {
                executor,
                outcome,
                error,
                will_fall_back: false,
            } => {
                ui::print_log_line(&format!(
                    "{}: {executor} ended ({outcome}) {}",
                    self.spec,
                    error.unwrap_or_default()
                ));
            }
            event => print_dispatch_event(event),
        };
        let idle_mode = if self.once {
            IdleMode::Exit
        } else {
            IdleMode::Wait
        };
        let request = InboxWorkerRequest {
            inbox: &self.spec,
            agent: self.agent.as_deref(),
            idle_mode,
        };
        run_cancellable(async |control| {
            Ok(context
                .app
                .run_worker(request, control, &mut on_event)
                .await?)
        })
    }
}
