//! Reads the pages of a database file and its write-ahead log (WAL) without SQLite.
//!
//! The format is specified at <https://www.sqlite.org/fileformat2.html>.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;

pub const FILE_HEADER_BYTES: usize = 100;
const FILE_MAGIC: &[u8] = b"SQLite format 3\0";
/// The three payload fractions, which have the same value in every file.
const PAYLOAD_FRACTIONS: [u8; 3] = [64, 32, 32];
const PAGE_SIZES: [usize; 8] = [512, 1024, 2048, 4096, 8192, 16_384, 32_768, 65_536];
/// The length of the prefix of the file from which a lost page size is inferred.
const PAGE_SIZE_SAMPLE_BYTES: usize = 4 << 20;
const WAL_MAGIC_LITTLE_ENDIAN: u32 = 0x377f_0682;
const WAL_MAGIC_BIG_ENDIAN: u32 = 0x377f_0683;
const WAL_HEADER_BYTES: usize = 32;
const FRAME_HEADER_BYTES: usize = 24;

/// Returns true if the page with the given number can be decoded.
pub type PageValidator = fn(&PageReader, u32) -> bool;

/// The latest committed version of each page of a database.
pub struct PageReader<'f> {
    file: &'f File,
    file_bytes: u64,
    wal: Option<Wal>,
    pub page_size: usize,
    pub page_count: u32,
}

struct Wal {
    file: File,
    page_size: usize,
    /// The size of the database after the last commit.
    page_count: u32,
    offsets_by_page: HashMap<u32, u64>,
}

impl<'f> PageReader<'f> {
    /// Opens a database and its log. If the header is lost, the page size is inferred with `is_valid_page`.
    pub fn open(file: &'f File, wal_path: &Path, is_valid_page: PageValidator) -> io::Result<Self> {
        let file_bytes = file.metadata()?.len();
        let wal = Wal::load(wal_path)?;
        let mut reader = Self {
            file,
            file_bytes,
            wal: None,
            page_size: PAGE_SIZES[0],
            page_count: 1,
        };
        if let Some(wal) = wal {
            return Ok(Self {
                page_size: wal.page_size,
                page_count: wal.page_count,
                wal: Some(wal),
                ..reader
            });
        }
        let page_size = match reader.read_header() {
            Some(header) => decode_page_size(&header),
            None => reader.infer_page_size(is_valid_page),
        };
        reader.set_page_size(page_size);
        Ok(reader)
    }

    /// Returns `PRAGMA user_version`, or `None` if the file header is invalid.
    pub fn read_user_version(&self) -> Option<usize> {
        Some(read_u32(&self.read_header()?, 60)? as usize)
    }

    /// Returns page `number`, counted from 1. The last page of a truncated file is shorter than
    /// `page_size`.
    pub fn read_page(&self, number: u32) -> Option<Vec<u8>> {
        if !(1..=self.page_count).contains(&number) {
            return None;
        }
        let frame = self
            .wal
            .as_ref()
            .and_then(|wal| Some((&wal.file, *wal.offsets_by_page.get(&number)?)));
        let (file, offset, byte_count) = match frame {
            Some((file, offset)) => (file, offset, self.page_size),
            None => {
                let offset = u64::from(number - 1) * self.page_size as u64;
                (
                    self.file,
                    offset,
                    self.file_bytes
                        .checked_sub(offset)?
                        .min(self.page_size as u64) as usize,
                )
            }
        };
        let mut bytes = vec![0; byte_count];
        if let Err(error) = file.read_exact_at(&mut bytes, offset) {
            tracing::debug!(page = number, %error, "skipping an unreadable page");
            return None;
        }
        Some(bytes)
    }

    fn read_header(&self) -> Option<Vec<u8>> {
        self.read_page(1).filter(|page| {
            page.len() >= FILE_HEADER_BYTES
                && page.starts_with(FILE_MAGIC)
                && page[21..24] == PAYLOAD_FRACTIONS
                && PAGE_SIZES.contains(&decode_page_size(page))
        })
    }

