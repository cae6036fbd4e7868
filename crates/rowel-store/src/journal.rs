//! The step journal, which lets a run resume after a crash.
//!
//! A run performs each side effect inside [`Journal::run_step`]. After a crash the same code runs
//! again from its start, and each finished step returns its recorded value instead of running.
//! Decisions between steps must therefore depend only on the run's input and on those values.
//!
//! A step's value is on disk before `run_step` returns. Values are stored verbatim until the run
//! has ended.

mod masking;

use std::fs::File;
use std::thread::sleep;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use rustix::process::{Pid, Signal, kill_process};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use self::masking::redact_strings;
use crate::state::{JournalKind, JournalStatus, JournaledRun};
use crate::{DataDirectory, Environment, Error, FileLock, JournalId, StateDatabase};

const CANCEL_TIMEOUT: Duration = Duration::from_secs(10);
const CANCEL_POLL_INTERVAL: Duration = Duration::from_millis(20);

/// A run that this process has locked. The lock is released on drop, or when the process exits.
pub struct Journal {
    id: JournalId,
    project: String,
    data_directory: DataDirectory,
    state: StateDatabase,
    _pid_lock: FileLock,
}

/// A step with its decoded value.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct JournalStep {
    /// The key, which is unique within the run.
    pub key: String,
    /// Greater than one if the step was interrupted and restarted.
    pub tries: u32,
    /// The start of the latest attempt.
    pub started_at: Timestamp,
    /// `None`, like `value`, until the step has finished.
    pub ended_at: Option<Timestamp>,
    /// The value that the step returned.
    pub value: Option<Value>,
}

impl Journal {
    /// Records and locks a new run of `kind` on `subject`, with its `input`.
    pub fn create_run(
        environment: &Environment,
        kind: JournalKind,
        subject: &str,
        input: &impl Serialize,
    ) -> Result<Self, Error> {
        let id = JournalId::generate()
            .map_err(Error::wrap_io("generate an id for the run of", subject))?;
        let journal = Self::lock_run(environment, &id)?;
        let run = JournaledRun {
            id,
            kind,
            subject: subject.to_owned(),
            status: JournalStatus::Running,
            started_at: Timestamp::now(),
            ended_at: None,
            progress: None,
        };
        journal.state.commit_durably(|| {
            journal
                .state
                .add_journal_entry(&journal.project, &run, &journal.encode_json(input)?)
        })?;
        Ok(journal)
    }

    /// Locks a paused or interrupted run.
    pub fn resume_run(environment: &Environment, id: &JournalId) -> Result<Self, Error> {
        // Before locking, so that only an existing id names a lock file.
        check_unfinished(Self::find_run(environment, id)?)?;
        let journal = Self::lock_run(environment, id)?;
        // Again, because another process may have ended the run in between.
        check_unfinished(journal.get_run()?)?;
        journal.state.commit_durably(|| {
            journal
                .state
                .set_journal_status(id, JournalStatus::Running, Timestamp::now())
        })?;
        Ok(journal)
    }

    /// Marks a run as cancelled, sends SIGTERM to the process that has locked it, and waits for its
    /// exit.
    pub fn cancel_run(environment: &Environment, id: &JournalId) -> Result<(), Error> {
        check_unfinished(Self::find_run(environment, id)?)?;
        match Self::lock_run(environment, id) {
            Err(Error::RunLocked { .. }) => {}
            journal => return journal?.end_run(JournalStatus::Cancelled),
        }
        let data_directory = DataDirectory::create_if_missing(environment)?;
        StateDatabase::open(&data_directory)?.set_journal_status(
            id,
            JournalStatus::Cancelled,
            Timestamp::now(),
        )?;
        if let Some(pid) = data_directory
            .get_lock_owner_pid(&get_lock_name(id))?
            .and_then(|pid| Pid::from_raw(pid as i32))
        {
            // It may have exited already; the loop below reports one that does not.
            if let Err(error) = kill_process(pid, Signal::TERM) {
                tracing::debug!(%id, ?pid, %error, "cannot send SIGTERM to the run");
            }
        }
        let deadline = Instant::now() + CANCEL_TIMEOUT;
        loop {
            match Self::lock_run(environment, id) {
                Err(Error::RunLocked { .. }) if Instant::now() < deadline => {
                    sleep(CANCEL_POLL_INTERVAL)
                }
                journal => return journal?.end_run(JournalStatus::Cancelled),
            }
        }
    }

    fn lock_run(environment: &Environment, id: &JournalId) -> Result<Self, Error> {
        let data_directory = DataDirectory::create_if_missing(environment)?;
        let pid_lock = data_directory.try_acquire_pid_lock(&get_lock_name(id))?;
        Ok(Self {
            _pid_lock: pid_lock.ok_or_else(|| Error::RunLocked { id: id.clone() })?,
            id: id.clone(),
            project: environment.get_project_key(),
            state: StateDatabase::open(&data_directory)?,
            data_directory,
        })
    }

