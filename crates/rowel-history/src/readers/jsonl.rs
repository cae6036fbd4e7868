//! Reads JSON Lines, plain or compressed, and resumes from the last import's checkpoint.

use std::fs::File;
use std::io::ErrorKind::{InvalidInput, Other, UnexpectedEof};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::LazyLock;

use memchr::memmem::Finder;
use rowel_agents::paths::get_file_stem;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use super::compression::{is_compressed, open_decompressed};
use super::{Checkpoint, READERS_VERSION, ReadError};
use crate::json::{JsonFields, decode_utf8_lossy};
use crate::recorder::{LogRecorder, RecorderState};
use crate::records::SessionRecord;

const MAX_LINE_BYTES: usize = 128 << 20;
const MAX_PREFIX_BYTES: u64 = 8 << 10;
const FINGERPRINT_SAMPLE_BYTES: usize = 2 << 10;
const READ_BUFFER_BYTES: usize = 128 << 10;

/// A parser for one JSON Lines format. Its state is stored in checkpoints, so it must hold no
/// unredacted text.
pub trait LineParser: Default + Serialize + DeserializeOwned {
    /// The values of `type` whose records must have the expected shape.
    const STRICT_RECORD_TYPES: &[&str];

    /// Parses `line`, and returns whether its record type is recognized.
    fn parse_line(
        &mut self,
        line: &str,
        path: &Path,
        recorder: &mut LogRecorder,
    ) -> serde_json::Result<bool>;

    /// Sets the session from `path` and adjacent files, before the first line is parsed.
    fn init_session(&mut self, path: &Path, recorder: &mut LogRecorder) {
        recorder.set_session(SessionRecord {
            name: get_file_stem(path).to_owned(),
            ..SessionRecord::default()
        });
    }
}

#[derive(Serialize, Deserialize)]
struct JsonlCheckpoint<R, P> {
    version: i64,
    offset: u64,
    fingerprint: u64,
    #[serde(rename = "cursor")]
    recorder: R,
    parser: P,
}

pub fn read_file<P: LineParser>(
    path: &Path,
    checkpoint: Option<&str>,
    recorder: &mut LogRecorder,
) -> Result<Checkpoint, ReadError> {
    if is_compressed(path) {
        read_stream(
            &mut create_parser::<P>(path, recorder),
            open_decompressed(path)?,
            path,
            recorder,
        )?;
        return Ok(None);
    }
    let mut file = File::open(path)?;
    let saved = checkpoint.and_then(|state| parse_valid_checkpoint::<P>(state, &file));
    if checkpoint.is_some() && saved.is_none() {
        tracing::debug!(
            ?path,
            "checkpoint does not match the log; reading from the start"
        );
    }
    let (mut parser, start) = match saved {
        Some(saved) => {
            recorder.state = saved.recorder;
            (saved.parser, saved.offset)
        }
        None => (create_parser::<P>(path, recorder), 0),
    };
    file.seek(SeekFrom::Start(start))?;
    let create_checkpoint = |parser: &P, offset, recorder: &LogRecorder| {
        let fingerprint = compute_fingerprint(&file, offset)?;
        let saved = JsonlCheckpoint {
            version: READERS_VERSION,
            offset,
            fingerprint,
            recorder: &recorder.state,
            parser,
        };
        io::Result::Ok(Some(serde_json::to_string(&saved)?))
    };
    let mut offset = start;
    let rest = for_each_line(&file, |line, length| {
        offset += length as u64;
        recorder.add_bytes_read(length);
        process_line(&mut parser, line, path, recorder);
        if recorder.is_full() {
            recorder.flush_batch(create_checkpoint(&parser, offset, recorder)?)
        } else {
            Ok(())
        }
    })?;
    // Taken before the unterminated last line, which the next import reads again.
    let checkpoint = create_checkpoint(&parser, offset, recorder)?;
    process_line_if_complete(&mut parser, &rest, path, recorder);
    Ok(checkpoint)
}

/// Returns the first [`MAX_PREFIX_BYTES`] of `path`, or an empty string if it cannot be read.
pub fn read_prefix(path: &Path) -> String {
    let mut bytes = Vec::new();
    if let Err(error) =
        File::open(path).and_then(|file| file.take(MAX_PREFIX_BYTES).read_to_end(&mut bytes))
    {
        super::log_skipped_file(path, &error);
    }
    trim_line(&decode_utf8_lossy(&bytes)).to_owned()
}

fn create_parser<P: LineParser>(path: &Path, recorder: &mut LogRecorder) -> P {
    let mut parser = P::default();
    parser.init_session(path, recorder);
    parser
}

