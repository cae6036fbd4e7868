//! Resolves the names in a [`HistorySelection`] to sessions, projects and runs.

use std::path::Path;

use foldhash::HashMap;
use rowel_agents::paths::{get_file_name, get_file_stem};

use crate::error::SelectionItemKind;
use crate::ids::{LogId, SessionId};
use crate::name_match::{find_projects_by_suffix, has_id_prefix, require_single_match};
use crate::run_index::TaskRef;
use crate::scope::QueryScope;
use crate::session_row::SessionRow;
use crate::{Error, History, HistorySelection, project, replace_empty_label};

/// Returns the label of the session's group in an analysis by project.
fn get_project_label(session: &SessionRow) -> &str {
    replace_empty_label(session.project.as_deref().unwrap_or_default())
}

impl History {
    /// Starts a snapshot and returns the sessions and time ranges in it that `selection` matches.
    pub(crate) fn resolve_scope(
        &self,
        selection: &HistorySelection,
    ) -> Result<QueryScope<'_>, Error> {
        let mut scope =
            self.load_scope(selection.to_millisecond_range()?, selection.zone.clone())?;
        scope.retain_sessions(|_, session| {
            selection.sources.is_empty() || selection.sources.contains(&session.source)
        });
        if let Some(name) = &selection.session {
            let id = self.find_session(&scope, name)?;
            scope.named_session_id = Some(id);
            scope.retain_with_subagents(vec![id]);
        }
        if let Some(glob) = &selection.session_glob {
            scope.retain_with_subagents(self.find_sessions_by_glob(&scope, glob)?);
        }
        if let Some(name) = &selection.project {
            let project = self.find_project(&scope, name)?;
            scope.retain_sessions(|_, session| get_project_label(session) == project);
            scope.project = Some(project);
        }
        if selection.run.is_some() || selection.task.is_some() {
            let runs = self.get_run_index(&scope);
            let ancestor = selection
                .run
                .as_deref()
                .map(|name| runs.find_run(name))
                .transpose()?;
            let project = self.environment.find_project_root().to_string_lossy();
            let task = selection.task.as_deref().map(|id| TaskRef {
                id,
                project: &project,
            });
            scope.retain_runs(&runs, |run| runs.is_in_subtree(run, ancestor, task));
        }
        tracing::debug!(session_count = scope.iter_selected_sessions().count(), span = ?scope.span, "resolved the selection");
        Ok(scope)
    }

    fn find_session(&self, scope: &QueryScope, name: &str) -> Result<SessionId, Error> {
        let find_matching = |is_match: &dyn Fn(&str) -> bool| -> Vec<_> {
            scope
                .iter_selected_sessions()
                .filter(|(_, session)| is_match(&session.name))
                .map(|(id, _)| id)
                .collect()
        };
        let mut candidates = find_matching(&|id| id == name);
        if candidates.is_empty() {
            let has_stem = |path: &Path| {
                path.file_stem().is_some_and(|stem| stem == name) || get_file_stem(path) == name
            };
            candidates = self.find_sessions_in_logs(scope, has_stem)?;
        }
        if candidates.is_empty() {
            candidates = find_matching(&|id| has_id_prefix(id, name));
        }
        require_single_match(SelectionItemKind::Session, name, candidates, |&id| {
            format!(
                "{} ({})",
                scope.get_session(id).name,
                scope.get_session(id).source
            )
        })
    }

    fn find_sessions_by_glob(
        &self,
        scope: &QueryScope,
        glob: &str,
    ) -> Result<Vec<SessionId>, Error> {
        let matcher = globset::Glob::new(glob)
            .map_err(Error::InvalidGlob)?
            .compile_matcher();
        let relative_matcher =
            globset::Glob::new(&self.environment.resolve_path(glob).to_string_lossy())
                .map_err(Error::InvalidGlob)?
                .compile_matcher();
        let is_match = |path: &Path| {
            matcher.is_match(path)
                || relative_matcher.is_match(path)
                || matcher.is_match(get_file_name(path))
        };
        let mut candidates = self.find_sessions_in_logs(scope, is_match)?;
        candidates.extend(
            scope
                .iter_selected_sessions()
                .filter(|(_, session)| matcher.is_match(&session.name))
                .map(|(id, _)| id),
        );
        if candidates.is_empty() {
            Err(Error::NoMatch {
                kind: SelectionItemKind::Session,
                name: glob.to_owned(),
            })
        } else {
            Ok(candidates)
        }
    }

    fn find_sessions_in_logs(
        &self,
        scope: &QueryScope,
        is_match: impl Fn(&Path) -> bool,
    ) -> Result<Vec<SessionId>, Error> {
        let logs = self.load_log_paths()?;
        let logs: Vec<_> = logs
            .iter()
            .filter(|(_, path)| is_match(Path::new(path)))
            .map(|(id, _)| id.to_string())
            .collect();
        if logs.is_empty() {
            return Ok(Vec::new());
        }
        let where_clause = format!(
            "WHERE log IN ({}) AND hold != {}",
            logs.join(","),
            crate::records::Ownership::Relayed as i64
        );
        let mut statement = self
            .db
            .prepare(&format!("SELECT session FROM requests {where_clause} UNION SELECT session FROM events {where_clause}"))?;
        let ids = statement
            .query_map([], |row| row.get(0))?
            .collect::<Result<Vec<_>, _>>()?;
        Ok(ids
            .into_iter()
            .filter(|&id| scope.is_session_selected(id))
            .collect())
    }

    pub(crate) fn load_log_paths(&self) -> rusqlite::Result<HashMap<LogId, String>> {
        self.db
            .prepare("SELECT id, path FROM logs")?
            .query_map([], |row| row.try_into())?
            .collect()
    }

    fn find_project(&self, scope: &QueryScope, name: &str) -> Result<String, Error> {
        let sessions = || scope.iter_all_sessions().map(|(_, session)| session);
        let directory = self.environment.resolve_path(name);
        let in_directory = sessions().find(|session| session.cwd.as_deref() == directory.to_str());
        let projects = sessions().map(get_project_label).collect();
        self.resolve_project(
            projects,
            name,
            in_directory.and_then(|session| session.project.as_deref()),
        )
    }

    /// Resolves `name` to one of `projects`.
    ///
    /// `directory_project` is the project of a session whose working directory is `name`.
    pub(crate) fn resolve_project<'p>(
        &self,
        mut projects: Vec<&'p str>,
        name: &'p str,
        directory_project: Option<&'p str>,
    ) -> Result<String, Error> {
        projects.sort_unstable();
        projects.dedup();
        let mut candidates = find_projects_by_suffix(&projects, name);
        if projects.contains(&name) {
            candidates = vec![name];
        } else if let Some(project) = directory_project {
            candidates = vec![project];
        } else if candidates.is_empty()
            && let Ok(directory) = self.environment.resolve_path(name).canonicalize()
        {
            let project = project::get_project_name(&directory.to_string_lossy());
            candidates.extend(projects.iter().find(|known| **known == project));
        }
        require_single_match(SelectionItemKind::Project, name, candidates, |project| {
            project.to_string()
        })
        .map(str::to_owned)
    }
}
