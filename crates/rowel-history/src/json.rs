//! JSON value types for log records. They borrow from the line and are decoded lazily.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use serde::de::{self, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

/// A name or an id; empty where the log has `null`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct JsonStr<'a>(pub Cow<'a, str>);

impl JsonStr<'_> {
    pub fn unwrap_or<'s>(&'s self, other: &'s str) -> &'s str {
        if self.is_empty() { other } else { self }
    }

    pub fn to_non_empty_string(&self) -> Option<String> {
        (!self.is_empty()).then(|| self.0.to_string())
    }
}

impl Deref for JsonStr<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for JsonStr<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(transparent)]
        struct BorrowedStr<'a>(#[serde(borrow)] Cow<'a, str>);
        Ok(Option::deserialize(deserializer)?
            .map_or_else(Self::default, |BorrowedStr(text)| Self(text)))
    }
}

/// A string that may contain a lone surrogate, because an agent truncated it. Slower to parse than
/// [`JsonStr`].
#[derive(Clone, Debug, Default)]
pub struct LossyStr<'a>(pub JsonStr<'a>);

impl Deref for LossyStr<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for LossyStr<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match MessageContent::<de::IgnoredAny>::deserialize(deserializer)? {
            MessageContent::Text(text) => Ok(Self(text)),
            MessageContent::Blocks(_) => Err(de::Error::custom("expected a string, not a list")),
        }
    }
}

/// A message's content: one string, or a list of blocks.
#[derive(Debug)]
pub enum MessageContent<'a, B> {
    Text(JsonStr<'a>),
    Blocks(Vec<B>),
}

impl<B> Default for MessageContent<'_, B> {
    fn default() -> Self {
        Self::Text(JsonStr::default())
    }
}

impl<'a, B> MessageContent<'a, B> {
    pub fn as_blocks(&self) -> &[B] {
        match self {
            Self::Text(_) => &[],
            Self::Blocks(blocks) => blocks,
        }
    }

    /// Returns the string, or the texts of the blocks joined by newlines.
    pub fn to_text(&self, get_block_text: impl Fn(&B) -> Option<RawJson<'a>>) -> Cow<'a, str> {
        match self {
            Self::Text(text) => text.0.clone(),
            Self::Blocks(blocks) => {
                let texts = blocks
                    .iter()
                    .filter_map(get_block_text)
                    .map(RawJson::to_text);
                texts
                    .reduce(|joined, text| Cow::Owned(joined.into_owned() + "\n" + &text))
                    .unwrap_or_default()
            }
        }
    }
}

impl<'de: 'a, 'a, B: Deserialize<'de>> Deserialize<'de> for MessageContent<'a, B> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_option(ContentVisitor(PhantomData))
    }
}

struct ContentVisitor<B>(PhantomData<B>);

impl<'de, B: Deserialize<'de>> Visitor<'de> for ContentVisitor<B> {
    type Value = MessageContent<'de, B>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a string or a list")
    }

    fn visit_none<E>(self) -> Result<Self::Value, E> {
        Ok(MessageContent::default())
    }

    // As bytes, because JavaScript may truncate a string inside a surrogate pair, which `str`
    // rejects.
    fn visit_some<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_bytes(self)
    }

    fn visit_borrowed_bytes<E>(self, bytes: &'de [u8]) -> Result<Self::Value, E> {
        Ok(MessageContent::Text(JsonStr(decode_utf8_lossy(bytes))))
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Self::Value, E> {
        Ok(MessageContent::Text(JsonStr(
            decode_utf8_lossy(bytes).into_owned().into(),
        )))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, blocks: A) -> Result<Self::Value, A::Error> {
        BoundedList::default()
            .visit_seq(blocks)
            .map(|list| MessageContent::Blocks(list.0))
    }
}

/// The maximum number of elements that a [`BoundedList`] keeps. A parsed element can take 100 times
/// the size of its JSON.
const MAX_LIST_LENGTH: usize = 100_000;

/// The first [`MAX_LIST_LENGTH`] elements of a list.
#[derive(Debug)]
pub struct BoundedList<T>(pub Vec<T>);

