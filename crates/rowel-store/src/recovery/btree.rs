//! Decodes b-tree pages, their records, and freelist pages. Any byte of the input may be wrong.

use rusqlite::types::Value;

use super::pages::{FILE_HEADER_BYTES, PageReader, read_u16, read_u32};

const INDEX_INTERIOR: u8 = 2;
const TABLE_INTERIOR: u8 = 5;
const INDEX_LEAF: u8 = 10;
const TABLE_LEAF: u8 = 13;
const POINTER_BYTES: usize = 4;
/// No page number has a nonzero first byte: at rowel's page size, that takes a file of 256 GiB.
const MAX_PAGE_NUMBER: u32 = (1 << 24) - 1;

/// A row of a table, or an entry of an index, with its values in storage order.
pub struct BtreeRecord {
    /// `None` in an index and in a `WITHOUT ROWID` table.
    pub rowid: Option<i64>,
    pub values: Vec<Value>,
}

pub struct BtreePage {
    bytes: Vec<u8>,
    page_type: u8,
    cell_offsets: Vec<usize>,
    right_child: Option<u32>,
}

impl BtreePage {
    /// Returns `None` if page `number` is missing or is not a b-tree page.
    pub fn load(reader: &PageReader, number: u32) -> Option<Self> {
        let bytes = reader.read_page(number)?;
        let header = bytes.get(if number == 1 { FILE_HEADER_BYTES } else { 0 }..)?;
        let page_type = *header.first()?;
        let (header_bytes, right_child) = match page_type {
            INDEX_LEAF | TABLE_LEAF => (8, None),
            INDEX_INTERIOR | TABLE_INTERIOR => (12, Some(read_u32(header, 8)?)),
            _ => return None,
        };
        let cell_offsets =
            (0..read_u16(header, 3)?).map(|index| read_u16(header, header_bytes + 2 * index));
        Some(Self {
            cell_offsets: cell_offsets.collect::<Option<_>>()?,
            bytes,
            page_type,
            right_child,
        })
    }

    /// Returns true for a page of an ordinary table, and false for one of an index or a `WITHOUT
    /// ROWID` table.
    pub fn has_rowids(&self) -> bool {
        matches!(self.page_type, TABLE_INTERIOR | TABLE_LEAF)
    }

    /// Returns the page numbers of the children in key order, with 0 for an unreadable pointer.
    pub fn list_children(&self) -> Vec<u32> {
        let Some(right_child) = self.right_child else {
            return Vec::new();
        };
        let left_children = self
            .cell_offsets
            .iter()
            .map(|&offset| read_u32(&self.bytes, offset).unwrap_or(0));
        left_children.chain([right_child]).collect()
    }

    /// Yields each record on the page, or `None` for one that cannot be decoded.
    pub fn read_records(&self, reader: &PageReader) -> impl Iterator<Item = Option<BtreeRecord>> {
        let offsets = if self.page_type == TABLE_INTERIOR {
            &[][..]
        } else {
            &self.cell_offsets
        };
        offsets
            .iter()
            .map(move |&offset| self.read_record(reader, offset))
    }

    fn read_record(&self, reader: &PageReader, offset: usize) -> Option<BtreeRecord> {
        let mut cell = self
            .bytes
            .get(offset + self.right_child.map_or(0, |_| POINTER_BYTES)..)?;
        let payload_bytes = usize::try_from(take_varint(&mut cell)?).ok()?;
        let rowid = if self.has_rowids() {
            Some(take_varint(&mut cell)?.cast_signed())
        } else {
            None
        };
        if payload_bytes / reader.page_size > reader.page_count as usize {
            return None;
        }
        let local_bytes = self.count_local_bytes(payload_bytes, reader.page_size);
        let mut payload = cell.get(..local_bytes)?.to_vec();
        if local_bytes < payload_bytes {
            let mut next_page = read_u32(cell, local_bytes)?;
            while payload.len() < payload_bytes {
                let page = reader.read_page(next_page)?;
                let byte_count =
                    (payload_bytes - payload.len()).min(reader.page_size - POINTER_BYTES);
                payload.extend(page.get(POINTER_BYTES..POINTER_BYTES + byte_count)?);
                next_page = read_u32(&page, 0)?;
            }
        }
        Some(BtreeRecord {
            rowid,
            values: decode_values(&payload)?,
        })
    }

    /// Returns how many of `payload_bytes` are stored in the cell. The rest is on overflow pages.
    fn count_local_bytes(&self, payload_bytes: usize, page_size: usize) -> usize {
        let max_bytes = if self.has_rowids() {
            page_size - 35
        } else {
            (page_size - 12) * 64 / 255 - 23
        };
        if payload_bytes <= max_bytes {
            return payload_bytes;
        }
        let min_bytes = (page_size - 12) * 32 / 255 - 23;
        let byte_count = min_bytes + (payload_bytes - min_bytes) % (page_size - POINTER_BYTES);
        if byte_count <= max_bytes {
            byte_count
        } else {
            min_bytes
        }
    }
}

/// Returns true if page `number` is a b-tree page whose first record can be decoded.
pub fn starts_with_valid_record(reader: &PageReader, number: u32) -> bool {
    BtreePage::load(reader, number)
        .is_some_and(|page| page.read_records(reader).next().flatten().is_some())
}

/// Returns the free pages that `page` lists, or `None` if it does not have the form of a freelist
/// trunk page.
pub fn decode_freelist_trunk(page: &[u8]) -> Option<Vec<u32>> {
    read_u32(page, 0).filter(|&next_trunk| next_trunk <= MAX_PAGE_NUMBER)?;
    let read_entry = |index| {
        read_u32(page, 8 + POINTER_BYTES * index)
            .filter(|number| (2..=MAX_PAGE_NUMBER).contains(number))
    };
    (0..read_u32(page, 4)? as usize).map(read_entry).collect()
}

fn take_varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for _ in 0..8 {
        let byte = *bytes.split_off_first()?;
        value = value << 7 | u64::from(byte & 0x7f);
        if byte < 0x80 {
            return Some(value);
        }
    }
    Some(value << 8 | u64::from(*bytes.split_off_first()?))
}

/// Returns `None` unless the record's header accounts for exactly the bytes of `payload`.
fn decode_values(payload: &[u8]) -> Option<Vec<Value>> {
    let header_bytes = usize::try_from(take_varint(&mut &*payload)?).ok()?;
    let (mut header, mut body) = payload.split_at_checked(header_bytes)?;
    take_varint(&mut header)?;
    let mut values = Vec::new();
    while !header.is_empty() {
        values.push(match usize::try_from(take_varint(&mut header)?).ok()? {
            0 => Value::Null,
            serial_type @ 1..=6 => {
                let bytes = body.split_off(..[1, 2, 3, 4, 6, 8][serial_type - 1])?;
                let sign = i64::from(bytes[0].cast_signed());
                Value::Integer(
                    bytes[1..]
                        .iter()
                        .fold(sign, |value, &byte| value << 8 | i64::from(byte)),
                )
            }
            7 => Value::Real(f64::from_be_bytes(body.split_off(..8)?.try_into().ok()?)),
            8 => Value::Integer(0),
            9 => Value::Integer(1),
            10 | 11 => return None,
            serial_type => {
                let bytes = body.split_off(..(serial_type - 12) / 2)?.to_vec();
                if serial_type.is_multiple_of(2) {
                    Value::Blob(bytes)
                } else {
                    Value::Text(String::from_utf8(bytes).ok()?)
                }
            }
        });
    }
    body.is_empty().then_some(values)
}
