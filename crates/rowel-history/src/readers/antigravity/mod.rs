//! Antigravity: a transcript and a database for each conversation.

mod database;
mod transcript;

use rowel_agents::paths::get_file_name;

use self::transcript::TranscriptParser;
use std::path::Path;

use super::jsonl;
use super::{Checkpoint, ReadError};
use crate::recorder::LogRecorder;

pub fn read_log(
    path: &Path,
    checkpoint: Option<&str>,
    recorder: &mut LogRecorder,
) -> Result<Checkpoint, ReadError> {
    if get_file_name(path).ends_with(".db") {
        return database::read_database(path, recorder).map(|()| None);
    }
    jsonl::read_file::<TranscriptParser>(path, checkpoint, recorder)
}
