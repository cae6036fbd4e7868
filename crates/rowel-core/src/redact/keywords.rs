//! The prefilter: finds the keywords of all rules in one pass, with a hash table of trigrams.
//!
//! The table is a constant, so the first call costs no more than any other.

use std::ops::Range;

use super::bytes::{get_byte, get_window};
use super::matcher::RedactionRule;
use super::rules::RULE_SETS;
use super::scan::ScanState;

const HASH_BITS: u32 = 16;
const MAX_KEYWORD_COUNT: usize = 512;
/// Setting this bit maps an ASCII letter to lower case.
const LOWERCASE_BITS: u32 = 0x2020_2020;

#[derive(Clone, Copy)]
struct KeywordEntry {
    keyword: &'static [u8],
    /// The position in `keyword` of the trigram that is hashed.
    trigram_offset: usize,
    rule: &'static RedactionRule,
    /// The next entry with the same hash, or 0.
    next_index: u16,
}

struct KeywordTable {
    /// The index of the first entry for each hash, or 0.
    buckets: [u16; 1 << HASH_BITS],
    entries: [Option<KeywordEntry>; MAX_KEYWORD_COUNT],
}

static TABLE: KeywordTable = {
    let mut buckets = [0; 1 << HASH_BITS];
    let mut entries = [None; MAX_KEYWORD_COUNT];
    let mut entry_index = 0;
    let mut remaining_sets = RULE_SETS;
    while let [rules, other_sets @ ..] = remaining_sets {
        let mut remaining_rules = *rules;
        while let [rule, other_rules @ ..] = remaining_rules {
            let mut remaining_keywords = rule.keywords;
            while let [keyword, other_keywords @ ..] = remaining_keywords {
                let keyword = keyword.as_bytes();
                let trigram_offset = find_rarest_trigram(keyword);
                let trigram = keyword.split_at(trigram_offset).1;
                let hash = hash_trigram([trigram[0], trigram[1], trigram[2], 0]);
                entry_index += 1;
                entries[entry_index as usize] = Some(KeywordEntry {
                    keyword,
                    trigram_offset,
                    rule,
                    next_index: buckets[hash],
                });
                buckets[hash] = entry_index;
                remaining_keywords = other_keywords;
            }
            remaining_rules = other_rules;
        }
        remaining_sets = other_sets;
    }
    KeywordTable { buckets, entries }
};

/// Hashes the first three of `bytes`, ignoring letter case.
const fn hash_trigram(bytes: [u8; 4]) -> usize {
    // The low byte of the multiplier is zero, so the fourth byte overflows out of the product.
    const MULTIPLIER: u32 = 0x9e37_7900;
    ((u32::from_le_bytes(bytes) | LOWERCASE_BITS).wrapping_mul(MULTIPLIER)
        >> (u32::BITS - HASH_BITS)) as usize
}

/// Returns the offset of the trigram of `keyword` that is least frequent in ordinary text.
const fn find_rarest_trigram(keyword: &[u8]) -> usize {
    const fn get_frequency_rank(byte: u8) -> usize {
        const BYTES_BY_ASCENDING_FREQUENCY: &[u8] = b"xkvw=:y/b._gf-hmupdclsrnioate ";
        let mut index = BYTES_BY_ASCENDING_FREQUENCY.len();
        while index > 0 && BYTES_BY_ASCENDING_FREQUENCY[index - 1] != byte.to_ascii_lowercase() {
            index -= 1;
        }
        index
    }
    /// Trigrams that are more frequent in prose and code than their bytes predict.
    const fn is_frequent_trigram(trigram: [u8; 3]) -> bool {
        let mut remaining: &[[u8; 3]] = &[
            *b"use", *b"con", *b"ont", *b"me/", *b"put", *b"r/p", *b"ver", *b"par", *b"red",
            *b"ins", *b"ata", *b"get", *b"cur", *b"sig", *b"log", *b"k_p", *b"has", *b"atc",
            *b"key", *b"row", *b"eed", *b"-cl", *b"als", *b"hes", *b"se ", *b"ent", *b"ion",
            *b"ing", *b"tio", *b"cti", *b"ect", *b"er/", *b"ame", *b"nam",
        ];
        while let [frequent, others @ ..] = remaining {
            if frequent.eq_ignore_ascii_case(&trigram) {
                return true;
            }
            remaining = others;
        }
        false
    }
    const FREQUENT_TRIGRAM_PENALTY: usize = 100;
    let mut rarest_offset = 0;
    let mut min_rank = usize::MAX;
    let mut offset = 0;
    while let [first, second, third, ..] = *keyword.split_at(offset).1 {
        let rank = get_frequency_rank(first)
            + get_frequency_rank(second)
            + get_frequency_rank(third)
            + if is_frequent_trigram([first, second, third]) {
                FREQUENT_TRIGRAM_PENALTY
            } else {
                0
            };
        if rank < min_rank {
            rarest_offset = offset;
            min_rank = rank;
        }
        offset += 1;
    }
    rarest_offset
}

