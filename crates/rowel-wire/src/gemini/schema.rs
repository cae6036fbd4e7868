//! Converts between JSON Schema and the OpenAPI subset that Gemini accepts.

use crate::json::{Encode, EscapedText, Json, JsonDocument, RawJson, object};

const SUPPORTED_KEYWORDS: [&str; 14] = [
    "title",
    "nullable",
    "default",
    "example",
    "pattern",
    "minimum",
    "maximum",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
    "minProperties",
    "maxProperties",
    "propertyOrdering",
];
/// Keywords that do not constrain a value, or that a model does not need.
const IGNORED_KEYWORDS: [&str; 7] = [
    "$schema",
    "$id",
    "$comment",
    "$defs",
    "definitions",
    "additionalProperties",
    "encrypted",
];
/// Expanding references can make a small schema very large or infinite.
const MAX_EXPANSION_COUNT: usize = 200;

pub fn to_gemini_schema(schema: &RawJson) -> RawJson {
    JsonDocument::parse(schema.0.as_bytes()).map_or_else(
        |_| schema.clone(),
        |document| convert_to_gemini_schema(document.get_root()),
    )
}

/// Converts `schema` to the subset. An unsupported constraint moves into the description, which the
/// model still reads.
pub fn convert_to_gemini_schema(schema: Json) -> RawJson {
    SchemaSubsetConverter {
        root: schema,
        reference_stack: Vec::new(),
        expansion_count: 0,
    }
    .convert_schema(schema)
}

struct SchemaSubsetConverter<'d> {
    root: Json<'d>,
    reference_stack: Vec<&'d str>,
    expansion_count: usize,
}

impl<'d> SchemaSubsetConverter<'d> {
    /// Appends the members of `schema`, then those from its `allOf` and `$ref`.
    fn collect_members(&mut self, schema: Json<'d>, members: &mut Vec<(&'d str, Json<'d>)>) {
        members.extend(
            schema
                .iter_members()
                .map(|(key, value)| (key.as_raw_str(), value))
                .filter(|(key, _)| !matches!(*key, "$ref" | "allOf")),
        );
        for part in schema.get("allOf").iter_items() {
            self.collect_members(part, members);
        }
        let reference = schema.get("$ref").as_raw_str();
        let may_expand = self.expansion_count < MAX_EXPANSION_COUNT
            && self.reference_stack.len() < 8
            && !self.reference_stack.contains(&reference);
        if reference.starts_with('#') && may_expand {
            self.expansion_count += 1;
            self.reference_stack.push(reference);
            self.collect_members(
                reference.split('/').skip(1).fold(self.root, Json::get),
                members,
            );
        } else if !reference.is_empty() {
            members.push(("$ref", schema.get("$ref")));
        }
    }

    fn convert_schema(&mut self, schema: Json<'d>) -> RawJson {
        let depth = self.reference_stack.len();
        let mut members = Vec::new();
        self.collect_members(schema, &mut members);
        let all = |name: &'static str| {
            members
                .iter()
                .filter(move |(key, _)| *key == name)
                .map(|(_, value)| *value)
        };
        let first = |name| all(name).next().unwrap_or_default();

        let kinds: Vec<_> = first("type")
            .iter_items()
            .chain([first("type")])
            .map(Json::as_raw_str)
            .filter(|kind| !kind.is_empty())
            .collect();
        let options: Vec<_> = first("anyOf").or(first("oneOf")).iter_items().collect();
        let is_nullable =
            kinds.contains(&"null") || options.iter().any(|option| option.get_type() == "null");
        let kinds: Vec<_> = kinds.into_iter().filter(|kind| *kind != "null").collect();
        let choices: Vec<_> = first("enum")
            .iter_items()
            .chain([first("const")])
            .filter(|choice| choice.is_some())
            .collect();
        let has_string_choices =
            !choices.is_empty() && choices.iter().all(|choice| choice.is_string());
        let properties: Vec<_> = all("properties").flat_map(Json::iter_members).collect();
        let items = first("items").get_first_item().or(first("items"));

