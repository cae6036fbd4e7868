//! Zero-copy JSON parsing, patching and writing.
//!
//! The gateway forwards megabytes of text that it never inspects. A [`JsonDocument`] therefore only
//! indexes the byte range of each value, a string stays escaped as [`EscapedText`], and [`JsonPatch`] and
//! [`object!`] copy bytes.

mod document;
mod encode;
mod patch;
mod text;

pub use self::document::{Json, JsonDocument, JsonError, find_closing_quote};
pub(crate) use self::encode::object;
pub use self::encode::{Encode, RawJson};
pub use self::patch::JsonPatch;
pub use self::text::EscapedText;
