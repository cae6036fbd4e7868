//! Selects the runs, messages, controls and journals in `state.db` that belong to a selection.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use jiff::Timestamp;
use rowel_store::state::{
    AgentRun, Control, ErasureRequest, FORGOTTEN_TITLE, JournalKind, MessageSummary,
};
use rowel_store::{MessageId, RunId, StateDatabase};

use crate::records::{EventKind, EventRecord};
use crate::run_index::{RunIndex, TaskRef};
use crate::scope::QueryScope;
use crate::source::HistorySource;
use crate::tables::TableRecord;
use crate::{Error, History, HistorySelection, project};

const TITLE_PREFIX_CHARS: usize = 80;

impl History {
    /// Returns what to erase, and the ids of the selected runs and journals that have not ended.
    pub(super) fn select_in_state(
        &self,
        state: &StateDatabase,
        selection: &HistorySelection,
        scope: &QueryScope,
    ) -> Result<(ErasureRequest, Vec<String>), Error> {
        let runs = self.get_run_index(scope);
        let messages = state.list_message_summaries()?;
        let journals = state.list_journal_summaries()?;
        let controls = state.list_ended_controls()?;

        let session_directories: HashSet<_> = scope
            .iter_selected_sessions()
            .filter_map(|(_, session)| session.cwd.as_deref())
            .collect();
        let mut directories: HashSet<&str> = runs.iter().map(|run| &*run.project).collect();
        directories.extend(messages.iter().map(|message| &*message.project));
        directories.extend(journals.iter().map(|journal| &*journal.project));
        directories.extend(controls.iter().map(|control| &*control.project));
        directories.retain(|directory| {
            scope.project.as_ref().is_none_or(|name| {
                session_directories.contains(directory)
                    || project::get_project_name(directory) == *name
            })
        });
        let is_in_range = |directory: &str, time: Timestamp| {
            directories.contains(directory) && scope.span.contains(&time.as_millisecond())
        };

        let has_session_filter = selection.session.is_some() || selection.session_glob.is_some();
        let session_runs: HashSet<_> = scope
            .iter_selected_sessions()
            .flat_map(|(id, _)| runs.iter_session_runs(id))
            .map(|(run, _)| &run.id)
            .collect();
        let outer_run = selection
            .run
            .as_deref()
            .map(|name| runs.find_run(name))
            .transpose()?;
        let project_root = self.environment.get_project_key();
        let task = selection.task.as_deref().map(|id| TaskRef {
            id,
            project: &project_root,
        });
        let has_selected_agent = |run: &AgentRun| {
            let mut agents = run
                .attempts
                .iter()
                .filter_map(|attempt| attempt.agent.parse().ok())
                .map(HistorySource::Agent);
            selection.sources.is_empty() || agents.any(|agent| selection.sources.contains(&agent))
        };
        let selected_runs: Vec<_> = runs
            .iter()
            .filter(|run| is_in_range(&run.project, run.started) && run.title != FORGOTTEN_TITLE)
            .filter(|run| runs.is_in_subtree(run, outer_run, task) && has_selected_agent(run))
            .filter(|run| !has_session_filter || session_runs.contains(&run.id))
            .collect();
        let (ended_runs, running): (Vec<&AgentRun>, Vec<_>) =
            selected_runs.iter().partition(|run| run.outcome.is_some());
        let mut unfinished_ids: Vec<_> = running.iter().map(|run| run.id.to_string()).collect();
        let mut run_ids: BTreeSet<_> = ended_runs.iter().map(|run| run.id.clone()).collect();
        run_ids.extend(self.find_handoff_runs(scope, &runs)?);
        let mut erasure = ErasureRequest {
            run_ids: run_ids.into_iter().collect(),
            ..ErasureRequest::default()
        };

        // Otherwise a message, a control or a journal is selected only through a run.
        let is_by_range = !has_session_filter
            && selection.sources.is_empty()
            && outer_run.is_none()
            && task.is_none();
        erasure.message_ids = if is_by_range {
            messages
                .iter()
                .filter(|message| is_in_range(&message.project, message.time))
                .map(|message| message.id)
                .collect()
        } else {
            select_handled_messages(&messages, &selected_runs)
        };

        erasure.control_ids = controls
            .iter()
            .filter(|control| !control.text.is_empty())
            .filter(|control| {
                is_by_range && is_in_range(&control.project, control.created)
                    || selected_runs
                        .iter()
                        .any(|run| is_control_for_run(control, run))
            })
            .map(|control| control.id)
            .collect();

        let run_ids: HashSet<_> = selected_runs.iter().map(|run| &*run.id).collect();
        for journal in &journals {
            let mut step_keys = Vec::new();
            if !run_ids.is_empty() && directories.contains(&*journal.project) {
                let references_run =
                    |json: &str| json.split('"').any(|string| run_ids.contains(string));
                let steps = state.list_journal_steps(&journal.id)?.into_iter();
                step_keys.extend(
                    steps
                        .filter(|step| step.value.as_deref().is_some_and(references_run))
                        .map(|step| step.key),
                );
            }
            let is_fully_selected = is_by_range && is_in_range(&journal.project, journal.started);
            if !is_fully_selected && step_keys.is_empty() {
                continue;
            }
            if !journal.has_ended {
                unfinished_ids.push(journal.id.to_string());
            } else if is_fully_selected || journal.kind != JournalKind::Feature {
                erasure.journal_ids.push(journal.id.clone());
            } else {
                // The remaining steps belong to other tasks.
                erasure
                    .steps
                    .extend(step_keys.into_iter().map(|key| (journal.id.clone(), key)));
            }
        }
        Ok((erasure, unfinished_ids))
    }

