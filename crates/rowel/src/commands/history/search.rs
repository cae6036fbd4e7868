use std::io::{self, Write};

use clap::ValueEnum;
use jiff::tz::TimeZone;
use rowel_app::history::SearchRequest;
use rowel_history::{MessageKind, SearchHit};

use super::select::SelectionArgs;
use crate::context::CommandContext;
use crate::error::Result;
use crate::response::{check_parse_error, take_result};
use crate::ui::{self, ACCENT, DIM, WARNING, apply_style, text};

/// Search every prompt, answer, command and error
#[derive(clap::Args)]
pub struct Args {
    /// Words, paths, identifiers or quoted phrases. All must match literally, ignoring case
    #[arg(required = true)]
    text: Vec<String>,
    /// Only these kinds of text
    #[arg(long, value_enum, value_delimiter = ',')]
    kind: Vec<TextKindArg>,
    /// How many hits to show
    #[arg(long, value_name = "N", default_value_t = 20)]
    limit: usize,
    #[command(flatten)]
    select: Box<SelectionArgs>,
}

#[derive(Clone, Copy, ValueEnum)]
enum TextKindArg {
    Prompt,
    Answer,
    Command,
    Error,
}

impl From<TextKindArg> for MessageKind {
    fn from(kind: TextKindArg) -> Self {
        match kind {
            TextKindArg::Prompt => Self::Prompt,
            TextKindArg::Answer => Self::Answer,
            TextKindArg::Command => Self::Command,
            TextKindArg::Error => Self::Error,
        }
    }
}

impl Args {
    pub fn run(self, context: &CommandContext) -> Result {
        let request = SearchRequest {
            text: join_arguments(&self.text),
            kinds: self.kind.into_iter().map(MessageKind::from).collect(),
            limit: self.limit,
            selection: self.select.into_request(),
        };
        let result = take_result(context.app.search_text(&request))?;
        context.print_value(&result.value, |out, results| {
            results
                .hits
                .iter()
                .try_for_each(|hit| write_hit(out, hit, &result.selection.zone, context))?;
            let footer = match results.has_more {
                false if results.hits.is_empty() => "Nothing was found.",
                false => "`rowel history show SESSION` opens one.",
                true => "There are more: raise --limit. `rowel history show SESSION` opens one.",
            };
            writeln!(out, "{}", apply_style(DIM, footer))
        })?;
        check_parse_error(result.parse_error)
    }
}

/// Joins `arguments` into a search text. The shell has removed the quotes of an argument that
/// contains whitespace, so they are restored, unless it has quotes of its own.
fn join_arguments(arguments: &[String]) -> String {
    let restore_quotes = |argument: &String| {
        if argument.trim().contains(char::is_whitespace) && !argument.contains('"') {
            format!("\"{argument}\"")
        } else {
            argument.clone()
        }
    };
    arguments
        .iter()
        .map(restore_quotes)
        .collect::<Vec<_>>()
        .join(" ")
}

fn write_hit(
    out: &mut dyn Write,
    hit: &SearchHit,
    zone: &TimeZone,
    context: &CommandContext,
) -> io::Result<()> {
    let time = zone
        .to_datetime(hit.location.time)
        .strftime("%Y-%m-%d %H:%M");
    let project = hit
        .project
        .as_ref()
        .map(|project| context.abbreviate_path(project))
        .unwrap_or_default();
    let id = text::sanitize_line(&hit.session.short_id);
    let kind = format!("{:?}", hit.kind).to_lowercase();
    let title = hit
        .title
        .as_ref()
        .map_or(String::new(), |title| format!(" · {title}"));
    let details = text::sanitize_line(&format!(
        "{} {kind}, {time} {project}{title}",
        hit.session.source
    ));
    writeln!(
        out,
        "{} {}",
        apply_style(ACCENT, &id),
        apply_style(
            DIM,
            text::truncate_line(
                &details,
                ui::get_terminal_width().saturating_sub(id.len() + 1)
            )
        )
    )?;

    let mut highlighted = String::new();
    let mut offset = 0;
    for range in &hit.highlights {
        highlighted += &text::sanitize_text(&hit.snippet[offset..range.start]);
        highlighted += &apply_style(
            WARNING.bold(),
            text::sanitize_text(&hit.snippet[range.clone()]),
        );
        offset = range.end;
    }
    highlighted += &text::sanitize_text(&hit.snippet[offset..]);
    text::wrap_text(&highlighted, ui::get_terminal_width() - 2)
        .iter()
        .try_for_each(|line| writeln!(out, "  {line}"))?;
    writeln!(out)
}