impl KeywordEntry {
    /// Compares the first and the last byte, which rejects most candidates.
    fn matches_boundary_bytes(&self, text: &[u8], index: usize) -> bool {
        let get_difference = |offset: usize| get_byte(text, index + offset) ^ self.keyword[offset];
        (get_difference(0) | get_difference(self.keyword.len() - 1)) & !(LOWERCASE_BITS as u8) == 0
    }

    fn matches_at_index(&self, text: &[u8], index: usize) -> bool {
        let window = get_window(text, index, self.keyword.len());
        if self.rule.is_case_sensitive {
            window == self.keyword
        } else {
            window.eq_ignore_ascii_case(self.keyword)
        }
    }
}

/// Runs the matcher of each keyword in the text of `scan`, from left to right.
pub fn run_rules(scan: &mut ScanState) {
    const BLOCK_LENGTH: usize = 8;
    let text = scan.text;
    let mut start = 0;
    // One branch for each block of positions is faster than one for each position.
    while let Some(block) = text[start..].first_chunk::<{ BLOCK_LENGTH + 3 }>() {
        let entry_indexes = block
            .array_windows()
            .map(|&bytes| TABLE.buckets[hash_trigram(bytes)]);
        if entry_indexes.fold(0, |union, entry_index| union | entry_index) != 0 {
            run_buckets(scan, start..start + BLOCK_LENGTH);
        }
        start += BLOCK_LENGTH;
    }
    let has_candidate = |&[first, second, third]: &[u8; 3]| {
        TABLE.buckets[hash_trigram([first, second, third, 0])] != 0
    };
    if text[start..].array_windows().any(has_candidate) {
        run_buckets(scan, start..text.len());
    }
}

#[inline(never)]
fn run_buckets(scan: &mut ScanState, indexes: Range<usize>) {
    let text = scan.text;
    for (index, &[first, second, third]) in
        indexes.clone().zip(text[indexes.start..].array_windows())
    {
        let mut entry_index = TABLE.buckets[hash_trigram([first, second, third, 0])];
        while entry_index != 0
            && let Some(entry) = &TABLE.entries[usize::from(entry_index)]
        {
            if let Some(start) = index.checked_sub(entry.trigram_offset).filter(|&start| {
                entry.matches_boundary_bytes(text, start) && entry.matches_at_index(text, start)
            }) {
                (entry.rule.matcher)(scan, start..start + entry.keyword.len());
            }
            entry_index = entry.next_index;
        }
    }
}

/// Returns true if a case-sensitive keyword, such as a vendor's prefix, is at `index`.
pub fn has_exact_keyword_at(text: &[u8], index: usize) -> bool {
    let first_byte = get_byte(text, index);
    let mut entries = TABLE
        .entries
        .iter()
        .flatten()
        .filter(|entry| entry.keyword[0] == first_byte);
    first_byte.is_ascii_alphanumeric()
        && entries.any(|entry| entry.rule.is_case_sensitive && entry.matches_at_index(text, index))
}