/// Reads lines from a stream that cannot be resumed at an offset, such as a compressed file.
pub fn read_stream<P: LineParser>(
    parser: &mut P,
    stream: impl Read,
    path: &Path,
    recorder: &mut LogRecorder,
) -> io::Result<()> {
    let result = for_each_line(stream, |line, _| {
        process_line(parser, line, path, recorder);
        if recorder.is_full() {
            recorder.flush_batch(None)
        } else {
            Ok(())
        }
    });
    match result {
        Ok(rest) => process_line_if_complete(parser, &rest, path, recorder),
        // dsh appends frames to its log, and may be in the middle of one.
        Err(error)
            if error.kind() == UnexpectedEof
                && path.extension().is_some_and(|suffix| suffix == "zstd") =>
        {
            tracing::debug!(?path, "skipping an incomplete last zstd frame");
        }
        Err(error) if matches!(error.kind(), UnexpectedEof | InvalidInput | Other) => {
            recorder.state.line += 1;
            recorder.record_parse_error(&format!("and all subsequent lines: {error}"));
        }
        Err(error) => return Err(error),
    }
    Ok(())
}

/// Parses the checkpoint `state`. Returns `None` unless `file` has grown and its fingerprint still
/// matches.
fn parse_valid_checkpoint<P: LineParser>(
    state: &str,
    file: &File,
) -> Option<JsonlCheckpoint<RecorderState, P>> {
    let checkpoint: JsonlCheckpoint<RecorderState, P> = serde_json::from_str(state).ok()?;
    let is_valid = checkpoint.version == READERS_VERSION
        && checkpoint.offset < file.metadata().ok()?.len()
        && checkpoint.fingerprint == compute_fingerprint(file, checkpoint.offset).ok()?;
    is_valid.then_some(checkpoint)
}

/// Hashes the first and the last bytes before `offset`.
fn compute_fingerprint(file: &File, offset: u64) -> io::Result<u64> {
    let mut buffer = [0; FINGERPRINT_SAMPLE_BYTES];
    let sample = &mut buffer[..offset.min(FINGERPRINT_SAMPLE_BYTES as u64) as usize];
    let mut hasher = Xxh3::new();
    for start in [0, offset - sample.len() as u64] {
        file.read_exact_at(sample, start)?;
        hasher.update(sample);
    }
    Ok(hasher.digest())
}

/// Calls `visit` with each terminated line and its length in the file, and returns the unterminated
/// remainder.
///
/// A line longer than [`MAX_LINE_BYTES`] is passed as `None`. Only lines that span two reads are
/// copied.
fn for_each_line(
    reader: impl Read,
    mut visit: impl FnMut(Option<&[u8]>, usize) -> io::Result<()>,
) -> io::Result<Vec<u8>> {
    let mut reader = BufReader::with_capacity(READ_BUFFER_BYTES, reader);
    let mut partial = Vec::new();
    let mut partial_length = 0;
    loop {
        let chunk = reader.fill_buf()?;
        if chunk.is_empty() {
            return Ok(partial);
        }
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', chunk) {
            let segment = &chunk[start..end];
            start = end + 1;
            if partial_length == 0 {
                visit(Some(segment), segment.len() + 1)?;
                continue;
            }
            partial.extend_from_slice(segment);
            let length = std::mem::take(&mut partial_length) + segment.len();
            visit((length <= MAX_LINE_BYTES).then_some(&partial), length + 1)?;
            partial.clear();
        }
        partial_length += chunk.len() - start;
        if partial_length <= MAX_LINE_BYTES {
            partial.extend_from_slice(&chunk[start..]);
        }
        let length = chunk.len();
        reader.consume(length);
    }
}

fn process_line_if_complete<P: LineParser>(
    parser: &mut P,
    rest: &[u8],
    path: &Path,
    recorder: &mut LogRecorder,
) {
    let text = decode_utf8_lossy(rest);
    if is_complete_json(trim_line(&text)) || has_cr_line_endings(trim_line(&text)) {
        process_line(parser, Some(rest), path, recorder);
    }
}

fn is_complete_json(record: &str) -> bool {
    serde_json::from_str::<IgnoredAny>(record).is_ok()
}

/// Returns whether `line` is several records separated by carriage returns.
fn has_cr_line_endings(line: &str) -> bool {
    line.split_once('\r')
        .is_some_and(|(first, _)| is_complete_json(first))
}

/// Trims whitespace, a byte-order mark, and the NUL bytes that a crash can leave before a record.
fn trim_line(line: &str) -> &str {
    line.trim_start_matches(['\u{feff}', '\0']).trim_ascii()
}

