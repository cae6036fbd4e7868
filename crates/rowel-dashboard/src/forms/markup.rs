//! Renders forms, their errors and their results.

use std::cell::Cell;

use axum::http::StatusCode;
use maud::{Html, html};

use super::submission::{
    FormResult, KIND_FIELD, NONCE_FIELD, Refusal, TARGET_FIELD, VERSION_FIELD, compute_hash,
};
use crate::components::{render_inline_code, truncate_text};
use crate::context::RequestContext;
use crate::error::HttpError;

const MAX_ERROR_CHAR_COUNT: usize = 600;

/// A form that writes. If it has just been refused, its fields show the submitted input.
pub struct Form<'f> {
    kind: &'static str,
    target: Vec<(&'static str, String)>,
    version: String,
    /// The HTML id, by which a live update recognizes the form.
    id: String,
    nonce: &'f str,
    refusal: Option<&'f Refusal>,
    is_error_rendered: Cell<bool>,
}

impl<'f> Form<'f> {
    /// Creates a form for the handler of `kind`. `target` has the hidden fields that name what it
    /// acts on. No two forms of a page may have the same `kind` and `target`.
    pub fn new(
        context: &'f RequestContext,
        kind: &'static str,
        target: &[(&'static str, &str)],
    ) -> Self {
        let refusal = match context.form_result.as_deref() {
            Some(FormResult::Refused(refusal)) => Some(refusal),
            _ => None,
        };
        let is_same_form = |Refusal { submission, .. }: &&Refusal| {
            submission.get_kind() == kind
                && (submission.get(TARGET_FIELD).split_whitespace())
                    .eq(target.iter().map(|(name, _)| *name))
                && (target.iter()).all(|(name, value)| submission.get(name) == value.trim())
        };
        Self {
            kind,
            target: (target.iter())
                .map(|&(name, value)| (name, value.to_owned()))
                .collect(),
            version: String::new(),
            id: format!("form-{}", compute_hash((kind, target))),
            nonce: &context.form_nonce,
            refusal: refusal.filter(is_same_form),
            is_error_rendered: Cell::new(false),
        }
    }

    /// Sets the current version of the target, for [`super::Submission::get_version`].
    ///
    /// A refused form keeps its submitted version, unless the error has told the user of the
    /// conflict: submitting it again then overwrites the newer version.
    pub fn with_version(self, version: impl Into<String>) -> Self {
        let version = match self.refusal {
            Some(refusal) if refusal.error.status != StatusCode::CONFLICT => {
                refusal.submission.get_version().to_owned()
            }
            _ => version.into(),
        };
        Self { version, ..self }
    }

    /// Returns true if the form shows an error. A `details` around it must then be open.
    pub fn is_refused(&self) -> bool {
        self.refusal.is_some()
    }

    /// Returns the submitted value of the field `name` if the form was refused, or else `default`.
    pub fn get_value(&self, name: &str, default: &str) -> String {
        self.refusal.map_or_else(
            || default.to_owned(),
            |refusal| refusal.submission.get_untrimmed(name),
        )
    }

    /// Like [`Self::get_value`], for a checkbox.
    pub fn is_checked(&self, name: &str, default: bool) -> bool {
        self.refusal.map_or(default, |refusal| {
            refusal.submission.get_non_empty(name).is_some()
        })
    }

    /// Renders the field `name` and its error. `render` receives the error's HTML id, if there is
    /// one, for the attribute `aria-describedby`.
    pub fn render_field(&self, name: &str, render: impl FnOnce(Option<&str>) -> Html) -> Html {
        let is_invalid = (self.refusal).is_some_and(|refusal| refusal.error.field == Some(name));
        html! {
            (render(is_invalid.then(|| self.format_error_id()).as_deref()))
            @if is_invalid { (self.render_error()) }
        }
    }

    /// Renders a single-line text field that fills its row.
    pub fn render_text_input(&self, name: &str, label: &str, default: &str, hint: &str) -> Html {
        self.render_field(name, |error_id| html! {
            input.grow name=(name) value=(self.get_value(name, default)) placeholder=(hint) aria-label=(label)
                aria-invalid=[error_id.map(|_| "true")] aria-describedby=[error_id]
                autocomplete="off" autocapitalize="off" spellcheck="false";
        })
    }

    /// Renders an empty multi-line text field.
    pub fn render_text_area(&self, name: &str, label: &str, hint: &str) -> Html {
        // An HTML parser drops the first line feed of a `textarea`.
        self.render_field(name, |error_id| html! {
            textarea name=(name) rows="3" placeholder=(hint) aria-label=(label)
                aria-invalid=[error_id.map(|_| "true")] aria-describedby=[error_id] { "\n" (self.get_value(name, "")) }
        })
    }

    /// Renders the form around `fields`, followed by the error unless a field has shown it.
    pub fn render(&self, class: &str, fields: Html) -> Html {
        let target_names: Vec<_> = self.target.iter().map(|(name, _)| *name).collect();
        html! {
            // The fragment returns a browser without JavaScript to this form.
            form id=(self.id) class=(class) method="post" action={ "#" (self.id) } data-refused[self.is_refused()] {
                input type="hidden" name=(KIND_FIELD) value=(self.kind);
                input type="hidden" name=(TARGET_FIELD) value=(target_names.join(" "));
                input type="hidden" name=(VERSION_FIELD) value=(self.version);
                input type="hidden" name=(NONCE_FIELD) value=(self.nonce);
                @for (name, value) in &self.target { input type="hidden" name=(name) value=(value); }
                (fields)
                (self.render_error())
            }
        }
    }

    /// Renders the error on the first call only.
    fn render_error(&self) -> Html {
        let refusal = self
            .refusal
            .filter(|_| !self.is_error_rendered.replace(true));
        let Some(refusal) = refusal else {
            return html! {};
        };
        refusal.is_rendered.set(true);
        html! { p.field-error id=(self.format_error_id()) role="alert" { (render_error_text(&refusal.error)) } }
    }

    fn format_error_id(&self) -> String {
        format!("{}-error", self.id)
    }
}

fn render_error_text(error: &HttpError) -> Html {
    html! {
        (render_inline_code(&truncate_text(&error.message, MAX_ERROR_CHAR_COUNT)))
        @if let Some(hint) = &error.hint { " (" (render_inline_code(&truncate_text(hint, MAX_ERROR_CHAR_COUNT))) ")" }
    }
}

/// Renders the message of an accepted form, or the error and the input of a refused form that the
/// page no longer has. Must be called after the page's forms are rendered.
pub fn render_result(result: Option<&FormResult>) -> Html {
    html! {
        div #result role="status" {
            @match result {
                Some(FormResult::Accepted(message)) => p.good { (render_inline_code(message)) },
                Some(FormResult::Refused(refusal)) if !refusal.is_rendered.get() => div.bad {
                    p role="alert" { "Nothing was changed: " (render_error_text(&refusal.error)) }
                    @for (name, value) in refusal.submission.iter_input() { pre { span.dim { (name) ": " } (value) } }
                },
                _ => {},
            }
        }
    }
}
