//! Logs that an agent or its user has compressed.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// Returns the path that `path` had before it was compressed.
pub fn strip_compression_suffix(path: &Path) -> &Path {
    let strip = |suffix| path.to_str()?.strip_suffix(suffix);
    [".zst", ".zstd", ".gz", ".bz2", ".xz"]
        .into_iter()
        .find_map(strip)
        .map_or(path, Path::new)
}

pub fn is_compressed(path: &Path) -> bool {
    strip_compression_suffix(path) != path
}

/// Opens `path`, and decompresses it if its extension is that of zstd or gzip.
pub fn open_decompressed(path: &Path) -> io::Result<Box<dyn Read>> {
    let file = File::open(path)?;
    Ok(
        match path.extension().and_then(|extension| extension.to_str()) {
            Some("zst" | "zstd") => Box::new(zstd::Decoder::new(file)?),
            Some("gz") => Box::new(flate2::read::MultiGzDecoder::new(file)),
            Some(format @ ("bz2" | "xz")) => {
                return Err(io::Error::other(format!(
                    "{format} is not supported; use gzip or zstd"
                )));
            }
            _ => Box::new(file),
        },
    )
}