impl<T> Default for BoundedList<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Deref for BoundedList<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for BoundedList<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self::default())
    }
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for BoundedList<T> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut elements: A) -> Result<Self, A::Error> {
        while self.0.len() < MAX_LIST_LENGTH {
            let Some(element) = elements.next_element()? else {
                return Ok(self);
            };
            self.0.push(element);
        }
        de::IgnoredAny.visit_seq(elements).map(|_| self)
    }
}

/// A cost that a log gives in USD, as 10⁻¹² USD; zero for any other value.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(from = "RawJson<'de>")]
pub struct LoggedCost(pub i64);

impl From<RawJson<'_>> for LoggedCost {
    fn from(value: RawJson) -> Self {
        let total = if value.as_json().starts_with('{') {
            value.get_field("total")
        } else {
            value
        };
        Self(
            total
                .parse()
                .map_or(0, rowel_core::price::Usd::round_to_picodollars),
        )
    }
}

/// `String::from_utf8_lossy` with a SIMD fast path for valid UTF-8.
pub fn decode_utf8_lossy(bytes: &[u8]) -> Cow<'_, str> {
    simdutf8::basic::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
}

/// An unparsed JSON value.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(transparent)]
pub struct RawJson<'a>(#[serde(borrow)] &'a RawValue);

impl Default for RawJson<'_> {
    fn default() -> Self {
        Self(RawValue::NULL)
    }
}

impl<'a> RawJson<'a> {
    pub fn as_json(self) -> &'a str {
        self.0.get()
    }

    pub fn is_null(self) -> bool {
        self.as_json() == "null"
    }

    pub fn parse<T: Deserialize<'a>>(self) -> Option<T> {
        serde_json::from_str(self.as_json()).ok()
    }

    /// Returns the object's field `name`, or `null` if it is absent.
    pub fn get_field(self, name: &str) -> Self {
        JsonFields::parse(self.as_json()).find_first_field(&[name])
    }

    /// Returns a string's value, the joined texts of a list of blocks, or any other value's JSON.
    pub fn to_text(self) -> Cow<'a, str> {
        if self.is_null() {
            return Cow::default();
        }
        match self.parse::<MessageContent<RawJson>>() {
            Some(content) => content.to_text(|block| match block.as_json().starts_with('"') {
                true => Some(*block),
                false => {
                    Some(block.get_field("text")).filter(|text| text.as_json().starts_with('"'))
                }
            }),
            None => Cow::Borrowed(self.as_json()),
        }
    }
}

/// An object whose keys differ from agent to agent, such as a tool's arguments.
#[derive(Debug, Default)]
pub struct JsonFields<'a>(pub Vec<(JsonStr<'a>, RawJson<'a>)>);

impl<'a> JsonFields<'a> {
    /// Parses an object. Any other value yields no fields.
    pub fn parse(json: &'a str) -> Self {
        if json.trim_start().starts_with('{') {
            serde_json::from_str(json).unwrap_or_default()
        } else {
            Self::default()
        }
    }

    /// Returns the first non-null value among `names`, or `null`.
    pub fn find_first_field(&self, names: &[&str]) -> RawJson<'a> {
        let find_field = |name: &&str| {
            self.0
                .iter()
                .find(|(key, value)| **key == **name && !value.is_null())
        };
        names
            .iter()
            .find_map(find_field)
            .map(|(_, value)| *value)
            .unwrap_or_default()
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for JsonFields<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct FieldsVisitor;
        impl<'de> Visitor<'de> for FieldsVisitor {
            type Value = JsonFields<'de>;

            fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                std::iter::from_fn(|| map.next_entry().transpose())
                    .collect::<Result<_, _>>()
                    .map(JsonFields)
            }
        }
        deserializer.deserialize_map(FieldsVisitor)
    }
}

/// An object of a known shape; the default where the log has any other kind of value.
#[derive(Debug, Default)]
pub struct ObjectOrDefault<T>(pub T);

