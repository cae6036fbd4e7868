//! Executes the actions that have external effects: shell commands, agents and files.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rowel_dispatch::{DEFAULT_TIMEOUT, Dispatcher, Job, RunReport};
use rowel_git::Repository;
use rowel_policy::AgentOutcome;
use rowel_process::{SHELL, ShellResult};
use rowel_store::file::{self, AtomicFile, NewFilePermissions, read_text};

use crate::action::{AgentAction, ShellAction};
use crate::event::WorkflowEvent;
use crate::option_parser::parse_timeout;
use crate::record::StepResult;
use crate::template::{MAX_VALUE_BYTES, Template, TemplateScope, validate_variable};

/// The size of the tail of an agent's output that the trace stores.
const MAX_TRACED_OUTPUT_BYTES: usize = 4 << 10;

/// An `Err` means that the action could not be executed or its result could not be determined.
type Result<T> = std::result::Result<T, String>;

pub struct ActionRunner<'e> {
    pub dispatcher: &'e Dispatcher,
    pub scope: &'e TemplateScope<'e>,
    pub on_event: &'e dyn Fn(WorkflowEvent),
}

impl ActionRunner<'_> {
    pub async fn run_shell_action(
        &self,
        ShellAction {
            script,
            cwd,
            timeout,
            ..
        }: &ShellAction,
    ) -> Result<StepResult> {
        let variables = self
            .scope
            .variables
            .clone()
            .into_iter()
            .chain(script.render_variables(self.scope)?);
        let timeout = self.render_timeout(timeout)?.unwrap_or(DEFAULT_TIMEOUT);
        let shell_result = self
            .run_script(
                &script.text,
                &self.resolve_directory(cwd)?,
                variables.collect(),
                timeout,
            )
            .await?;
        let result = match shell_result.exit_code {
            Some(0) => StepResult::default(),
            Some(code) => StepResult::from_failure(format!("exit code {code}")),
            None if shell_result.timed_out => {
                StepResult::from_execution_error(format!("timed out after {timeout:?}"))
            }
            None => StepResult::from_execution_error("terminated by a signal".into()),
        };
        Ok(StepResult {
            output: shell_result.output,
            ..result
        })
    }

    /// Runs an `agent.run` action. `tree_before` is the output of [`Self::hash_tree`] if
    /// `requireDiff` is set.
    pub async fn run_agent_action(
        &self,
        action: &AgentAction,
        tree_before: Option<&str>,
    ) -> Result<StepResult> {
        let cwd = self.resolve_directory(&action.cwd)?;
        let answer_file = self
            .render_option(&action.answer_file)?
            .map(|path| cwd.join(path));
        let report = self.dispatch_job(action, &cwd).await;
        // A failure deletes the answer file, so that a stale one is not mistaken for this run's.
        let discard_answer = |error| {
            if let Some(path) = &answer_file {
                remove_answer(path);
            }
            error
        };
        let report = report.map_err(discard_answer)?;
        let verification = self
            .verify_agent_result(action, &report, tree_before, &cwd, answer_file.as_deref())
            .await;
        let result = verification
            .map_err(discard_answer)
            .map_or_else(StepResult::from_failure, |()| StepResult::default());
        Ok(StepResult {
            output: report.stdout.read_tail(MAX_TRACED_OUTPUT_BYTES),
            agent_run: Some(report.run_id),
            ..result
        })
    }

    async fn dispatch_job(&self, action: &AgentAction, cwd: &Path) -> Result<RunReport> {
        let job = Job {
            prompt: action.input.render_text(self.scope)?,
            role: Some(action.role.render_text(self.scope)?),
            agent: self.render_option(&action.agent)?,
            model: self.render_option(&action.model)?,
            task: self
                .render_option(&action.task)?
                .or_else(|| self.scope.variables.get("wbs").cloned()),
            resumes_last_session: action.resumes_last_session,
            cwd: Some(cwd.to_owned()),
            timeout: self.render_timeout(&action.timeout)?,
            ..Job::default()
        };
        let report = self
            .dispatcher
            .run_job(&job, &mut |event| {
                (self.on_event)(WorkflowEvent::Agent(event))
            })
            .await;
        report.map_err(|error| rowel_core::format_error_chain(&error))
    }

    async fn verify_agent_result(
        &self,
        action: &AgentAction,
        report: &RunReport,
        tree_before: Option<&str>,
        cwd: &Path,
        answer_file: Option<&Path>,
    ) -> Result<()> {
        let RunReport {
            outcome,
            resolved,
            error,
            ..
        } = report;
        if *outcome != AgentOutcome::Ok {
            let message = error.as_deref().unwrap_or_default();
            return Err(format!(
                "{} did not finish ({outcome}): {message}",
                resolved.executor
            ));
        }
        if let Some(before) = tree_before
            && before == self.hash_tree(action).await?.output
        {
            return Err(format!("{} changed no file", resolved.executor));
        }
        if let Some(path) = answer_file {
            save_answer(report, path)
                .map_err(|error| format!("cannot write {}: {error}", path.display()))?;
        }
        match self.render_option(&action.expect_file)? {
            Some(path) if !cwd.join(&path).exists() => {
                Err(format!("{} did not create {path}", resolved.executor))
            }
            _ => Ok(()),
        }
    }

    /// Returns a hash of all files that git would track, except task, feature and rowel files, as
    /// the output.
    pub async fn hash_tree(&self, action: &AgentAction) -> Result<StepResult> {
        let plan = self.dispatcher.settings.plan.clone().unwrap_or_default();
        let directories = plan
            .tasks
            .iter()
            .chain([&plan.features])
            .map(|directory| directory.as_str());

        let excluded_paths: Vec<_> = directories
            .chain([".rowel", ".spur"])
            .map(|directory| format!(":/{directory}/*"))
            .collect();
        let git = self
            .dispatcher
            .create_git_context(&self.resolve_directory(&action.cwd)?);
        let tree = async {
            Repository::discover(git)
                .await?
                .create_snapshot(&excluded_paths)
                .await
        }
        .await;
        let tree =
            tree.map_err(|error| format!("requireDiff needs git and a repository: {error}"))?;
        Ok(StepResult {
            output: tree.to_string(),
            ..StepResult::default()
        })
    }

    pub fn check_file_exists(&self, path: &Template, negate: bool) -> Result<StepResult> {
        Ok(match (self.resolve_path(path)?.exists(), negate) {
            (true, true) => StepResult::from_failure("file exists".into()),
            (false, false) => StepResult::from_failure("file does not exist".into()),
            _ => StepResult::default(),
        })
    }

    pub fn read_file(
        &self,
        path: &Template,
        variable: Option<&str>,
        trim: bool,
    ) -> Result<StepResult> {
        let text = read_text(&self.resolve_path(path)?, MAX_VALUE_BYTES)
            .map_err(|error| error.to_string())?;
        let text = if trim {
            text.trim_end().to_owned()
        } else {
            text
        };
        match variable {
            Some(name) => {
                validate_variable(name, &text).map_err(|error| error.to_string())?;
                Ok(StepResult::from_assignment(name, text))
            }
            None => Ok(StepResult {
                output: text,
                ..StepResult::default()
            }),
        }
    }

    async fn run_script(
        &self,
        script: &str,
        cwd: &Path,
        variables: Vec<(String, String)>,
        timeout: Duration,
    ) -> Result<ShellResult> {
        let Dispatcher {
            environment,
            cancellation,
            inherited_lock,
            ..
        } = self.dispatcher;
        let mut shell = rowel_process::create_command(SHELL, &environment.with_cwd(cwd));
        shell.envs(variables);
        let shell_result =
            rowel_process::run_shell(shell, script, timeout, cancellation, inherited_lock).await;
        shell_result.map_err(|error| format!("cannot start a shell: {error}"))
    }

    /// Renders `option`. An empty result is `None`, so that a variable can leave the option unset.
    fn render_option(&self, option: &Option<Template>) -> Result<Option<String>> {
        let text = option
            .as_ref()
            .map(|template| template.render_text(self.scope))
            .transpose()?;
        Ok(text.filter(|text| !text.is_empty()))
    }

    fn render_timeout(&self, option: &Option<Template>) -> Result<Option<Duration>> {
        let text = self.render_option(option)?;
        text.as_deref().map(parse_timeout).transpose()
    }

    fn resolve_path(&self, path: &Template) -> Result<PathBuf> {
        Ok(self
            .scope
            .environment
            .resolve_path(path.render_text(self.scope)?))
    }

    fn resolve_directory(&self, option: &Option<Template>) -> Result<PathBuf> {
        let directory = self
            .scope
            .environment
            .resolve_path(self.render_option(option)?.unwrap_or_default());
        if directory.is_dir() {
            Ok(directory)
        } else {
            Err(format!("{} is not a directory", directory.display()))
        }
    }
}

/// Replaces the file at `path`, or the target of a link there, atomically.
fn save_answer(report: &RunReport, path: &Path) -> io::Result<()> {
    if path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
        // A device or a pipe must not be replaced.
        return write!(File::create(path)?, "{}", report.stdout);
    }
    let target = file::resolve_links(path)?;
    file::remove_stale_temp_files(file::get_parent_directory(&target));
    let mut temp_file = AtomicFile::create_empty(&target, NewFilePermissions::Anyone)?;
    write!(temp_file, "{}", report.stdout)?;
    temp_file.persist()
}

/// Removes the regular file at `path`. If `path` is a link, removes its target and keeps the link.
fn remove_answer(path: &Path) {
    if path.is_file()
        && let Err(error) = path.canonicalize().and_then(fs::remove_file)
    {
        tracing::warn!(?path, %error, "cannot remove the previous answer");
    }
}
