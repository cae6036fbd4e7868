//! The subset of JSON Schema that Anthropic accepts for structured output.

use crate::json::{Encode, EscapedText, Json, JsonDocument, RawJson, object};

const SUPPORTED_KEYWORDS: [&str; 7] = [
    "type", "title", "required", "enum", "const", "default", "$ref",
];
const SUPPORTED_FORMATS: [&str; 10] = [
    "date-time",
    "time",
    "date",
    "duration",
    "email",
    "hostname",
    "uri",
    "ipv4",
    "ipv6",
    "uuid",
];

/// Sets `additionalProperties: false` on every object, and moves each unsupported constraint into
/// the description.
pub fn to_strict_schema(schema: &RawJson) -> RawJson {
    JsonDocument::parse(schema.0.as_bytes()).map_or_else(
        |_| schema.clone(),
        |document| convert_schema(document.get_root()),
    )
}

fn convert_schema(schema: Json) -> RawJson {
    let mut converted = object! {};
    let mut notes = vec![schema.get("description").as_text()];
    for (key, value) in schema.iter_members() {
        let convert_items = || value.iter_items().map(convert_schema).collect::<Vec<_>>();
        converted = match key.as_raw_str() {
            "description" | "additionalProperties" | "$schema" => converted,
            key @ ("properties" | "$defs" | "definitions") => {
                let schemas =
                    value
                        .iter_members()
                        .fold(object! {}, |object_json, (name, member)| {
                            object_json.with_member(name.as_raw_str(), convert_schema(member))
                        });
                converted.with_member(key, schemas)
            }
            key @ ("anyOf" | "allOf") => converted.with_member(key, convert_items()),
            "oneOf" if !schema.get("anyOf").exists() => {
                converted.with_member("anyOf", convert_items())
            }
            "items" if value.is_object() => converted.with_member("items", convert_schema(value)),
            "format" if SUPPORTED_FORMATS.contains(&value.as_raw_str()) => {
                converted.with_member("format", value)
            }
            "minItems" if value.as_count() <= 1 => converted.with_member("minItems", value),
            key if SUPPORTED_KEYWORDS.contains(&key) => converted.with_member(key, value.to_json()),
            key => {
                notes.push(EscapedText::new(&format!(
                    "({key}: {})",
                    value.as_raw_json()
                )));
                converted
            }
        };
    }
    let kinds = schema.get("type");
    let is_object = kinds
        .iter_items()
        .chain([kinds])
        .any(|kind| kind.as_raw_str() == "object");
    converted
        .with_member("additionalProperties", is_object.then_some(false))
        .with_member(
            "description",
            Some(EscapedText::join(notes, " ")).filter(|text| !text.is_empty()),
        )
}
