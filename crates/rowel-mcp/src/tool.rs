//! Shared by all tools: listing, invocation and errors.

use std::fmt::Display;

use rmcp::handler::server::common::schema_for_type;
use rmcp::model::{self, CallToolResult, ContentBlock, JsonObject, ToolAnnotations};
use rowel_core::{Diagnostic, format_error_chain};
use schemars::{JsonSchema, Schema, json_schema};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::arguments;
use crate::context::ToolCallContext;
use crate::response::{self, ItemLimit};

pub type Result<T = Value> = std::result::Result<T, ToolError>;

pub trait Tool: DeserializeOwned + JsonSchema + 'static {
    const NAME: &str;
    /// Importing logs into rowel's own history counts as read-only.
    const IS_READ_ONLY: bool = true;

    fn get_item_limit(&self) -> ItemLimit {
        ItemLimit::default()
    }

    fn execute_tool(self, context: &ToolCallContext) -> Result;
}

/// A tool result with `isError` set. The model reads it, whereas a protocol error may never reach
/// the model.
pub struct ToolError(pub Value);

impl ToolError {
    pub fn new(message: impl Display, hint: Option<&str>) -> Self {
        Self(serde_json::json!({"error": message.to_string(), "hint": hint}))
    }
}

impl<E: Diagnostic> From<E> for ToolError {
    fn from(error: E) -> Self {
        Self::new(format_error_chain(&error), error.hint().as_deref())
    }
}

#[derive(Clone)]
pub struct RegisteredTool {
    pub definition: model::Tool,
    handler: fn(JsonObject, &ToolCallContext) -> Result<(ItemLimit, Value)>,
}

impl RegisteredTool {
    pub fn new<T: Tool>() -> Self {
        let mut schema = (*schema_for_type::<T>()).clone();
        arguments::simplify_schema(&mut schema);
        let comment = schema.remove("description").unwrap_or_default();
        let description = comment.as_str().unwrap_or_default().replace('\n', " ");
        let has_side_effects = !T::IS_READ_ONLY;
        let annotations = ToolAnnotations::new()
            .read_only(!has_side_effects)
            .destructive(has_side_effects)
            .open_world(has_side_effects);
        Self {
            definition: model::Tool::new(T::NAME, description, schema)
                .with_annotations(annotations),
            handler: |arguments, context| {
                let tool: T = serde_path_to_error::deserialize(Value::Object(arguments))
                    .map_err(build_arguments_error)?;
                Ok((tool.get_item_limit(), tool.execute_tool(context)?))
            },
        }
    }

    pub fn invoke_tool(&self, arguments: JsonObject, context: &ToolCallContext) -> CallToolResult {
        let render_content = |mut value: Value, limit| {
            context.add_warnings_to(&mut value);
            vec![ContentBlock::text(response::render_response(&value, limit))]
        };
        let arguments = arguments::coerce_arguments(arguments, &self.definition.input_schema)
            .map_err(build_arguments_error);
        match arguments.and_then(|arguments| (self.handler)(arguments, context)) {
            Ok((limit, value)) => CallToolResult::success(render_content(value, limit)),
            Err(ToolError(error)) => {
                CallToolResult::error(render_content(error, ItemLimit::default()))
            }
        }
    }
}

fn build_arguments_error(error: impl Display) -> ToolError {
    ToolError::new(format!("invalid arguments: {error}"), None)
}

/// Returns the schema of an array whose items are among `variants`.
pub fn build_enum_list_schema(variants: impl IntoIterator<Item = impl ToString>) -> Schema {
    let variants: Vec<_> = variants
        .into_iter()
        .map(|variant| variant.to_string())
        .collect();
    json_schema!({"type": "array", "items": {"type": "string", "enum": variants}})
}