    fn set_page_size(&mut self, page_size: usize) {
        self.page_size = page_size;
        self.page_count = self
            .file_bytes
            .div_ceil(page_size as u64)
            .try_into()
            .unwrap_or(u32::MAX);
    }

    /// Returns the smallest page size at which the most pages are valid.
    fn infer_page_size(&mut self, is_valid_page: PageValidator) -> usize {
        let count_valid_pages = |&page_size: &usize| {
            self.set_page_size(page_size);
            let numbers = 1..=self
                .page_count
                .min((PAGE_SIZE_SAMPLE_BYTES / page_size) as u32);
            numbers
                .filter(|&number| is_valid_page(self, number))
                .count()
        };
        PAGE_SIZES
            .into_iter()
            .rev()
            .max_by_key(count_valid_pages)
            .expect("PAGE_SIZES is not empty")
    }
}

impl Wal {
    /// Indexes the committed frames up to the first invalid one. Returns `None` if there are none.
    fn load(path: &Path) -> io::Result<Option<Self>> {
        let file = match File::open(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            result => result?,
        };
        let file_bytes = file.metadata()?.len();
        let mut stream = BufReader::new(&file);
        if file_bytes < WAL_HEADER_BYTES as u64 {
            return Ok(None);
        }
        let mut header = [0; WAL_HEADER_BYTES];
        stream.read_exact(&mut header)?;
        let decode_word = match read_u32(&header, 0) {
            Some(WAL_MAGIC_LITTLE_ENDIAN) => u32::from_le_bytes,
            Some(WAL_MAGIC_BIG_ENDIAN) => u32::from_be_bytes,
            _ => return Ok(None),
        };
        let page_size = read_u32(&header, 8).unwrap_or_default() as usize;
        if !PAGE_SIZES.contains(&page_size) {
            return Ok(None);
        }
        let extend_checksum = |checksum: [u32; 2], bytes: &[u8]| {
            bytes.as_chunks::<4>().0.as_chunks::<2>().0.iter().fold(
                checksum,
                |[first, second], words| {
                    let first = first
                        .wrapping_add(decode_word(words[0]))
                        .wrapping_add(second);
                    [
                        first,
                        second
                            .wrapping_add(decode_word(words[1]))
                            .wrapping_add(first),
                    ]
                },
            )
        };
        let mut checksum = extend_checksum([0, 0], &header[..24]);
        let mut frame = vec![0; FRAME_HEADER_BYTES + page_size];
        let mut offsets_by_page = HashMap::new();
        let mut uncommitted = Vec::new();
        let mut page_count = 0;
        for index in 0..(file_bytes - WAL_HEADER_BYTES as u64) / frame.len() as u64 {
            stream.read_exact(&mut frame)?;
            checksum = extend_checksum(
                extend_checksum(checksum, &frame[..8]),
                &frame[FRAME_HEADER_BYTES..],
            );
            let [page, committed_page_count, first, second] =
                [0, 4, 16, 20].map(|offset| read_u32(&frame, offset).unwrap_or_default());
            let has_current_salt = frame[8..16] == header[16..24];
            if !has_current_salt || checksum != [first, second] {
                break;
            }
            uncommitted.push((
                page,
                index * frame.len() as u64 + (WAL_HEADER_BYTES + FRAME_HEADER_BYTES) as u64,
            ));
            if committed_page_count > 0 {
                offsets_by_page.extend(uncommitted.drain(..));
                page_count = committed_page_count;
            }
        }
        Ok((page_count > 0).then_some(Self {
            file,
            page_size,
            page_count,
            offsets_by_page,
        }))
    }
}

fn decode_page_size(header: &[u8]) -> usize {
    match read_u16(header, 16).unwrap_or_default() {
        1 => 65_536,
        page_size => page_size,
    }
}

pub fn read_u16(bytes: &[u8], offset: usize) -> Option<usize> {
    Some(u16::from_be_bytes(*bytes.get(offset..)?.first_chunk()?).into())
}

pub fn read_u32(bytes: &[u8], offset: usize) -> Option<u32> {
    Some(u32::from_be_bytes(*bytes.get(offset..)?.first_chunk()?))
}