    /// Returns the ids of the later runs that are titled with a selected session's first prompt.
    fn find_handoff_runs(&self, scope: &QueryScope, runs: &RunIndex) -> Result<Vec<RunId>, Error> {
        // A stored prompt and a title are truncated at slightly different lengths.
        let get_prefix = |text: &str| {
            text.split_whitespace()
                .flat_map(str::chars)
                .take(TITLE_PREFIX_CHARS)
                .collect::<String>()
        };
        let mut by_title = HashMap::<_, Vec<_>>::default();
        for run in runs
            .iter()
            .filter(|run| run.role.is_none() && run.outcome.is_some())
        {
            by_title
                .entry(get_prefix(&run.title))
                .or_default()
                .push(run);
        }
        let mut ids = Vec::new();
        for (session, _) in scope
            .iter_selected_sessions()
            .filter(|_| !by_title.is_empty())
        {
            let events = EventRecord::load_by_session(&self.db, session)?;
            let prompt = events.iter().find(|event| event.kind == EventKind::Prompt);
            let Some(prompt) =
                prompt.filter(|prompt| scope.is_selected_at(session, prompt.origin.time))
            else {
                continue;
            };
            let same_title = by_title
                .get(&get_prefix(&prompt.detail))
                .into_iter()
                .flatten();
            ids.extend(
                same_title
                    .filter(|run| run.started.as_millisecond() > prompt.origin.time)
                    .map(|run| run.id.clone()),
            );
        }
        Ok(ids)
    }

    /// Resolves `name` among the projects that appear in `state.db`.
    pub(super) fn find_state_project(
        &self,
        state: &StateDatabase,
        name: &str,
    ) -> Result<String, Error> {
        let mut directories: HashSet<_> = state
            .list_runs(u32::MAX)?
            .into_iter()
            .map(|run| run.project)
            .collect();
        directories.extend(
            state
                .list_message_summaries()?
                .into_iter()
                .map(|message| message.project),
        );
        directories.extend(
            state
                .list_journal_summaries()?
                .into_iter()
                .map(|journal| journal.project),
        );
        let projects: Vec<_> = directories
            .iter()
            .map(|directory| project::get_project_name(directory))
            .collect();
        self.resolve_project(projects.iter().map(String::as_str).collect(), name, None)
    }
}

/// Returns true if the text of `control` may have been in a prompt of `run`.
fn is_control_for_run(control: &Control, run: &AgentRun) -> bool {
    control.target == *run.id
        || control.project == run.project
            && run.task.as_ref() == Some(&control.target)
            && control.created <= run.started
}

/// Returns the ids of the messages that `runs` handled, and of the replies to them.
fn select_handled_messages(messages: &[MessageSummary], runs: &[&AgentRun]) -> Vec<MessageId> {
    let last_starts = runs.iter().fold(HashMap::default(), |mut starts, run| {
        let start = starts
            .entry((&*run.project, run.title.clone()))
            .or_insert(run.started);
        *start = run.started.max(*start);
        starts
    });
    let handled: HashSet<_> = messages
        .iter()
        .filter(|message| {
            let start =
                last_starts.get(&(&*message.project, AgentRun::format_title(&message.title)));
            start.is_some_and(|&start| message.time <= start)
        })
        .map(|message| message.id)
        .collect();
    let is_selected = |message: &&MessageSummary| {
        handled.contains(&message.id) || message.in_reply_to.is_some_and(|id| handled.contains(&id))
    };
    messages
        .iter()
        .filter(is_selected)
        .map(|message| message.id)
        .collect()
}
