//! Simplifies a tool's schema for models, and validates a call's arguments against it.

use rmcp::model::JsonObject;
use serde_json::{Value, json};

/// Keeps only what every client and provider accepts. Some reject a list of types or a format.
pub fn simplify_schema(schema: &mut JsonObject) {
    schema.remove("$schema");
    schema.remove("title");
    let properties = schema.get_mut("properties").and_then(Value::as_object_mut);
    for property in properties
        .into_iter()
        .flat_map(|all| all.values_mut())
        .filter_map(Value::as_object_mut)
    {
        property.remove("format");
        property.remove("default");
        if let Some(Value::Array(types)) = property.get("type") {
            property["type"] = types[0].clone();
        }
    }
}

/// Coerces unambiguous type mismatches. Otherwise returns an error that names the argument.
pub fn coerce_arguments(arguments: JsonObject, schema: &JsonObject) -> Result<JsonObject, String> {
    let empty_object = JsonObject::new();
    let properties = schema
        .get("properties")
        .and_then(Value::as_object)
        .unwrap_or(&empty_object);
    let mut coerced = JsonObject::new();
    for (name, value) in arguments {
        let Some(property) = properties.get(&name) else {
            let known_names: Vec<_> = properties.keys().map(String::as_str).collect();
            return Err(format!(
                "unknown field `{name}`, expected one of {}",
                known_names.join(", ")
            ));
        };
        // A model that must fill in every field passes null or an empty string for the unused
        // ones.
        if !value.is_null() && value != "" {
            let value = coerce_value(value, property)
                .map_err(|expected| format!("`{name}` must be {expected}"))?;
            coerced.insert(name, value);
        }
    }
    Ok(coerced)
}

fn coerce_value(value: Value, schema: &Value) -> Result<Value, String> {
    if let Some(variants) = schema["enum"].as_array() {
        return if variants.contains(&value) {
            Ok(value)
        } else {
            Err(format!("a list of {}", schema["enum"]))
        };
    }
    match (schema["type"].as_str(), value) {
        (Some("array"), Value::Array(items)) => items
            .into_iter()
            .map(|item| coerce_value(item, &schema["items"]))
            .collect(),
        (Some("array"), item) => Ok(json!([coerce_value(item, &schema["items"])?])),
        (Some("integer"), value) => {
            let minimum = schema["minimum"].as_u64().unwrap_or(0);
            let maximum = schema["maximum"].as_u64();
            let number = value.as_u64().or_else(|| value.as_str()?.parse().ok());
            number
                .filter(|number| (minimum..=maximum.unwrap_or(u64::MAX)).contains(number))
                .map(Into::into)
                .ok_or_else(|| {
                    format!(
                        "an integer from {minimum}{}",
                        maximum
                            .map(|maximum| format!(" to {maximum}"))
                            .unwrap_or_default()
                    )
                })
        }
        (Some("string"), Value::Number(number)) => Ok(number.to_string().into()),
        (Some("string"), value) if !value.is_string() => Err("a string".into()),
        (_, value) => Ok(value),
    }
}
