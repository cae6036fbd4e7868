use rowel_plan::PlanDocument;
use rowel_plan::verdict::{ReviewGrade, Verdict};

use crate::project::{PASSING_REVIEW, READY_TASK_BODY, parse_task_id};

#[test]
fn computes_grade_from_rows_and_ignores_stated_verdict() {
    for (review, grade, reasons) in [
        (PASSING_REVIEW.into(), ReviewGrade::Pass, ""),
        (
            PASSING_REVIEW
                .replace("MET", "✅ **Met**")
                .replace('\n', "\r\n"),
            ReviewGrade::Pass,
            "",
        ),
        (
            "Verdict: PASS".into(),
            ReviewGrade::Unknown,
            "the answer has no table row that says MET, PARTIAL or UNMET",
        ),
        (
            PASSING_REVIEW.replacen("MET", "Not met", 1),
            ReviewGrade::Fail,
            "R1 is UNMET: cart.rs:1",
        ),
        (
            format!("{PASSING_REVIEW}| Tax | UNMET (none) | gone |"),
            ReviewGrade::Fail,
            "Tax is UNMET: gone",
        ),
        (
            PASSING_REVIEW.replacen("MET", "PARTIAL", 1),
            ReviewGrade::Partial,
            "R1 is PARTIAL: cart.rs:1",
        ),
        (
            PASSING_REVIEW.replace("R1", "R10"),
            ReviewGrade::Partial,
            "R1 was not judged",
        ),
        (
            "| R1 | MET | cart.rs:1 |".into(),
            ReviewGrade::Partial,
            "0 of 1 acceptance criteria were judged",
        ),
        (
            PASSING_REVIEW.replace("`cargo test`", "looks right"),
            ReviewGrade::Partial,
            "no test or command shows Total shown",
        ),
    ] {
        let verdict = Verdict::from_review(
            parse_task_id(1),
            &PlanDocument::from_agent_output(READY_TASK_BODY),
            &review,
        );
        assert_eq!(
            (verdict.verdict, &*verdict.reasons.join("; ")),
            (grade, reasons),
            "{review}"
        );
    }
}
