//! Parses the options of one action or guard. Keys that its kind does not look up are reported as
//! unknown.

use std::time::Duration;

use rowel_policy::Roles;
use serde_saphyr::Spanned;

use crate::template::{Template, TemplateReference, validate_variable_name};
use crate::validation_error::{ValidationError, format_unknown_name};
use crate::yaml::{self, OptionValue, SpannedString};

/// The inputs and the accumulated results of the validation of one file.
pub struct ValidationContext<'r> {
    pub source: &'r str,
    pub roles: &'r Roles,
    pub allowed_environment: &'r [String],
    pub assigned_variables: Vec<String>,
    /// Each name with the line of its reference.
    pub referenced_variables: Vec<(String, u64)>,
    pub errors: Vec<ValidationError>,
}

impl ValidationContext<'_> {
    pub fn report_error<T>(&mut self, location: &Spanned<T>, message: String) {
        self.errors.push(ValidationError {
            line: location.referenced.line(),
            message,
        });
    }
}

/// An invalid option is reported to the context and treated as absent, so that one pass finds every error.
pub struct OptionParser<'o, 'r> {
    context: &'o mut ValidationContext<'r>,
    kind: &'o SpannedString,
    values: &'o yaml::UntypedOptions,
    known_keys: Vec<&'static str>,
}

impl<'o, 'r> OptionParser<'o, 'r> {
    pub fn parse_with<T>(
        context: &'o mut ValidationContext<'r>,
        kind: &'o SpannedString,
        values: &'o yaml::UntypedOptions,
        build: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let mut parser = Self {
            context,
            kind,
            values,
            known_keys: Vec::new(),
        };
        let built = build(&mut parser);
        for key in values
            .keys()
            .filter(|key| !parser.known_keys.contains(&&*key.value))
        {
            parser.context.report_error(
                key,
                format_unknown_name(
                    &format!("{} option", kind.value),
                    &key.value,
                    &parser.known_keys,
                ),
            );
        }
        built
    }

    pub fn parse_required<T: Default>(
        &mut self,
        key: &'static str,
        parse: fn(&mut Self, &'static str) -> Option<T>,
    ) -> T {
        let is_blank = |value: &Spanned<OptionValue>| match &value.value {
            OptionValue::Text(text) => text.trim().is_empty(),
            OptionValue::List(items) => items.is_empty(),
            _ => false,
        };
        if self.find_value(key).is_none_or(is_blank) {
            self.context.report_error(
                self.kind,
                format!("{} requires the option `{key}`", self.kind.value),
            );
        }
        parse(self, key).unwrap_or_default()
    }

    pub fn parse_text(&mut self, key: &'static str) -> Option<Template> {
        let value = self.lookup_known_key(key)?;
        self.parse_template(key, value)
    }

    pub fn parse_list(&mut self, key: &'static str) -> Option<Vec<Template>> {
        match &self.lookup_known_key(key)?.value {
            OptionValue::List(items) => items
                .iter()
                .map(|item| self.parse_template(key, item))
                .collect(),
            _ => self.ok_or_report(key, Err(format!("`{key}` must be a list"))),
        }
    }

    pub fn parse_flag(&mut self, key: &'static str) -> Option<bool> {
        let parsed = self
            .parse_text(key)?
            .as_literal()
            .unwrap_or_default()
            .to_lowercase()
            .parse();
        self.ok_or_report(
            key,
            parsed.map_err(|_| format!("`{key}` must be true or false")),
        )
    }

    /// Parses the name of a variable that the action assigns.
    pub fn parse_variable(&mut self, key: &'static str) -> Option<String> {
        let value = self.lookup_known_key(key)?;
        let name = self.parse_scalar(key, value)?;
        self.ok_or_report(
            key,
            validate_variable_name(name).map_err(|error| error.to_string()),
        )?;
        self.context.assigned_variables.push(name.to_owned());
        Some(name.to_owned())
    }

    pub fn parse_timeout(&mut self, key: &'static str) -> Option<Template> {
        let timeout = self.parse_text(key)?;
        self.ok_or_report(key, timeout.as_literal().map(parse_timeout).transpose())
            .map(|_| timeout)
    }

    pub fn parse_role(&mut self, key: &'static str) -> Option<Template> {
        let role = self.parse_text(key)?;
        let roles = self.context.roles;
        let Some(name) = role
            .as_literal()
            .filter(|name| roles.find_role(name).is_none())
        else {
            return Some(role);
        };
        let known: Vec<_> = roles.iter().map(|(id, _)| id.as_str()).collect();
        self.ok_or_report(key, Err(format_unknown_name("role", name, &known)))
    }

    pub fn ok_or_report<T>(&mut self, key: &str, result: Result<T, String>) -> Option<T> {
        let value = self.find_value(key)?;
        match result {
            Ok(parsed) => Some(parsed),
            Err(message) => {
                self.context.report_error(value, message);
                None
            }
        }
    }

    fn find_value(&self, key: &str) -> Option<&'o Spanned<OptionValue>> {
        self.values
            .iter()
            .find(|(name, _)| name.value == key)
            .map(|(_, value)| value)
    }

    fn lookup_known_key(&mut self, key: &'static str) -> Option<&'o Spanned<OptionValue>> {
        self.known_keys.push(key);
        self.find_value(key)
    }

    fn parse_scalar(&mut self, key: &str, value: &'o Spanned<OptionValue>) -> Option<&'o str> {
        let as_written = |span: serde_saphyr::Span| {
            self.context
                .source
                .get(span.byte_offset()? as usize..)?
                .get(..span.byte_len()? as usize)
        };
        let text = match &value.value {
            OptionValue::Text(text) => Some(text.as_str()),
            OptionValue::Plain => as_written(value.defined.span()),
            OptionValue::List(_) | OptionValue::Other => None,
        };
        self.ok_or_report(key, text.ok_or_else(|| format!("`{key}` must be a string")))
    }

    fn parse_template(&mut self, key: &str, value: &'o Spanned<OptionValue>) -> Option<Template> {
        let text = self.parse_scalar(key, value)?;
        let template = self.ok_or_report(key, Template::parse(text))?;
        for reference in template.iter_references() {
            match reference {
                TemplateReference::Variable(name) => self
                    .context
                    .referenced_variables
                    .push((name.clone(), value.referenced.line())),
                TemplateReference::Environment(name)
                    if !self.context.allowed_environment.contains(name) =>
                {
                    self.context
                        .report_error(value, format!("{reference} is not listed in `env.allow`"));
                }
                TemplateReference::Environment(_) | TemplateReference::RunId => {}
            }
        }
        Some(template)
    }
}

pub fn parse_timeout(milliseconds: &str) -> Result<Duration, String> {
    let parsed = milliseconds
        .parse::<std::num::NonZeroU32>()
        .map(|count| Duration::from_millis(count.get().into()));
    parsed.map_err(|_| {
        format!("`timeoutMs` must be a number of milliseconds, not \"{milliseconds}\"")
    })
}