    /// Opens the file whose lock this run's child processes inherit.
    pub fn open_inherited_lock_file(&self) -> Result<File, Error> {
        self.data_directory
            .open_inherited_lock_file(&get_lock_name(&self.id))
    }

    /// Returns the run's id.
    pub fn id(&self) -> &JournalId {
        &self.id
    }

    /// Reads the run's current record. Another process may have cancelled it.
    pub fn get_run(&self) -> Result<JournaledRun, Error> {
        self.state
            .find_journal_entry(&self.project, &self.id)?
            .ok_or_else(|| Error::UnknownRun {
                id: self.id.clone(),
            })
    }

    /// Returns the input that was passed to [`Self::create_run`].
    pub fn get_input<T: DeserializeOwned>(&self) -> Result<T, Error> {
        Self::decode_json(&self.id, &self.state.get_journal_input(&self.id)?)
    }

    /// Returns the recorded value of `key`, or else runs `step` and records its value. An `Err` is
    /// not recorded.
    pub async fn run_step<T, E>(
        &self,
        key: &str,
        step: impl AsyncFnOnce() -> Result<T, E>,
    ) -> Result<T, E>
    where
        T: Serialize + DeserializeOwned,
        E: From<Error>,
    {
        if let Some(value) = self.get_step_value(key)? {
            tracing::trace!(run_id = %self.id, key, "replaying a finished step");
            return Ok(value);
        }
        self.state.start_step(&self.id, key, Timestamp::now())?;
        let value = step().await?;
        self.finish_step(key, &value)?;
        Ok(value)
    }

    fn finish_step(&self, key: &str, value: &impl Serialize) -> Result<(), Error> {
        let json = self.encode_json(value)?;
        self.state.commit_durably(|| {
            self.state
                .finish_step(&self.id, key, &json, Timestamp::now())
        })
    }

    /// Returns `None` unless the step has finished.
    pub fn get_step_value<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>, Error> {
        self.state
            .get_step_value(&self.id, key)?
            .map(|value| Self::decode_json(&self.id, &value))
            .transpose()
    }

    /// Records `value` under `key`, replacing any earlier value.
    pub fn set_step_value(&self, key: &str, value: &impl Serialize) -> Result<(), Error> {
        self.state.start_step(&self.id, key, Timestamp::now())?;
        self.finish_step(key, value)
    }

    /// Stores the summary that run lists show.
    pub fn set_progress(&self, progress: &impl Serialize) -> Result<(), Error> {
        self.state
            .set_journal_progress(&self.id, &self.encode_json(progress)?)
    }

    /// Sets the status, unless it is already final. A `Running` or `Paused` run can be resumed.
    ///
    /// If the status is then final, masks the secrets in the run's record, which nothing replays
    /// any more.
    pub fn end_run(&self, status: JournalStatus) -> Result<(), Error> {
        let (is_final, is_masked) = self.state.commit_durably(|| {
            self.state
                .set_journal_status(&self.id, status, Timestamp::now())?;
            let is_final = self.get_run()?.status.is_final();
            Ok((is_final, is_final && self.state.redact_journal(&self.id)?))
        })?;
        tracing::debug!(run_id = %self.id, %status, "run ended");
        if is_masked {
            self.state.purge_overwritten_text();
        }
        if is_final {
            self.data_directory
                .remove_pid_lock(&get_lock_name(&self.id))?;
        }
        Ok(())
    }

    fn encode_json(&self, value: &impl Serialize) -> Result<String, Error> {
        serde_json::to_string(value).map_err(|source| Error::InvalidRecord {
            id: self.id.clone(),
            source,
        })
    }

    /// Parses `json`, a value that the run `id` has recorded.
    pub fn decode_json<T: DeserializeOwned>(id: &JournalId, json: &str) -> Result<T, Error> {
        serde_json::from_str(json).map_err(|source| Error::InvalidRecord {
            id: id.clone(),
            source,
        })
    }
}

/// Queries on the current project's runs. They take no lock.
impl Journal {
    /// Returns the run `id`, or fails with [`Error::UnknownRun`].
    pub fn find_run(environment: &Environment, id: &JournalId) -> Result<JournaledRun, Error> {
        let run = StateDatabase::read_or_default(environment, |state| {
            state.find_journal_entry(&environment.get_project_key(), id)
        })?;
        run.ok_or_else(|| Error::UnknownRun { id: id.clone() })
    }

    /// Returns the runs of `kind`, on `subject` if one is given, newest first.
    pub fn list_runs(
        environment: &Environment,
        kind: JournalKind,
        subject: Option<&str>,
    ) -> Result<Vec<JournaledRun>, Error> {
        StateDatabase::read_or_default(environment, |state| {
            state.list_journal_entries(&environment.get_project_key(), kind, subject)
        })
    }

    /// Returns true if `run` has the status `Running` but no process has locked it.
    pub fn is_interrupted(environment: &Environment, run: &JournaledRun) -> Result<bool, Error> {
        Ok(run.status == JournalStatus::Running
            && DataDirectory::create_if_missing(environment)?
                .get_lock_owner_pid(&get_lock_name(&run.id))?
                .is_none())
    }

