//! The findings of `task check` and `feature check`.

use std::collections::BTreeMap;
use std::io::{self, Write};

use rowel_app::plan::PlanCheckResults;
use rowel_core::ErrorCategory;
use rowel_core::format::join_with_commas;
use rowel_plan::check::{CheckFinding, CheckReport, Severity};

use crate::context::CommandContext;
use crate::error::{CommandError, Result};
use crate::ui::{DIM, ERROR, WARNING, apply_style, text};

const MAX_LISTED_ID_COUNT: usize = 5;

/// Prints `results`, and fails unless every file was checked and passes.
pub fn print_check_results(results: &PlanCheckResults, context: &CommandContext) -> Result {
    context.print_value(&results.reports, |out, reports| {
        write_checks(out, reports, results.is_full_backlog)
    })?;
    if results.reports.iter().any(|report| !report.pass) {
        Err(CommandError::without_message(ErrorCategory::Failed, None))
    } else if results.has_unchecked_files {
        Err(CommandError::new(
            ErrorCategory::Failed,
            "some files could not be checked",
            None,
        ))
    } else {
        Ok(())
    }
}

/// With `is_full_backlog`, summarizes the findings of done items, so that those of open items stay
/// visible.
fn write_checks(
    out: &mut dyn Write,
    results: &[CheckReport],
    is_full_backlog: bool,
) -> io::Result<()> {
    let label = |finding: &CheckFinding| match finding.severity {
        Severity::Error => apply_style(ERROR, "error  "),
        _ => apply_style(WARNING, "warning"),
    };
    let mut done_ids_by_finding = BTreeMap::<_, Vec<_>>::new();
    for result in results {
        for finding in &result.findings {
            let is_integrity_error = finding.layer == "L4" && finding.severity == Severity::Error
                || finding.code == "L1.unreadable";
            if is_full_backlog && result.status == "done" && !is_integrity_error {
                done_ids_by_finding
                    .entry((finding.code, label(finding)))
                    .or_default()
                    .push(result.get_id());
                continue;
            }
            let code = apply_style(DIM, format!("[{}]", finding.code));
            writeln!(
                out,
                "{} {} {} {code}",
                result.get_id(),
                label(finding),
                text::sanitize_line(&finding.message)
            )?;
        }
    }
    if !done_ids_by_finding.is_empty() {
        writeln!(out, "In what is done (name one to see its findings):")?;
    }
    for ((code, label), mut ids) in done_ids_by_finding {
        ids.dedup();
        let hidden_count = ids.len().saturating_sub(MAX_LISTED_ID_COUNT);
        let suffix = if hidden_count > 0 {
            format!(" and {hidden_count} more")
        } else {
            String::new()
        };
        writeln!(
            out,
            "  {label} {code}: {}{suffix}",
            join_with_commas(ids.iter().take(MAX_LISTED_ID_COUNT))
        )?;
    }
    match results.len() {
        0 => writeln!(out, "Nothing to check."),
        total_count => writeln!(
            out,
            "{} of {total_count} pass.",
            results.iter().filter(|result| result.pass).count()
        ),
    }
}
