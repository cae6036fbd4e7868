//! Corrupts the databases of a temporary home. No process may have them open.

use std::fs;
use std::path::PathBuf;

use crate::TempHome;

const PAGE_SIZE: usize = 16_384;

impl TempHome {
    /// Returns the path of `name` in rowel's data directory.
    pub fn get_data_path(&self, name: &str) -> PathBuf {
        self.home.join(".local/share/rowel").join(name)
    }

    /// Zeroes the header and the schema of the database `name`.
    pub fn zero_first_page(&self, name: &str) {
        self.zero_pages(name, "SQLite format 3", 0..1);
    }

    /// Of the pages of the database `name` that contain `text`, zeroes those whose position is in
    /// `range`.
    ///
    /// # Panics
    ///
    /// Panics if `range` selects no page.
    pub fn zero_pages(&self, name: &str, text: &str, range: std::ops::Range<usize>) {
        let path = self.get_data_path(name);
        let mut bytes = fs::read(&path).unwrap();
        let contains_text = |page: &&mut [u8]| {
            page.windows(text.len())
                .any(|window| window == text.as_bytes())
        };
        let pages: Vec<_> = bytes
            .chunks_mut(PAGE_SIZE)
            .filter(contains_text)
            .take(range.end)
            .skip(range.start)
            .collect();
        assert!(
            !pages.is_empty(),
            "{name} has no page {range:?} with {text:?}"
        );
        for page in pages {
            page.fill(0);
        }
        fs::write(path, bytes).unwrap();
    }
}