    /// Returns true if the process of the run `id`, or one of its children, has not exited yet.
    pub fn has_live_processes(environment: &Environment, id: &JournalId) -> Result<bool, Error> {
        DataDirectory::from_environment(environment).is_inherited_lock_held(&get_lock_name(id))
    }

    /// Returns the steps in the order in which they first started.
    pub fn list_steps(
        environment: &Environment,
        id: &JournalId,
    ) -> Result<Vec<JournalStep>, Error> {
        let steps =
            StateDatabase::read_or_default(environment, |state| state.list_journal_steps(id))?
                .into_iter()
                .map(|step| {
                    Ok(JournalStep {
                        value: step
                            .value
                            .map(|value| Self::decode_json(id, &value))
                            .transpose()?,
                        key: step.key,
                        tries: step.tries,
                        started_at: step.started_at,
                        ended_at: step.ended_at,
                    })
                });
        steps.collect()
    }
}

fn check_unfinished(JournaledRun { id, status, .. }: JournaledRun) -> Result<(), Error> {
    if status.is_final() {
        Err(Error::RunEnded { id, status })
    } else {
        Ok(())
    }
}

fn get_lock_name(id: &JournalId) -> String {
    format!("flow-{id}")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_journal() -> (tempfile::TempDir, Environment, Journal) {
        let home = tempfile::tempdir().unwrap();
        let environment = Environment::new(home.path(), home.path().join("shop"));
        let journal =
            Journal::create_run(&environment, JournalKind::Next, "0101", &["input"]).unwrap();
        (home, environment, journal)
    }

    async fn record_value(journal: &Journal, key: &str, value: Option<u32>) -> Option<u32> {
        let step = async || {
            tokio::task::yield_now().await;
            Ok::<_, Error>(value)
        };
        journal.run_step(key, step).await.unwrap()
    }

    #[tokio::test]
    async fn resume_reruns_only_unfinished_steps() {
        let (_home, environment, journal) = create_journal();
        tokio::join!(
            record_value(&journal, "one", Some(1)),
            record_value(&journal, "null", None)
        );
        journal
            .run_step("failed", async || Err::<(), _>(Error::NoHome))
            .await
            .unwrap_err();
        let id = journal.id().to_owned();
        drop(journal);

        let journal = Journal::resume_run(&environment, &id).unwrap();
        assert_eq!(journal.get_input::<Vec<String>>().unwrap(), ["input"]);
        for (key, expected) in [("one", Some(1)), ("null", None), ("failed", Some(2))] {
            assert_eq!(
                record_value(&journal, key, Some(2)).await,
                expected,
                "{key}"
            );
        }
        let steps = Journal::list_steps(&environment, &id).unwrap();
        let tries: Vec<_> = steps
            .iter()
            .map(|step| (step.key.as_str(), step.tries))
            .collect();
        assert_eq!(tries, [("one", 1), ("null", 1), ("failed", 2)]);
    }

    #[test]
    fn locked_or_ended_run_is_not_resumed() {
        let (_home, environment, journal) = create_journal();
        assert!(matches!(
            Journal::resume_run(&environment, journal.id()),
            Err(Error::RunLocked { .. })
        ));
        journal.end_run(JournalStatus::Failed).unwrap();
        assert!(matches!(
            Journal::resume_run(&environment, journal.id()),
            Err(Error::RunEnded { .. })
        ));
        assert!(
            !journal
                .data_directory
                .join(&format!("{}.lock", get_lock_name(journal.id())))
                .exists()
        );
    }

    #[test]
    fn runs_are_listed_by_project_kind_and_subject() {
        let (home, environment, first) = create_journal();
        let second = Journal::create_run(&environment, JournalKind::Next, "0101", &()).unwrap();
        let other_project = environment.with_cwd(home.path().join("blog"));
        Journal::create_run(&other_project, JournalKind::Next, "0101", &()).unwrap();
        Journal::create_run(&environment, JournalKind::Feature, "0101", &()).unwrap();
        Journal::create_run(&environment, JournalKind::Next, "0102", &()).unwrap();
        let runs = Journal::list_runs(&environment, JournalKind::Next, Some("0101")).unwrap();
        assert_eq!(
            runs.iter().map(|run| &run.id).collect::<Vec<_>>(),
            [second.id(), first.id()]
        );
        assert!(matches!(
            Journal::resume_run(&other_project, second.id()),
            Err(Error::UnknownRun { .. })
        ));
    }

    #[test]
    fn values_are_masked_only_after_run_ends() {
        let (_home, _environment, journal) = create_journal();
        let get_value = || {
            journal
                .get_step_value::<[String; 2]>("answer")
                .unwrap()
                .unwrap()
        };
        journal
            .set_step_value("answer", &["DB_PASS=hunter22", "text"])
            .unwrap();
        assert_eq!(get_value(), ["DB_PASS=hunter22", "text"]);
        journal.end_run(JournalStatus::Done).unwrap();
        assert_eq!(get_value(), ["DB_PASS=[redacted]", "text"]);
    }
}
