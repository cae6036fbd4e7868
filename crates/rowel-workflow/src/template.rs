//! Text with `${vars.x}`, `${env.X}` and `${runId}` in it. Any other `${…}` is left for a shell.

use std::collections::BTreeMap;
use std::fmt;

use rowel_store::Environment;

/// Workflow variables by name.
pub type Variables = BTreeMap<String, String>;

/// Each variable goes into a shell's environment, where Linux allows 128 KiB.
pub const MAX_VALUE_BYTES: usize = 64 << 10;

#[derive(Clone, Debug, Default)]
pub struct Template(pub Vec<TemplatePart>);

#[derive(Clone, Debug)]
pub enum TemplatePart {
    Text(String),
    Reference(TemplateReference),
}

#[derive(Clone, Debug)]
pub enum TemplateReference {
    Variable(String),
    Environment(String),
    RunId,
}

impl fmt::Display for TemplateReference {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Variable(name) => write!(formatter, "${{vars.{name}}}"),
            Self::Environment(name) => write!(formatter, "${{env.{name}}}"),
            Self::RunId => formatter.write_str("${runId}"),
        }
    }
}

/// The values of references at one point of a run.
pub struct TemplateScope<'s> {
    pub run_id: &'s str,
    pub variables: Variables,
    pub environment: &'s Environment,
}

impl TemplateScope<'_> {
    pub fn resolve_reference(&self, reference: &TemplateReference) -> Result<&str, String> {
        let value = match reference {
            TemplateReference::Variable(name) => self.variables.get(name).map(String::as_str),
            TemplateReference::Environment(name) => self.environment.get_variable(name),
            TemplateReference::RunId => Some(self.run_id),
        };
        value.ok_or_else(|| format!("{reference} has no value"))
    }
}

impl Template {
    pub fn from_text(text: &str) -> Self {
        Self(vec![TemplatePart::Text(text.to_owned())])
    }

    pub fn parse(text: &str) -> Result<Self, String> {
        let mut parts = Vec::new();
        let mut offset = 0;
        for (start, _) in text.match_indices("${") {
            let rest = &text[start + 2..];
            let name = |rest: &str| match rest.split_once('}') {
                Some((name, _)) => validate_variable_name(name)
                    .map(|()| name.to_owned())
                    .map_err(|error| error.to_string()),
                None => Err("unclosed `${`: expected `}`".to_owned()),
            };
            let reference = match (rest.strip_prefix("vars."), rest.strip_prefix("env.")) {
                (Some(rest), _) => TemplateReference::Variable(name(rest)?),
                (_, Some(rest)) => TemplateReference::Environment(name(rest)?),
                _ if rest.starts_with("runId}") => TemplateReference::RunId,
                _ => continue,
            };
            parts.push(TemplatePart::Text(text[offset..start].to_owned()));
            offset = start + reference.to_string().len();
            parts.push(TemplatePart::Reference(reference));
        }
        parts.push(TemplatePart::Text(text[offset..].to_owned()));
        Ok(Self(parts))
    }

    pub fn iter_references(&self) -> impl Iterator<Item = &TemplateReference> {
        self.0.iter().filter_map(|part| match part {
            TemplatePart::Reference(reference) => Some(reference),
            TemplatePart::Text(_) => None,
        })
    }

    /// Returns the text if the template has no references.
    pub fn as_literal(&self) -> Option<&str> {
        if let [TemplatePart::Text(text)] = &*self.0 {
            Some(text)
        } else {
            None
        }
    }

    /// Substitutes each reference once. Values are not expanded recursively.
    pub fn render_text(&self, scope: &TemplateScope) -> Result<String, String> {
        let segments = self.0.iter().map(|part| match part {
            TemplatePart::Text(text) => Ok(text.as_str()),
            TemplatePart::Reference(reference) => scope.resolve_reference(reference),
        });
        segments.collect()
    }

    /// Like [`Self::render_text`], but leaves environment references unexpanded, because they may hold
    /// secrets.
    pub fn render_for_trace(&self, scope: &TemplateScope) -> String {
        let segments = self.0.iter().map(|part| match part {
            TemplatePart::Text(text) => text.clone(),
            TemplatePart::Reference(hidden @ TemplateReference::Environment(_)) => {
                hidden.to_string()
            }
            TemplatePart::Reference(other) => scope
                .resolve_reference(other)
                .map_or_else(|_| other.to_string(), str::to_owned),
        });
        segments.collect()
    }
}

/// Why a name or a value is not valid for a workflow variable.
#[derive(Debug, thiserror::Error)]
pub enum VariableError {
    /// The name is not a shell identifier.
    #[error("invalid variable name `{0}`: use a letter or _, then letters, digits and _")]
    InvalidName(String),
    /// The value of the named variable contains a NUL byte.
    #[error("the value of `{0}` contains a NUL byte")]
    NulByte(String),
    /// The value exceeds the size limit.
    #[error("the value of `{name}` is {byte_count} bytes; maximum is {max} KiB", max = MAX_VALUE_BYTES >> 10)]
    ValueTooLarge {
        /// The name of the variable.
        name: String,
        /// The size of the value.
        byte_count: usize,
    },
}

pub fn validate_variable_name(name: &str) -> Result<(), VariableError> {
    let is_valid = name.starts_with(|first: char| !first.is_ascii_digit())
        && name
            .chars()
            .all(|character| character.is_ascii_alphanumeric() || character == '_');
    if !is_valid {
        return Err(VariableError::InvalidName(name.to_owned()));
    }
    Ok(())
}

pub fn validate_variable(name: &str, value: &str) -> Result<(), VariableError> {
    validate_variable_name(name)?;
    if value.len() > MAX_VALUE_BYTES {
        return Err(VariableError::ValueTooLarge {
            name: name.to_owned(),
            byte_count: value.len(),
        });
    }
    if value.contains('\0') {
        return Err(VariableError::NulByte(name.to_owned()));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn rejects_malformed_reference() {
        for text in [
            "${vars.}",
            "${vars.a:-b}",
            "${env.1}",
            "${vars.a",
            "${vars.${vars.a}}",
        ] {
            assert!(Template::parse(text).is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(256) })]

        #[test]
        fn render_preserves_text_and_values(
            separator in r"([é$}{ .]|\$\{HOME\}|vars){0,6}-",
            value in r"(\PC|\$\{vars\.a\}|\$\{runId\}){0,6}",
        ) {
            let environment = &Environment::new("/", "/").with_variable("KEY", "secret");
            let scope = TemplateScope { run_id: "run", variables: [("a".into(), value.clone())].into(), environment };
            let template = Template::parse(&["", "${vars.a}", "${runId}${env.KEY}", ""].join(&separator)).unwrap();
            prop_assert_eq!(template.render_text(&scope).unwrap(), ["", &value, "runsecret", ""].join(&separator));
            prop_assert_eq!(template.render_for_trace(&scope), ["", &value, "run${env.KEY}", ""].join(&separator));
        }
    }
}
