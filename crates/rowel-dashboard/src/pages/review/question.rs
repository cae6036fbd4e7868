//! The forms that reply to a parked task.

use maud::{Html, html};
use rowel_runner::TaskRunStatus;

use crate::components::{render_inline_code, truncate_text};
use crate::context::RequestContext;
use crate::forms::{Form, collapse_whitespace};
use crate::markdown::render_markdown;

const MAX_OPTION_COUNT: usize = 9;

/// A question whose options are one list.
#[derive(Debug, PartialEq, Eq)]
struct ParsedQuestion {
    introduction: String,
    /// A number or a letter is kept, since the other text may refer to it.
    options: Vec<String>,
    conclusion: String,
}

/// Returns the option if `line` starts one: after a bullet, or with its number or letter.
fn parse_option(line: &str) -> Option<&str> {
    let (marker, rest) = line.split_once(' ')?;
    if ["-", "*", "+", "•"].contains(&marker) {
        return Some(rest.trim());
    }
    let label = marker.strip_suffix(['.', ')'])?.trim_start_matches('(');
    let is_label = label.len() == 1 && label.bytes().all(|byte| byte.is_ascii_alphanumeric());
    is_label.then_some(line.trim())
}

/// Returns `None` unless `question` has exactly one list, outside a code block.
fn parse_question(question: &str) -> Option<ParsedQuestion> {
    let mut lines = question.lines().peekable();
    let mut introduction = vec![lines.next()?];
    while let Some(line) = lines.next_if(|line| parse_option(line.trim_start()).is_none()) {
        introduction.push(line);
    }
    let get_indentation = |line: &str| line.len() - line.trim_start().len();
    let list_indentation = get_indentation(lines.peek()?);
    let mut options: Vec<String> = Vec::new();
    while let Some(line) = lines.peek() {
        if get_indentation(line) > list_indentation {
            *options.last_mut()? += &format!(" {}", line.trim());
        } else if let Some(option) = parse_option(line.trim_start()) {
            options.push(option.to_owned());
        } else {
            break;
        }
        lines.next();
    }
    let conclusion: Vec<_> = lines.collect();
    let is_one_list = (2..=MAX_OPTION_COUNT).contains(&options.len())
        && !question.contains("```")
        // Those are several questions, which need one answer each.
        && !options.iter().all(|option| option.ends_with('?'))
        && (conclusion.iter()).all(|line| parse_option(line.trim_start()).is_none());
    is_one_list.then(|| ParsedQuestion {
        introduction: introduction.join("\n"),
        options,
        conclusion: conclusion.join("\n"),
    })
}

/// Renders the whole `question` of `task`, and the form that answers it.
pub fn render_question(context: &RequestContext, task: &TaskRunStatus, question: &str) -> Html {
    let (id, target_question) = (task.wbs.to_string(), collapse_whitespace(question));
    let form = Form::new(
        context,
        "answer-task",
        &[("task", &id), ("question", &target_question)],
    );
    let selected_option = form.get_value("option", "");
    let parsed = parse_question(question);
    let hint = match parsed {
        Some(_) => "Your own answer, or details for the selected option",
        None => "Your answer",
    };
    let fields = html! {
        @if let Some(parsed) = &parsed {
            (render_markdown(&parsed.introduction))
            div.options role="radiogroup" aria-label={ "Options of " (id) } {
                @for option in &parsed.options {
                    label { input type="radio" name="option" value=(option) checked[*option == selected_option]; span { (render_inline_code(&option.replace("**", ""))) } }
                }
                label { input type="radio" name="option" value="" checked[selected_option.is_empty()]; span.dim { "None of these" } }
            }
            @if !parsed.conclusion.is_empty() { (render_markdown(&parsed.conclusion)) }
        } @else { (render_markdown(question)) }
        (form.render_text_area("text", &format!("Answer to {id}"), hint))
        button.primary aria-label={ "Send the answer to " (id) } { "Send the answer" }
    };
    form.render("stacked", fields)
}

/// Renders why `task` is parked without a question, and the form that gives its coder guidance.
pub fn render_guidance(context: &RequestContext, task: &TaskRunStatus) -> Html {
    let reason = task.reason.as_deref().unwrap_or_default();
    let (id, target_reason) = (task.wbs.to_string(), collapse_whitespace(reason));
    let form = Form::new(
        context,
        "guide-task",
        &[("task", &id), ("reason", &target_reason)],
    );
    let fields = html! {
        (render_reason(reason))
        (form.render_text_area("text", &format!("Guidance for {id}"), "What should the coder do next?"))
        button.primary aria-label={ "Send the guidance to " (id) } { "Send and retry" }
    };
    form.render("stacked", fields)
}

/// Renders the first line of `reason` as a sentence, and the other lines as a command's output.
pub fn render_reason(reason: &str) -> Html {
    const MAX_SENTENCE_CHAR_COUNT: usize = 2000;
    let (sentence, output) = reason.split_once('\n').unwrap_or((reason, ""));
    html! {
        p.reason { (render_inline_code(&truncate_text(sentence, MAX_SENTENCE_CHAR_COUNT))) }
        @if !output.trim().is_empty() { pre.output.scrolling tabindex="0" { (output.trim_matches('\n')) } }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_list_becomes_options() {
        let parsed =
            parse_question("Which rate?\nOptions:\n1. 7%\n   for books\n2) 19%\nI prefer 2.");
        let expected = ParsedQuestion {
            introduction: "Which rate?\nOptions:".into(),
            options: vec!["1. 7% for books".into(), "2) 19%".into()],
            conclusion: "I prefer 2.".into(),
        };
        assert_eq!(parsed, Some(expected));
        for (question, expected) in [
            ("Which?\r\n  - a\r\n  * b", ["a", "b"]),
            ("Which?\n(a) net\n(b) gross", ["(a) net", "(b) gross"]),
        ] {
            assert_eq!(parse_question(question).unwrap().options, expected);
        }
    }

    #[test]
    fn other_questions_have_no_options() {
        for question in [
            "",
            "Which rate?",
            "Is this right?\n- only one",
            "Two things:\n1. Which rate?\n2. Rounded?",
            "Rate:\n- 7%\n- 19%\nRounding:\n- up\n- down",
            "Is this right?\n```diff\n- a\n+ b\n```",
        ] {
            assert_eq!(parse_question(question), None, "{question}");
        }
    }
}