        let mut options: Vec<_> = options
            .into_iter()
            .filter(|option| option.get_type() != "null")
            .map(|option| self.convert_schema(option))
            .collect();
        let mut convert_items = |kind: &str| (kind == "array").then(|| self.convert_schema(items));
        let kind = match kinds[..] {
            [kind] => Some(kind),
            [] if !options.is_empty() => None,
            [] if !properties.is_empty() || first("$ref").exists() => Some("object"),
            [] => Some(if items.exists() { "array" } else { "string" }),
            _ => {
                options.extend(
                    kinds
                        .iter()
                        .map(|kind| object! { "type": *kind, "items": convert_items(kind) }),
                );
                None
            }
        };
        let mut converted = object! { "type": kind, "items": kind.and_then(convert_items), "anyOf": (!options.is_empty()).then_some(options) };

        let mut notes = vec![first("description").as_text()];
        let mut seen = Vec::new();
        for &(key, value) in &members {
            match key {
                "additionalProperties" if value.iter_members().next().is_some() => notes.push(
                    EscapedText::new(&format!("(any other key: {})", value.as_raw_json())),
                ),
                _ if seen.contains(&key) || IGNORED_KEYWORDS.contains(&key) => {}
                "type" | "description" | "properties" | "required" | "items" | "anyOf"
                | "oneOf" => {}
                "enum" | "const" if has_string_choices => {}
                "nullable" if is_nullable => {}
                "format"
                    if matches!(
                        value.as_raw_str(),
                        "date-time" | "enum" | "int32" | "int64" | "float" | "double"
                    ) =>
                {
                    converted = converted.with_member(key, value)
                }
                _ if SUPPORTED_KEYWORDS.contains(&key) => {
                    converted = converted.with_member(key, value)
                }
                _ => notes.push(EscapedText::new(&format!(
                    "({key}: {})",
                    value.as_raw_json()
                ))),
            }
            seen.push(key);
        }
        let is_property = |name: &Json| {
            properties
                .iter()
                .any(|(key, _)| key.as_raw_str() == name.as_raw_str())
        };
        let required: Vec<_> = all("required")
            .flat_map(Json::iter_items)
            .filter(is_property)
            .collect();
        let converted_properties = properties.iter().fold(object! {}, |all, (key, value)| {
            all.with_member(key.as_raw_str(), self.convert_schema(*value))
        });
        self.reference_stack.truncate(depth);
        converted
            .with_member(
                "description",
                Some(EscapedText::join(notes, " ")).filter(|text| !text.is_empty()),
            )
            .with_member("nullable", is_nullable.then_some(true))
            .with_member("enum", has_string_choices.then_some(choices))
            .with_member(
                "properties",
                (!properties.is_empty()).then_some(converted_properties),
            )
            .with_member("required", (!required.is_empty()).then_some(required))
    }
}

/// Converts a Gemini schema, which has upper-case types, `nullable` and counts as strings, to JSON
/// Schema.
pub fn from_gemini_schema(schema: Json) -> RawJson {
    schema
        .iter_members()
        .fold(object! {}, |all, (key, value)| match key.as_raw_str() {
            "type" if value.is_string() => match value.as_raw_str().to_ascii_lowercase() {
                kind if schema.get("nullable").is_true() => {
                    all.with_member("type", [&*kind, "null"])
                }
                kind => all.with_member("type", kind),
            },
            "nullable" | "propertyOrdering" | "property_ordering" => all,
            "items" if value.is_object() => all.with_member("items", from_gemini_schema(value)),
            "anyOf" | "any_of" => all.with_member(
                "anyOf",
                value
                    .iter_items()
                    .map(from_gemini_schema)
                    .collect::<Vec<_>>(),
            ),
            "properties" => all.with_member(
                "properties",
                value.iter_members().fold(object! {}, |all, (name, value)| {
                    all.with_member(name.as_raw_str(), from_gemini_schema(value))
                }),
            ),
            key => match value.as_raw_str().parse::<i64>() {
                Ok(count) if key.starts_with("min") || key.starts_with("max") => {
                    all.with_member(key, count)
                }
                _ => all.with_member(key, value.to_json()),
            },
        })
}
