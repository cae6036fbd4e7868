//! The kinds of action and guard, and the options of each.

use itertools::Itertools;

use crate::option_parser::OptionParser;
use crate::script::ShellScript;
use crate::template::{Template, TemplateScope};

/// The variable that receives an answer if the prompt has no `var` option.
pub const DEFAULT_ANSWER_VARIABLE: &str = "__hitlAnswer";

pub enum Action {
    Shell(ShellAction),
    Agent(Box<AgentAction>),
    Prompt(PromptAction),
    Note(Template),
    FileExists {
        path: Template,
        negate: bool,
    },
    FileRead {
        path: Template,
        variable: Option<String>,
        trim: bool,
    },
}

pub enum TransitionGuard {
    Always,
    Never,
    ActionOk,
    Shell(ShellAction),
}

pub struct ShellAction {
    /// The command and its arguments, as they were written.
    words: Vec<Template>,
    pub script: ShellScript,
    pub cwd: Option<Template>,
    pub timeout: Option<Template>,
}

pub struct AgentAction {
    pub role: Template,
    pub input: Template,
    pub agent: Option<Template>,
    pub model: Option<Template>,
    pub task: Option<Template>,
    pub cwd: Option<Template>,
    pub timeout: Option<Template>,
    pub resumes_last_session: bool,
    pub answer_file: Option<Template>,
    pub expect_file: Option<Template>,
    pub requires_diff: bool,
}

pub struct PromptAction {
    pub prompt: Template,
    /// If empty, any text is accepted.
    pub choices: Vec<Template>,
    pub variable: String,
}

pub type KindParserTable<T> = &'static [(&'static str, fn(&mut OptionParser) -> T)];

pub const ACTION_KINDS: KindParserTable<Action> = &[
    ("shell", |options| {
        Action::Shell(ShellAction::from_options(options))
    }),
    ("agent.run", |options| {
        Action::Agent(Box::new(AgentAction::from_options(options)))
    }),
    ("hitl.confirm", |options| {
        parse_prompt_action(
            ["yes", "no", "cancel"].map(Template::from_text).into(),
            options,
        )
    }),
    ("hitl.select", |options| {
        parse_prompt_action(
            options.parse_required("options", OptionParser::parse_list),
            options,
        )
    }),
    ("hitl.input", |options| {
        parse_prompt_action(Vec::new(), options)
    }),
    ("note", |options| {
        Action::Note(options.parse_required("message", OptionParser::parse_text))
    }),
    ("file.exists", |options| Action::FileExists {
        path: options.parse_required("path", OptionParser::parse_text),
        negate: options.parse_flag("negate").unwrap_or(false),
    }),
    ("file.read", |options| Action::FileRead {
        path: options.parse_required("path", OptionParser::parse_text),
        variable: None,
        trim: true,
    }),
    ("file.read.into-var", |options| Action::FileRead {
        path: options.parse_required("path", OptionParser::parse_text),
        variable: Some(options.parse_required("var", OptionParser::parse_variable)),
        trim: options.parse_flag("trim").unwrap_or(true),
    }),
];

pub const GUARD_KINDS: KindParserTable<TransitionGuard> = &[
    ("always", |_| TransitionGuard::Always),
    ("never", |_| TransitionGuard::Never),
    ("action-ok", |_| TransitionGuard::ActionOk),
    ("shell", |options| {
        TransitionGuard::Shell(ShellAction::from_options(options))
    }),
];

impl Action {
    /// Returns the action's command, prompt, message or path, for the trace.
    pub fn format_summary(&self, scope: &TemplateScope) -> String {
        match self {
            Self::Shell(shell) => shell.format_summary(scope),
            Self::Agent(run) => format!(
                "{}: {}",
                run.role.render_for_trace(scope),
                run.input.render_for_trace(scope)
            ),
            Self::Prompt(PromptAction { prompt: text, .. })
            | Self::Note(text)
            | Self::FileExists { path: text, .. }
            | Self::FileRead { path: text, .. } => text.render_for_trace(scope),
        }
    }
}

impl ShellAction {
    fn from_options(options: &mut OptionParser) -> Self {
        let command = options.parse_required("command", OptionParser::parse_text);
        let arguments = options.parse_list("args");
        let words: Vec<_> = [command]
            .into_iter()
            .chain(arguments.unwrap_or_default())
            .collect();
        let script = match &*words {
            [command] => options
                .ok_or_report("command", ShellScript::from_command(command))
                .unwrap_or_default(),
            _ => ShellScript::from_words(words.clone()),
        };
        Self {
            words,
            script,
            cwd: options.parse_text("cwd"),
            timeout: options.parse_timeout("timeoutMs"),
        }
    }

    pub fn format_summary(&self, scope: &TemplateScope) -> String {
        self.words
            .iter()
            .map(|word| word.render_for_trace(scope))
            .join(" ")
    }
}

impl AgentAction {
    fn from_options(options: &mut OptionParser) -> Self {
        Self {
            role: options.parse_required("role", OptionParser::parse_role),
            input: options.parse_required("input", OptionParser::parse_text),
            agent: options.parse_text("agent"),
            model: options.parse_text("model"),
            task: options.parse_text("task"),
            cwd: options.parse_text("cwd"),
            timeout: options.parse_timeout("timeoutMs"),
            resumes_last_session: options.parse_flag("continue").unwrap_or(false),
            answer_file: options.parse_text("answerFile"),
            expect_file: options.parse_text("expectFile"),
            requires_diff: options.parse_flag("requireDiff").unwrap_or(false),
        }
    }
}

fn parse_prompt_action(choices: Vec<Template>, options: &mut OptionParser) -> Action {
    let prompt = options.parse_required("prompt", OptionParser::parse_text);
    Action::Prompt(PromptAction {
        prompt,
        choices,
        variable: options
            .parse_variable("var")
            .unwrap_or(DEFAULT_ANSWER_VARIABLE.into()),
    })
}
