//! The log of a detached run.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;

use rowel_core::{StrExt, redact_secrets};

use super::FeatureRunFiles;

const MAX_LOG_BYTES: u64 = 4 << 20;
const MAX_MESSAGE_BYTES: usize = 64 << 10;

/// A masked log that is rotated at 4 MiB. One older file is kept.
pub struct RunLog {
    files: FeatureRunFiles,
    file: File,
}

impl RunLog {
    /// Opens the log for appending. This process must be the feature's live run.
    pub fn open(files: FeatureRunFiles) -> io::Result<Self> {
        let file = OpenOptions::new()
            .create(true)
            .append(true)
            .mode(0o600)
            .open(files.get_log_path())?;
        Ok(Self { files, file })
    }

    /// Masks `message`, and appends each of its lines after the local time.
    pub fn append_message(&mut self, message: &str) -> io::Result<()> {
        let time = jiff::ZonedDateTime::now()
            .strftime("%Y-%m-%d %H:%M:%S")
            .to_string();
        let masked = redact_secrets(message);
        let text: String = masked
            .truncate_end(MAX_MESSAGE_BYTES)
            .lines()
            .map(|line| format!("{time} {line}\n"))
            .collect();
        if self.file.metadata()?.len() + text.len() as u64 > MAX_LOG_BYTES {
            self.files.rotate_log()?;
            *self = Self::open(self.files.clone())?;
        }
        self.file.write_all(text.as_bytes())
    }
}

#[cfg(test)]
mod tests {
    use rowel_store::Environment;

    use super::*;

    #[test]
    fn log_is_masked_and_rotated_at_its_limit() {
        let home = tempfile::tempdir().unwrap();
        let files = FeatureRunFiles::new(
            &Environment::new(home.path(), home.path()),
            &"A".parse().unwrap(),
        );
        let _lock = files.acquire_lock().unwrap();
        let mut log = RunLog::open(files.clone()).unwrap();
        log.file.set_len(MAX_LOG_BYTES - 10).unwrap();
        log.append_message("DB_PASS=hunter22\nsecond line").unwrap();
        let text = std::fs::read_to_string(files.get_log_path()).unwrap();
        let messages: Vec<_> = text.lines().map(|line| &line[20..]).collect();
        assert_eq!(messages, ["DB_PASS=[redacted]", "second line"]);
        let older_log = files.get_log_path().with_extension("log.1");
        assert_eq!(older_log.metadata().unwrap().len(), MAX_LOG_BYTES - 10);
    }
}
