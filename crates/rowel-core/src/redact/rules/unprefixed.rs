//! Tokens that are recognized by their structure, because their prefix is absent or too short for a
//! keyword.

use std::ops::Range;

use crate::redact::bytes::{
    get_byte, get_previous_byte, has_suffix, is_base64url_byte, skip_bytes_backward,
    skip_bytes_forward,
};
use crate::redact::entropy::{has_mixed_case, has_random_segment, is_hex_string, is_random};
use crate::redact::scan::{EvidenceKind, ScanState};

/// Each of these tokens contains a run of Base64url characters of at least this length.
const MIN_RUN_LENGTH: usize = 27;
/// One vector register. Every run contains a whole probe if the probes start [`PROBE_STRIDE`]
/// apart.
const PROBE_LENGTH: usize = 16;
const PROBE_STRIDE: usize = MIN_RUN_LENGTH - PROBE_LENGTH + 1;
const MAX_SEGMENT_BYTES: usize = 32;

pub fn find_unprefixed_tokens(scan: &mut ScanState) {
    let text = scan.text;
    let mut index = 0;
    while let Some(probe) = text
        .get(index..)
        .and_then(<[u8]>::first_chunk::<PROBE_LENGTH>)
    {
        if !probe
            .iter()
            .fold(true, |is_run, &byte| is_run & is_base64url_byte(byte))
        {
            index += PROBE_STRIDE;
            continue;
        }
        let start = skip_bytes_backward(text, index, PROBE_STRIDE, is_base64url_byte);
        let end = skip_bytes_forward(text, index + PROBE_LENGTH, usize::MAX, is_base64url_byte);
        let run = &text[start..end];
        if run.len() >= MIN_RUN_LENGTH
            && let Some(token_start) = find_token_start(text, start..end)
            && (is_random(run) || has_random_segment(run, MIN_RUN_LENGTH))
        {
            scan.add_finding(token_start..end, EvidenceKind::Format);
        }
        index = end + 1;
    }
}

/// Returns the start of the token whose last segment is `range`.
fn find_token_start(text: &[u8], range: Range<usize>) -> Option<usize> {
    let run = &text[range.clone()];
    let get_previous_segment = |index: usize| {
        let end = index.saturating_sub(1);
        let start = skip_bytes_backward(text, end, MAX_SEGMENT_BYTES, is_base64url_byte);
        (start, &text[start..end])
    };
    if is_standalone_token(run) {
        return Some(range.start);
    }
    match get_previous_byte(text, range.start) {
        // Telegram: the bot's id, then the secret.
        b':' if run.starts_with(b"AA") && run.len() >= 32 => {
            let id_start = skip_bytes_backward(text, range.start - 1, MAX_SEGMENT_BYTES, |byte| {
                byte.is_ascii_digit()
            });
            (range.start - id_start > 6).then_some(range.start)
        }
        // Microsoft Entra: three characters, a digit and `Q~`.
        b'~' if range.start >= 6
            && text[range.start - 2] == b'Q'
            && text[range.start - 3].is_ascii_digit() =>
        {
            Some(range.start - 6)
        }
        b'.' => {
            let (segment_start, segment) = get_previous_segment(range.start);
            let (first_start, first_segment) = get_previous_segment(segment_start);
            let has_three_segments = get_previous_byte(text, segment_start) == b'.';
            let is_terraform = has_three_segments && segment == b"atlasv1";
            let is_discord = has_three_segments
                && matches!(segment.len(), 6..=7)
                && matches!(first_segment.len(), 23..=28)
                && matches!(get_byte(first_segment, 0), b'M'..=b'O')
                && is_random(first_segment);
            let is_airtable = segment.len() == 17 && segment.starts_with(b"pat") && run.len() == 64;
            let is_dropbox = segment == b"sl" || segment == b"u" && first_segment == b"sl";
            if is_terraform || is_discord {
                Some(first_start)
            } else {
                (is_airtable || is_dropbox && run.len() >= 100).then_some(segment_start)
            }
        }
        _ => None,
    }
}

fn is_standalone_token(run: &[u8]) -> bool {
    let is_mailchimp = || {
        matches!(run.len(), 36..=37) && run[32..].starts_with(b"-us") && is_hex_string(&run[..32])
    };
    let is_twilio = || run.len() == 34 && run.starts_with(b"SK") && is_hex_string(&run[2..]);
    let is_maxmind = || run.len() == 40 && has_suffix(run, "_mmk");
    let is_resend = || run.len() == 36 && run.starts_with(b"re_") && has_mixed_case(run);
    let is_crates_io = || run.len() == 35 && run.starts_with(b"cio") && has_mixed_case(run);
    let is_meta_or_square = || run.starts_with(b"EAA") && matches!(run.len(), 64..=400);
    is_mailchimp()
        || is_twilio()
        || is_maxmind()
        || is_resend()
        || is_crates_io()
        || is_meta_or_square()
}
