//! Byte-order marks and truncation.

/// The byte-order mark that some editors write at the start of a UTF-8 file.
pub const BOM: &str = "\u{feff}";

/// Slices of a string that several crates need.
pub trait StrExt {
    /// Returns the text without leading byte-order marks.
    fn strip_bom(&self) -> &str;

    /// Returns the longest prefix of at most `max_bytes` that ends at a character boundary.
    fn truncate_end(&self, max_bytes: usize) -> &str;

    /// Returns the longest suffix of at most `max_bytes` that starts at a character boundary.
    fn truncate_start(&self, max_bytes: usize) -> &str;
}

impl StrExt for str {
    #[inline]
    fn strip_bom(&self) -> &str {
        self.trim_start_matches('\u{feff}')
    }

    #[inline]
    fn truncate_end(&self, max_bytes: usize) -> &str {
        &self[..self.floor_char_boundary(max_bytes)]
    }

    #[inline]
    fn truncate_start(&self, max_bytes: usize) -> &str {
        &self[self.ceil_char_boundary(self.len().saturating_sub(max_bytes))..]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strip_bom_removes_only_leading_marks() {
        assert_eq!(format!("{BOM}{BOM}a{BOM}").strip_bom(), format!("a{BOM}"));
    }

    #[test]
    fn truncation_never_splits_character() {
        assert_eq!(["aéb".truncate_end(2), "aéb".truncate_end(3)], ["a", "aé"]);
        assert_eq!(
            ["aéb".truncate_start(2), "aéb".truncate_start(3)],
            ["b", "éb"]
        );
        assert_eq!(["a".truncate_end(9), "a".truncate_start(9)], ["a", "a"]);
    }
}
