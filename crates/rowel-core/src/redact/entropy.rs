//! Distinguishes machine-generated text from words and identifiers.
//!
//! The Shannon entropy of a short value does not separate them: a long identifier has as many
//! distinct characters as a key. This test measures the share of adjacent characters that are
//! improbable in English words and identifiers. It is about 70% in random text and about 15% in
//! identifiers.

/// For each letter, the letters that commonly follow it.
const COMMON_SUCCESSORS: [&str; 26] = [
    "bcdfgiklmnprstuvwxy",
    "aeilorsuy",
    "aehiklortu",
    "aeiorsuy",
    "abcdfgilmnpqrstvwxy",
    "aeilortuy",
    "aehilnorsu",
    "aeiortu",
    "abcdefglmnoprstvxz",
    "aeosu",
    "aeis",
    "adefiostuy",
    "abeiopsu",
    "acdefgiklopstuvy",
    "abcdfgiklmnprstuvw",
    "aehilorstuy",
    "u",
    "acdegiklmnostuvy",
    "acehikloptuy",
    "acehilorsuy",
    "abcdefgilmnprst",
    "aeio",
    "aehinors",
    "aceipt",
    "emnps",
    "ae",
];

/// [`COMMON_SUCCESSORS`] as one bit per letter.
const SUCCESSOR_MASKS: [u32; 26] = {
    let mut masks = [0; 26];
    let mut index = 0;
    while index < masks.len() {
        let mut successors = COMMON_SUCCESSORS[index].as_bytes();
        while let [letter, others @ ..] = successors {
            masks[index] |= 1 << (*letter - b'a');
            successors = others;
        }
        index += 1;
    }
    masks
};

const MIN_PAIR_COUNT: usize = 10;
const MIN_IMPROBABLE_PERCENT: usize = 42;
/// The share varies less in a long run, for identifiers too, so its threshold is lower.
const LONG_PAIR_COUNT: usize = 22;
const MIN_LONG_IMPROBABLE_PERCENT: usize = 36;
const MIN_HEX_LENGTH: usize = 16;

fn is_improbable_pair(left: u8, right: u8) -> bool {
    if left.is_ascii_digit() || right.is_ascii_digit() {
        return left.is_ascii_digit() != right.is_ascii_digit();
    }
    let get_letter_index = |letter: u8| letter.to_ascii_lowercase() - b'a';
    let is_common =
        SUCCESSOR_MASKS[usize::from(get_letter_index(left))] >> get_letter_index(right) & 1 == 1;
    left.is_ascii_lowercase() && right.is_ascii_uppercase() || left != right && !is_common
}

/// Returns the number of adjacent letters in `value` that are improbable in English words.
pub fn count_improbable_letter_pairs(value: &[u8]) -> usize {
    let letter_pairs = value
        .array_windows()
        .filter(|pair: &&[u8; 2]| pair.iter().all(u8::is_ascii_alphabetic));
    letter_pairs
        .filter(|&&[left, right]| is_improbable_pair(left, right))
        .count()
}

/// Returns true if the letters and digits of `value` look machine-generated.
pub fn is_random(value: &[u8]) -> bool {
    if is_hex_string(value) {
        return true;
    }
    let mut pair_count = 0;
    let mut improbable_count = 0;
    let mut previous_was_upper = false;
    for &[left, right] in value.array_windows() {
        if left.is_ascii_alphanumeric() && right.is_ascii_alphanumeric() {
            // As in `ABc`. An identifier has this only after an acronym.
            let ends_capitals =
                previous_was_upper && left.is_ascii_uppercase() && right.is_ascii_lowercase();
            pair_count += 1;
            improbable_count += usize::from(ends_capitals || is_improbable_pair(left, right));
        }
        previous_was_upper = left.is_ascii_uppercase();
    }
    let is_long_run = pair_count >= LONG_PAIR_COUNT && pair_count + 1 == value.len();
    let min_percent = if is_long_run {
        MIN_LONG_IMPROBABLE_PERCENT
    } else {
        MIN_IMPROBABLE_PERCENT
    };
    pair_count >= MIN_PAIR_COUNT && improbable_count * 100 >= pair_count * min_percent
}

/// Returns true if `value` has a random run of at least `min_length` letters and digits.
pub fn has_random_segment(value: &[u8], min_length: usize) -> bool {
    value
        .split(|byte| !byte.is_ascii_alphanumeric())
        .any(|segment| segment.len() >= min_length && is_random(segment))
}

/// Returns true for a long hexadecimal number that has both digits and letters.
pub fn is_hex_string(value: &[u8]) -> bool {
    value.len() >= MIN_HEX_LENGTH
        && value.iter().all(u8::is_ascii_hexdigit)
        && value.iter().any(u8::is_ascii_digit)
        && value.iter().any(u8::is_ascii_alphabetic)
}

pub fn is_uuid(value: &[u8]) -> bool {
    value.len() == 36
        && value
            .split(|&byte| byte == b'-')
            .map(<[u8]>::len)
            .eq([8, 4, 4, 4, 12])
        && value
            .iter()
            .all(|&byte| byte == b'-' || byte.is_ascii_hexdigit())
}

pub fn has_mixed_case(value: &[u8]) -> bool {
    value.iter().any(u8::is_ascii_uppercase) && value.iter().any(u8::is_ascii_lowercase)
}
