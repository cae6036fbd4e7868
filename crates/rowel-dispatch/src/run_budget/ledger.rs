//! The temporary file through which nested runs share a budget with the process that has it.
//!
//! Its first line is the limit. Every other line is `RUN COST IS_UNKNOWN`, and replaces the earlier
//! lines of that run. A line is appended with one write, so the processes need no lock.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use rowel_store::RunId;
use tempfile::TempPath;

use super::RunSpend;

pub struct Ledger {
    path: PathBuf,
    reader: BufReader<File>,
    writer: File,
    /// The start of a line whose end has not been read yet.
    partial_line: String,
}

impl Ledger {
    /// Returns a new ledger, and the guard that deletes its file.
    pub fn create(directory: &Path, limit_usd: f64) -> io::Result<(Self, TempPath)> {
        let mut file = tempfile::Builder::new()
            .prefix("rowel-budget-")
            .tempfile_in(directory)?;
        writeln!(file, "{limit_usd}")?;
        let (ledger, _) = Self::open(file.path())?;
        Ok((ledger, file.into_temp_path()))
    }

    /// Returns the ledger and its limit in USD.
    pub fn open(path: &Path) -> io::Result<(Self, f64)> {
        let mut reader = BufReader::new(File::open(path)?);
        let mut first_line = String::new();
        reader.read_line(&mut first_line)?;
        let limit_usd = first_line.trim_end().parse().map_err(io::Error::other)?;
        let ledger = Self {
            path: path.to_owned(),
            reader,
            writer: File::options().append(true).open(path)?,
            partial_line: String::new(),
        };
        Ok((ledger, limit_usd))
    }

    pub fn get_path(&self) -> &Path {
        &self.path
    }

    pub fn append_entry(&self, run: &RunId, spend: RunSpend) {
        let line = format!("{run} {} {}\n", spend.cost_usd, spend.has_unknown_cost);
        if let Err(error) = (&self.writer).write_all(line.as_bytes()) {
            tracing::debug!(%error, "cannot write to the budget's ledger");
        }
    }

    /// Returns the entries since the last call, in order.
    pub fn read_new_entries(&mut self) -> Vec<(RunId, RunSpend)> {
        let mut entries = Vec::new();
        loop {
            if let Err(error) = self.reader.read_line(&mut self.partial_line) {
                tracing::debug!(%error, "cannot read the budget's ledger");
            }
            let Some(line) = self.partial_line.strip_suffix('\n') else {
                return entries;
            };
            entries.extend(parse_entry(line));
            self.partial_line.clear();
        }
    }
}

fn parse_entry(line: &str) -> Option<(RunId, RunSpend)> {
    let mut fields = line.split(' ');
    let run = fields.next()?.into();
    let spend = RunSpend {
        cost_usd: (fields.next()?.parse().ok()).filter(|cost: &f64| *cost >= 0.0)?,
        has_unknown_cost: fields.next()?.parse().ok()?,
    };
    Some((run, spend))
}
