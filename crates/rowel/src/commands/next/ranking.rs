use std::io::{self, Write};

use rowel_plan::rank::{FeatureRanking, RankingSignalState};

use crate::ui::document::DocumentWriter;
use crate::ui::table::ColumnSpec::{Numeric, Text};
use crate::ui::table::Table;
use crate::ui::{ACCENT, BOLD, DIM, apply_style, text};

/// The limit for each list. `--json` has no limit.
const MAX_ROW_COUNT: usize = 10;

pub fn write_ranking(out: &mut dyn Write, ranking: &FeatureRanking) -> io::Result<()> {
    let mut page = DocumentWriter {
        out,
        is_markdown: false,
    };
    let ready_count = ranking.ranked.len();
    let gated_count = ranking.gated.len();
    let title = format!("Open features: {ready_count} can start, {gated_count} cannot");
    page.write_heading(
        1,
        if ready_count + gated_count > 0 {
            &title
        } else {
            "No feature is open"
        },
    )?;

    let drift = ranking.drift.iter().map(|entry| {
        let force = if entry.requires_confirm {
            "; needs --force"
        } else {
            ""
        };
        [
            entry.feature_id.to_string(),
            format!("{} → {}", entry.from, entry.to),
            format!("{}{force}", entry.reason),
        ]
    });
    page.write_table_section(
        "Drift, which `rowel feature sync --all` fixes",
        Table::new([Text("Feature"), Text("Status"), Text("Why")]),
        drift.take(MAX_ROW_COUNT),
    )?;
    write_hidden_count(&mut page, ranking.drift.len())?;

    if ready_count > 0 {
        page.write_heading(2, "Ranked")?;
    }
    for (entry, rank) in ranking.ranked.iter().zip(1..).take(MAX_ROW_COUNT) {
        writeln!(
            page.out,
            "{rank:2}. {:?} {} {}",
            entry.tier,
            apply_style(BOLD, &entry.id),
            text::sanitize_line(&entry.name)
        )?;
        entry.evidence.iter().try_for_each(|evidence| {
            writeln!(
                page.out,
                "       {}",
                apply_style(DIM, text::sanitize_line(evidence))
            )
        })?;
    }
    write_hidden_count(&mut page, ready_count)?;

    let gated = ranking.gated.iter().map(|entry| {
        [
            format!("{:?}", entry.tier),
            format!("{} {}", entry.id, entry.name),
            entry.reason.clone(),
        ]
    });
    page.write_table_section(
        "Cannot start",
        Table::new([Numeric("Tier"), Text("Feature"), Text("Why")]),
        gated.take(MAX_ROW_COUNT),
    )?;
    write_hidden_count(&mut page, gated_count)?;

    let unused = ranking
        .signals
        .iter()
        .filter(|signal| signal.state != RankingSignalState::Used);
    let unused = unused.map(|signal| {
        [
            signal.name.into(),
            format!("{:?}", signal.state).to_lowercase(),
            signal.detail.clone(),
        ]
    });
    page.write_table_section(
        "Signals left out",
        Table::new([Text("Signal"), Text("State"), Text("Why")]),
        unused,
    )?;

    if !ranking.proposals.is_empty() {
        page.write_heading(2, "Proposals, for `rowel feature change`")?;
    }
    for entry in ranking.proposals.iter().take(MAX_ROW_COUNT) {
        page.write_list_item(
            &format!(
                "{} {}: {}; {}",
                entry.defect, entry.feature, entry.effect, entry.remedy
            ),
            &entry.evidence.join("; "),
        )?;
    }
    write_hidden_count(&mut page, ranking.proposals.len())?;

    let (introduction, command) = ranking.suggest_command();
    writeln!(
        page.out,
        "\n{introduction} {}",
        apply_style(ACCENT.bold(), command)
    )
}

fn write_hidden_count(page: &mut DocumentWriter, total_count: usize) -> io::Result<()> {
    match total_count.saturating_sub(MAX_ROW_COUNT) {
        0 => Ok(()),
        hidden_count => writeln!(
            page.out,
            "{}",
            apply_style(DIM, format!("and {hidden_count} more, with --json"))
        ),
    }
}
