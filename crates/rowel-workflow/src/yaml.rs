//! The YAML schemas of the two workflow kinds. A `transition-flow` is a state machine with
//! different key names.

use std::fmt;

use indexmap::IndexMap;
use serde::de::{DeserializeOwned, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_saphyr::{MessageFormatter, Spanned, UserMessageFormatter};

use crate::validation_error::{ValidationError, format_unknown_name};

const MAX_NESTING_DEPTH: usize = 32;

pub type SpannedString = Spanned<String>;

#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum WorkflowKind {
    #[default]
    StateMachine,
    TransitionFlow,
}

/// Declares a file with the keys that both kinds have. `flatten` would lose their lines.
macro_rules! file {
    ($name:ident { $($own:tt)* }) => {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase", deny_unknown_fields)]
        pub struct $name {
            #[serde(default, rename = "kind")]
            _kind: IgnoredAny,
            #[serde(default, rename = "$schema")]
            _schema: IgnoredAny,
            #[serde(default, rename = "version")]
            _version: IgnoredAny,
            #[serde(default, rename = "description")]
            _description: IgnoredAny,
            pub name: String,
            #[serde(default)]
            pub vars: IndexMap<SpannedString, String>,
            #[serde(default)]
            pub env: EnvironmentPolicy,
            #[serde(default)]
            pub default_on_error: ErrorPolicy,
            pub iteration_bound: Option<u32>,
            $($own)*
        }
    };
}

file!(StateMachine {
    pub initial_state: SpannedString,
    #[serde(default)]
    pub terminal_states: Vec<SpannedString>,
    #[serde(default)]
    pub failure_states: Vec<SpannedString>,
    pub states: Vec<State>,
    #[serde(default)]
    pub transitions: Vec<Transition>,
});

file!(TransitionFlow {
    initial_node: SpannedString,
    #[serde(default)]
    terminal_nodes: Vec<SpannedString>,
    #[serde(default)]
    failure_nodes: Vec<SpannedString>,
    nodes: Vec<Node>,
    #[serde(default)]
    edges: Vec<Edge>,
});

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EnvironmentPolicy {
    pub allow: Vec<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ErrorPolicy {
    #[default]
    Fail,
    Continue,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct State {
    pub id: SpannedString,
    #[serde(default, rename = "description")]
    _description: IgnoredAny,
    #[serde(default)]
    pub pause: bool,
    #[serde(default)]
    pub on_enter: Vec<Action>,
    #[serde(default)]
    pub on_exit: Vec<Action>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Node {
    id: SpannedString,
    #[serde(default, rename = "description")]
    _description: IgnoredAny,
    #[serde(default)]
    pause: bool,
    action: Option<Action>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Transition {
    pub from: SpannedString,
    pub to: SpannedString,
    #[serde(default, rename = "description")]
    _description: IgnoredAny,
    pub guard: Option<Guard>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Edge {
    from: SpannedString,
    to: SpannedString,
    #[serde(default, rename = "description")]
    _description: IgnoredAny,
    condition: Option<Guard>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Action {
    pub kind: SpannedString,
    #[serde(default)]
    pub options: UntypedOptions,
    pub on_error: Option<ErrorPolicy>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Guard {
    pub kind: SpannedString,
    #[serde(default)]
    pub options: UntypedOptions,
}

/// Untyped, because the valid options depend on `kind`, which may follow them in the file.
pub type UntypedOptions = IndexMap<SpannedString, Spanned<OptionValue>>;

pub enum OptionValue {
    Text(String),
    /// A number or a boolean. Its text is read from the source, so that `0101` does not become 101.
    Plain,
    List(Vec<Spanned<OptionValue>>),
    Other,
}

impl<'de> Deserialize<'de> for OptionValue {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(OptionValueVisitor)
    }
}

struct OptionValueVisitor;

impl<'de> Visitor<'de> for OptionValueVisitor {
    type Value = OptionValue;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a string or a list")
    }

    fn visit_str<E>(self, text: &str) -> Result<OptionValue, E> {
        Ok(OptionValue::Text(text.to_owned()))
    }

    fn visit_bool<E>(self, _: bool) -> Result<OptionValue, E> {
        Ok(OptionValue::Plain)
    }

    fn visit_i64<E>(self, _: i64) -> Result<OptionValue, E> {
        Ok(OptionValue::Plain)
    }

    fn visit_u64<E>(self, _: u64) -> Result<OptionValue, E> {
        Ok(OptionValue::Plain)
    }

    fn visit_f64<E>(self, _: f64) -> Result<OptionValue, E> {
        Ok(OptionValue::Plain)
    }

    fn visit_unit<E>(self) -> Result<OptionValue, E> {
        Ok(OptionValue::Other)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<OptionValue, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose())
            .collect::<Result<_, _>>()
            .map(OptionValue::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, entries: A) -> Result<OptionValue, A::Error> {
        IgnoredAny.visit_map(entries).map(|_| OptionValue::Other)
    }
}

impl From<TransitionFlow> for StateMachine {
    fn from(flow: TransitionFlow) -> Self {
        let state = |Node {
                         id,
                         _description,
                         pause,
                         action,
                     }| State {
            id,
            _description,
            pause,
            on_enter: Vec::from_iter(action),
            on_exit: Vec::new(),
        };
        let transition = |Edge {
                              from,
                              to,
                              _description,
                              condition,
                          }| Transition {
            from,
            to,
            _description,
            guard: condition,
        };
        Self {
            _kind: IgnoredAny,
            _schema: IgnoredAny,
            _version: IgnoredAny,
            _description: IgnoredAny,
            name: flow.name,
            vars: flow.vars,
            env: flow.env,
            default_on_error: flow.default_on_error,
            iteration_bound: flow.iteration_bound,
            initial_state: flow.initial_node,
            terminal_states: flow.terminal_nodes,
            failure_states: flow.failure_nodes,
            states: flow.nodes.into_iter().map(state).collect(),
            transitions: flow.edges.into_iter().map(transition).collect(),
        }
    }
}

pub fn parse(source: &str) -> Result<StateMachine, ValidationError> {
    #[derive(Deserialize)]
    struct KindHeader {
        #[serde(default)]
        kind: WorkflowKind,
    }
    match parse_as::<KindHeader>(source)?.kind {
        WorkflowKind::StateMachine => parse_as(source),
        WorkflowKind::TransitionFlow => parse_as::<TransitionFlow>(source).map(StateMachine::from),
    }
}

fn parse_as<T: DeserializeOwned>(source: &str) -> Result<T, ValidationError> {
    use serde_saphyr::Error::*;
    let mut options = rowel_store::yaml::build_options();
    options.budget = serde_saphyr::budget! { max_depth: MAX_NESTING_DEPTH };
    serde_saphyr::from_str_with_options(source, options).map_err(|error| {
        let message = match error.original_error() {
            SerdeUnknownField {
                field, expected, ..
            } => format_unknown_name("key", field, expected),
            SerdeUnknownVariant {
                variant, expected, ..
            } => format_unknown_name("value", variant, expected),
            SerdeMissingField { field, .. } => format!("the key `{field}` is missing"),
            InvalidScalar { ty: "u32", .. } => "expected an unquoted integer".into(),
            Budget { .. } => {
                format!(
                    "nesting depth exceeds {MAX_NESTING_DEPTH}, or alias expansion is too large"
                )
            }
            other => UserMessageFormatter.format_message(other).into_owned(),
        };
        ValidationError {
            line: error
                .location()
                .map_or(1, |location| location.line().max(1)),
            message,
        }
    })
}
