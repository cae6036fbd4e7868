//! Passes values to a shell command without injection.
//!
//! No value is interpolated into the script. Each is set in the environment, and its reference
//! becomes an expansion of that variable, which the shell does not evaluate. Quoting is tracked
//! only to select an expansion that yields exactly one word in its context.

use std::collections::VecDeque;

use crate::template::{Template, TemplatePart, TemplateReference, TemplateScope};

#[derive(Debug, Default)]
pub struct ShellScript {
    pub text: String,
    variables: Vec<ScriptVariable>,
}

#[derive(Debug)]
struct ScriptVariable {
    value: Template,
    /// In `$((…))` a shell does evaluate a variable's value.
    is_arithmetic: bool,
}

impl ShellScript {
    pub fn from_command(command: &Template) -> Result<Self, String> {
        let mut script = Self::default();
        let mut lexer = ShellLexer::default();
        for part in &command.0 {
            match part {
                TemplatePart::Text(text) => script.add_text(text, &mut lexer),
                TemplatePart::Reference(reference) => {
                    script.add_reference(reference, &mut lexer)?
                }
            }
        }
        Ok(script)
    }

    /// Builds a script that executes a program with literal arguments.
    pub fn from_words(words: impl IntoIterator<Item = Template>) -> Self {
        let variables: Vec<_> = words
            .into_iter()
            .map(|value| ScriptVariable {
                value,
                is_arithmetic: false,
            })
            .collect();
        let expansions: String = (0..variables.len())
            .map(|index| format!(" \"${}\"", format_variable_name(index)))
            .collect();
        Self {
            text: format!("exec{expansions}"),
            variables,
        }
    }

    /// Returns the environment variables that the script references.
    pub fn render_variables(&self, scope: &TemplateScope) -> Result<Vec<(String, String)>, String> {
        let values = self.variables.iter().enumerate().map(|(index, variable)| {
            match variable.value.render_text(scope)? {
                value if variable.is_arithmetic && value.parse::<i64>().is_err() => Err(format!(
                    "in $((…)), \"{}\" must be an integer",
                    variable.value.render_for_trace(scope)
                )),
                value => Ok((format_variable_name(index), value)),
            }
        });
        values.collect()
    }

    fn add_text(&mut self, text: &str, lexer: &mut ShellLexer) {
        lexer.scan_text(text);
        self.text += text;
    }

    fn add_reference(
        &mut self,
        reference: &TemplateReference,
        lexer: &mut ShellLexer,
    ) -> Result<(), String> {
        let name = format_variable_name(self.variables.len());
        let is_arithmetic = lexer.contexts.contains(&QuoteContext::Arithmetic);
        let expansion = match lexer.contexts.last() {
            _ if lexer.is_escaped => reference.to_string(),
            Some(QuoteContext::Comment) => reference.to_string(),
            Some(QuoteContext::HereDocument {
                is_literal: true, ..
            }) => {
                return Err(format!(
                    "{reference} cannot be used in a here-document with a quoted delimiter"
                ));
            }
            Some(QuoteContext::SingleQuotes) => format!("'\"${name}\"'"),
            Some(QuoteContext::Arithmetic) => format!("${{{name}}}"),
            // This is one word both inside double quotes and outside them.
            _ => format!("${{{name}+\"${name}\"}}"),
        };
        if expansion.contains(&name) {
            self.variables.push(ScriptVariable {
                value: Template(vec![TemplatePart::Reference(reference.clone())]),
                is_arithmetic,
            });
        }
        self.text += &expansion;
        lexer.is_escaped = false;
        lexer.previous = Some('}');
        Ok(())
    }
}

fn format_variable_name(index: usize) -> String {
    format!("ROWEL_VALUE_{index}")
}

#[derive(Debug, PartialEq)]
enum QuoteContext {
    SingleQuotes,
    DoubleQuotes,
    Backticks,
    Parentheses,
    /// One for each of its open parentheses.
    Arithmetic,
    Comment,
    HereDocument {
        delimiter: String,
        is_literal: bool,
    },
}

/// Tracks the subset of shell grammar that determines how the next character is quoted.
#[derive(Default)]
struct ShellLexer {
    /// The innermost is last.
    contexts: Vec<QuoteContext>,
    /// Here-documents that begin with the next line.
    pending_documents: VecDeque<QuoteContext>,
    is_escaped: bool,
    previous: Option<char>,
}

impl ShellLexer {
    fn scan_text(&mut self, mut text: &str) {
        while let Some(next) = text.chars().next() {
            let length = self.scan_token(next, text);
            self.previous = text[..length].chars().next_back();
            text = &text[length..];
        }
    }

