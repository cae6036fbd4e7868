//! A secret for tests, and the search for it in the data directory.

use rowel_testkit::{TempHome, list_files};

pub const SECRET_VALUE: &str = "x7Kq2mVz9Lp4";
pub const SECRET: &str = "DB_PASSWORD=x7Kq2mVz9Lp4";

pub fn list_files_with_secret(temp_home: &TempHome) -> Vec<String> {
    let mut paths = list_files(&temp_home.home.join(".local/share/rowel"));
    assert!(!paths.is_empty(), "the data directory is empty");
    paths.retain(|path| {
        String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).contains(SECRET_VALUE)
    });
    paths
        .iter()
        .map(|path| path.display().to_string())
        .collect()
}