impl<'de, T: Default + Deserialize<'de>> Deserialize<'de> for ObjectOrDefault<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

/// Defines visitor methods that ignore a value of the given types and keep the default.
macro_rules! ignore_values {
    ($($method:ident($($value:ty)?)),+) => {$(
        fn $method<E>(self $(, _: $value)?) -> Result<Self, E> {
            Ok(self)
        }
    )+};
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for ObjectOrDefault<T> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("any value")
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self, A::Error> {
        T::deserialize(de::value::MapAccessDeserializer::new(map)).map(Self)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Self, A::Error> {
        de::IgnoredAny.visit_seq(list).map(|_| self)
    }

    ignore_values!(
        visit_unit(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );
}

/// A number of tokens or milliseconds; zero where the log has none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(try_from = "Option<f64>")]
pub struct LoggedCount(pub i64);

impl LoggedCount {
    pub fn to_nonzero(self) -> Option<i64> {
        (self.0 > 0).then_some(self.0)
    }
}

impl TryFrom<Option<f64>> for LoggedCount {
    type Error = String;

    fn try_from(count: Option<f64>) -> Result<Self, Self::Error> {
        match count.unwrap_or(0.0) {
            count if count > 1e12 => Err(format!(
                "token or millisecond count {count:e} exceeds the maximum of 1e12"
            )),
            count => Ok(Self(count.max(0.0) as i64)),
        }
    }
}

/// Unix milliseconds, parsed from RFC 3339 text or from a number of seconds or milliseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LoggedTime(pub Option<i64>);

impl LoggedTime {
    pub fn from_number(number: f64) -> Self {
        const YEAR_3000_MS: f64 = 32_503_680_000_000.0;
        let milliseconds = if number < 1e11 { number * 1e3 } else { number };
        Self((milliseconds > 0.0 && milliseconds < YEAR_3000_MS).then_some(milliseconds as i64))
    }

    fn from_text(text: &str) -> Self {
        let parse_as_utc = |_| {
            text.parse::<DateTime>()
                .and_then(|datetime| Offset::UTC.to_timestamp(datetime))
        };
        let time = text.parse::<Timestamp>().or_else(parse_as_utc);
        time.map_or(Self(None), |time| {
            Self::from_number(time.as_millisecond() as f64)
        })
    }

    pub fn or_fallback(self, other: Self) -> Self {
        Self(self.0.or(other.0))
    }
}

impl<'de> Deserialize<'de> for LoggedTime {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = <&RawValue>::deserialize(deserializer)?.get();
        Ok(match json.strip_prefix('"') {
            Some(text) => Self::from_text(text.trim_end_matches('"')),
            None => json.parse().map_or(Self(None), Self::from_number),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> T {
        serde_json::from_str(json).unwrap()
    }

    #[test]
    fn lone_surrogate_keeps_surrounding_text() {
        assert!(parse::<LossyStr>(r#""cut \ud83d here""#).ends_with(" here"));
        assert!(
            parse::<RawJson>(r#"[{"text":"cut \ud83d"},{"image":1},"there"]"#)
                .to_text()
                .ends_with("\nthere")
        );
    }

    #[test]
    fn timestamp_formats_parse_to_same_value() {
        let formats = [
            r#""2026-03-01T10:00:00Z""#,
            r#""2026-03-01T11:00:00.000+01:00""#,
            r#""2026-03-01 10:00:00""#,
            "1772359200",
            "1772359200000",
        ];
        assert_eq!(
            formats.map(parse::<LoggedTime>),
            [LoggedTime(Some(1_772_359_200_000)); 5]
        );
        assert_eq!(
            ["null", "0", "1e300", r#""soon""#, "{}"].map(parse::<LoggedTime>),
            [LoggedTime(None); 5]
        );
    }

    #[test]
    fn rejects_count_over_limit() {
        assert_eq!(
            ["null", "-4", "7.0"].map(parse::<LoggedCount>),
            [LoggedCount(0), LoggedCount(0), LoggedCount(7)]
        );
        assert!(serde_json::from_str::<LoggedCount>("1e15").is_err());
    }
}