/// Passes `line` to `parser`, and updates the parse statistics. `None` is a line that is too long.
pub fn process_line<P: LineParser>(
    parser: &mut P,
    line: Option<&[u8]>,
    path: &Path,
    recorder: &mut LogRecorder,
) {
    recorder.state.line += 1;
    let Some(line) = line.map(decode_utf8_lossy) else {
        return recorder.record_parse_error("longer than 128 MiB");
    };
    let line = trim_line(&line);
    if line.is_empty() {
        return;
    }
    let has_unknown_type = || {
        let kind = serde_json::from_str::<JsonFields>(line)
            .map(|fields| fields.find_first_field(&["type"]).to_text());
        kind.is_ok_and(|kind| !kind.is_empty() && !P::STRICT_RECORD_TYPES.contains(&&*kind))
    };
    match parser.parse_line(line, path, recorder) {
        Ok(true) => recorder.state.stats.recognized_count += 1,
        Ok(false) => count_unknown_line(line, recorder),
        Err(error) if error.is_data() && has_unknown_type() => count_unknown_line(line, recorder),
        Err(_) if has_cr_line_endings(line) => {
            recorder.record_parse_error("unsupported line ending CR; use LF or CRLF")
        }
        Err(error) => recorder.record_parse_error(&describe_json_error(&error)),
    }
}

fn count_unknown_line(line: &str, recorder: &mut LogRecorder) {
    tracing::trace!(
        line = recorder.state.line,
        "skipping a record of unknown type"
    );
    let stats = &mut recorder.state.stats;
    stats.unknown_count += 1;
    stats.unknown_usage_count += i64::from(has_token_counts(line));
    if !stats.has_records && !stats.has_unknown_text {
        stats.has_unknown_text = [r#""role":"#, r#""content":"#, r#""text":"#, r#""message":"#]
            .iter()
            .any(|key| line.contains(key));
    }
}

/// Returns whether the JSON in `line` has a key for usage or for output tokens.
pub fn has_token_counts(line: &str) -> bool {
    static KEYS: LazyLock<[Finder; 2]> =
        LazyLock::new(|| [r#"sage":"#, r#"okens":"#].map(Finder::new));
    let [usage, tokens] = &*KEYS;
    let is_key = |finder: &Finder, prefixes: &[&str]| {
        finder
            .find_iter(line.as_bytes())
            .any(|index| prefixes.iter().any(|text| line[..index].ends_with(text)))
    };
    is_key(usage, &["\"u", "_u", "U"])
        || is_key(tokens, &["\"t", "output_t", "outputT", "completion_t"])
}

/// Describes `error` by the kind of the value and the expected type. The value itself is log content,
/// so it is omitted.
pub fn describe_json_error(error: &serde_json::Error) -> String {
    if error.is_eof() {
        return "truncated".into();
    }
    if error.is_syntax() {
        return "not JSON".into();
    }
    let message = error.to_string();
    let position = format!(" at line {} column {}", error.line(), error.column());
    let message = message.strip_suffix(&position).unwrap_or(&message);
    let has_prefix = |prefixes: &[&str]| prefixes.iter().any(|prefix| message.starts_with(prefix));
    // These quote only names from the schema.
    if has_prefix(&[
        "missing field",
        "duplicate field",
        "invalid length",
        "data did not match",
    ]) {
        return message.to_owned();
    }
    // serde's format is `KIND "VALUE", expected TYPE`, with backticks for a value that is no string.
    match message.rsplit_once(", expected ") {
        Some((actual, expected))
            if has_prefix(&[
                "invalid type",
                "invalid value",
                "unknown variant",
                "unknown field",
            ]) =>
        {
            let kind = actual.split(['"', '`']).next().unwrap_or_default();
            format!("{}, expected {expected}", kind.trim_end())
        }
        _ => "invalid value".into(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn json_error_description_omits_value() {
        for (json, expected) in [
            (
                r#""PRIVATE, expected x at line 1""#,
                "invalid type: string, expected u8",
            ),
            ("4711", "invalid value: integer, expected u8"),
            ("[]", "invalid type: sequence, expected u8"),
            ("", "truncated"),
        ] {
            let error = serde_json::from_str::<u8>(json).unwrap_err();
            assert_eq!(describe_json_error(&error), expected);
        }
        let error = serde_json::from_str::<Result<u8, u8>>(r#"{"PRIVATE":1}"#).unwrap_err();
        assert_eq!(
            describe_json_error(&error),
            "unknown variant, expected `Ok` or `Err`"
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(128) })]

        #[test]
        fn lines_are_independent_of_read_boundaries(chunks in prop::collection::vec("[ab\n]{0,6}", 0..8)) {
            let empty: Box<dyn Read> = Box::new(io::empty());
            let reader = chunks.iter().fold(empty, |all, segment| Box::new(all.chain(segment.as_bytes())));
            let mut lines = Vec::new();
            let rest = for_each_line(reader, |line, length| {
                assert_eq!(line.unwrap().len() + 1, length);
                lines.push(String::from_utf8(line.unwrap().to_vec()).unwrap());
                Ok(())
            });
            lines.push(String::from_utf8(rest.unwrap()).unwrap());
            prop_assert_eq!(lines, chunks.concat().split('\n').map(String::from).collect::<Vec<_>>());
        }
    }
}