    /// Reads one token from the start of the text, and returns its length.
    fn scan_token(&mut self, next: char, text: &str) -> usize {
        use QuoteContext::*;
        let line = text
            .split_inclusive('\n')
            .next()
            .filter(|_| self.previous == Some('\n'));
        let starts_word = self
            .previous
            .is_none_or(|previous| " \t\n;&|(".contains(previous));
        match (self.contexts.last(), next) {
            _ if self.is_escaped => self.is_escaped = false,
            (Some(HereDocument { delimiter, .. }), _)
                if line.is_some_and(|line| line.trim() == delimiter) =>
            {
                self.contexts.pop();
                self.contexts.extend(self.pending_documents.pop_front());
                return line.map_or(0, str::len);
            }
            (Some(Comment), '\n') => {
                self.contexts.pop();
                self.contexts.extend(self.pending_documents.pop_front());
            }
            (Some(SingleQuotes), '\'')
            | (Some(DoubleQuotes), '"')
            | (Some(Backticks), '`')
            | (Some(Parentheses | Arithmetic), ')') => _ = self.contexts.pop(),
            (
                Some(
                    SingleQuotes
                    | Comment
                    | HereDocument {
                        is_literal: true, ..
                    },
                ),
                _,
            ) => {}
            (_, '\\') => self.is_escaped = true,
            (_, '`') => self.contexts.push(Backticks),
            _ if text.starts_with("$((") => {
                self.contexts.extend([Arithmetic, Arithmetic]);
                return 3;
            }
            _ if text.starts_with("$(") => {
                self.contexts.push(Parentheses);
                return 2;
            }
            (Some(Arithmetic), '(') => self.contexts.push(Arithmetic),
            (Some(DoubleQuotes | HereDocument { .. } | Arithmetic), _) => {}
            (_, '\'') => self.contexts.push(SingleQuotes),
            (_, '"') => self.contexts.push(DoubleQuotes),
            (_, '(') => self.contexts.push(Parentheses),
            (_, '#') if starts_word => self.contexts.push(Comment),
            (_, '\n') => self.contexts.extend(self.pending_documents.pop_front()),
            _ if text.starts_with("<<<") => return 3,
            _ if text.starts_with("<<") => return self.scan_here_document_operator(text),
            _ => {}
        }
        next.len_utf8()
    }

    fn scan_here_document_operator(&mut self, text: &str) -> usize {
        const QUOTES: [char; 3] = ['\'', '"', '\\'];
        let rest = text.trim_start_matches(['<', '-', ' ', '\t']);
        let word = rest
            .split(|end| " \t\n;&|<>()".contains(end))
            .next()
            .unwrap_or_default();
        let delimiter = word.replace(QUOTES, "");
        let is_literal = word.contains(QUOTES);
        self.pending_documents
            .push_back(QuoteContext::HereDocument {
                delimiter,
                is_literal,
            });
        text.len() - rest.len() + word.len()
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use rowel_store::Environment;

    use super::*;

    /// Each prints its value between `<` and `>`. `@` is the reference.
    const QUOTING_CASES: [&str; 14] = [
        "printf '<%s>' @",
        "printf %s '<'@'>'",
        "printf %s \"<@>\"",
        "printf %s '<@>'",
        ": \"it's\" \\' '\"' a#b; printf '<%s>' @",
        "# it's @\nprintf %s '<@>'",
        "printf %s \"$(printf '<%s>' @)\"",
        "printf %s \"$( (:); printf %s '<@>')\"",
        "printf %s \"`printf %s '<@>'`\"",
        "printf %s \"`printf '<%s>' @`\"",
        "printf '<%s>' \"${unset:-@}\"",
        ": $(( (1 << 2) )); printf %s '<@>'",
        ": <<-'A' <<B\n\tit's\n\tA\n\"\nB\nprintf %s '<@>'",
        "printf %s \"$(/bin/cat <<END\n<@>\nEND\n)\"",
    ];

    fn run_command(shell: &str, command: &str, value: &str) -> Result<String, String> {
        let script =
            ShellScript::from_command(&Template::parse(&command.replace('@', "${vars.a}"))?)?;
        let directory = tempfile::tempdir().unwrap();
        let environment = &Environment::new("/", "/");
        std::fs::write(directory.path().join("for-globs"), "").unwrap();
        let values = script.render_variables(&TemplateScope {
            run_id: "",
            variables: [("a".into(), value.into())].into(),
            environment,
        })?;
        let mut shell = Command::new(shell);
        let output = shell
            .args(["-c", &script.text])
            .env_clear()
            .envs(values)
            .current_dir(&directory)
            .output()
            .unwrap();
        Ok(String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    }

    #[test]
    fn arithmetic_expansion_accepts_only_integers() {
        assert_eq!(
            run_command("/bin/sh", "echo $(( (@) + 1 ))", "41").unwrap(),
            "42\n"
        );
        assert!(run_command("/bin/sh", "echo $(( (1) + @ ))", "a[$(echo code)]").is_err());
    }

    #[test]
    fn unexpandable_reference_is_preserved_or_rejected() {
        assert_eq!(
            run_command("/bin/sh", "echo \"\\@\" @", "b").unwrap(),
            "${vars.a} b\n"
        );
        assert!(run_command("/bin/sh", "cat <<'END'\n@\nEND", "b").is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(96) })]

        #[test]
        fn value_expands_to_one_literal_word_in_every_context(
            cases in prop::sample::subsequence(&QUOTING_CASES[..], 1..8).prop_shuffle(),
            value in r#"(['"`$\\;&|*#()\n é]|\$\(echo code\)|`echo code`|\$PWD|\nEND\n){0,8}"#,
        ) {
            // On macOS, `sh` is bash.
            for shell in ["/bin/sh", "/bin/bash"].into_iter().filter(|shell| std::path::Path::new(shell).exists()) {
                let printed = run_command(shell, &cases.join("\n"), &value).unwrap();
                prop_assert_eq!(printed, format!("<{value}>").repeat(cases.len()), "{}", shell);
            }
        }
    }
}
