//! The measurements by which features are ranked.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use rowel_core::format::pluralize;
use serde::Serialize;

use crate::check::criteria;
use crate::document::read_text;
use crate::{Backlog, Feature, PlanLayout, text};

const CHURN_DAYS: u32 = 40;
/// A signal is rejected if at least this percentage of the features have the same value.
const MAX_MODE_PERCENT: usize = 80;

/// Whether a signal affects the ranking.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum RankingSignalState {
    /// The signal affects the ranking.
    Used,
    /// Too many features have the same value.
    Rejected,
    /// The signal cannot be measured.
    Unavailable,
}

/// One measurement of all ranked features.
#[derive(Debug, Serialize)]
pub struct RankingSignal {
    /// `churn`, `criteria`, `authority` or `grounding`.
    pub name: &'static str,
    /// Whether the signal affects the ranking.
    pub state: RankingSignalState,
    /// The range of the values, or why the signal is not used.
    pub detail: String,
    /// The value and evidence for each feature.
    #[serde(skip)]
    measurements: Vec<(usize, String)>,
    #[serde(skip)]
    min_strong_value: usize,
}

impl RankingSignal {
    fn new(name: &'static str, measurements: Result<Vec<(usize, String)>, &str>) -> Self {
        let measurements = match measurements {
            Ok(measurements) => measurements,
            Err(reason) => {
                return Self {
                    name,
                    state: RankingSignalState::Unavailable,
                    detail: reason.into(),
                    measurements: Vec::new(),
                    min_strong_value: 0,
                };
            }
        };
        let mut values: Vec<_> = measurements.iter().map(|(value, _)| *value).collect();
        values.sort_unstable();
        let mode_values = values
            .chunk_by(usize::eq)
            .max_by_key(|run| run.len())
            .unwrap_or_default();
        let median = values[(values.len() - 1) / 2];
        let (state, detail) = match mode_values.len() * 100 >= values.len() * MAX_MODE_PERCENT {
            true if values.len() == 1 => (
                RankingSignalState::Rejected,
                "there is only one feature to rank".into(),
            ),
            true => (
                RankingSignalState::Rejected,
                format!(
                    "{} for {} of {} features",
                    mode_values[0],
                    mode_values.len(),
                    values.len()
                ),
            ),
            false => (
                RankingSignalState::Used,
                format!(
                    "from {} to {}, median {median}",
                    values[0],
                    values[values.len() - 1]
                ),
            ),
        };
        // If most features have the maximum, no value exceeds the median, but the signal still
        // discriminates.
        let min_strong_value = (median + 1).min(values[values.len() - 1]);
        Self {
            name,
            state,
            detail,
            measurements,
            min_strong_value,
        }
    }

    /// Returns a feature's value, or 0 if the signal is not used.
    pub(super) fn get_value(&self, feature_index: usize) -> usize {
        if self.state == RankingSignalState::Used {
            self.measurements[feature_index].0
        } else {
            0
        }
    }

    pub(super) fn is_strong(&self, feature_index: usize) -> bool {
        self.state == RankingSignalState::Used
            && self.get_value(feature_index) >= self.min_strong_value
    }

    pub(super) fn get_evidence(&self, feature_index: usize) -> Option<String> {
        (self.get_value(feature_index) > 0).then(|| self.measurements[feature_index].1.clone())
    }
}

/// Measures all signals for `features`, in tie-breaking order.
pub(super) fn measure_signals(plan: &Backlog, features: &[&Feature]) -> Vec<RankingSignal> {
    if features.is_empty() {
        return Vec::new();
    }
    let root = &plan.layout.root;
    let list_existing_paths = |feature: &&Feature| -> BTreeSet<String> {
        text::extract_paths(&feature.get_goal_and_scope())
            .map(|(path, _)| path.to_owned())
            .filter(|path| root.join(path).exists())
            .collect()
    };
    let paths: Vec<_> = features.iter().map(list_existing_paths).collect();
    let scenarios = features.iter().map(|feature| {
        let count = criteria::parse_titles(&feature.document).map_or(0, |titles| titles.len());
        (
            count,
            format!(
                "{} at {}",
                pluralize(count, "scenario"),
                feature.format_section_location(criteria::SECTION_NAME)
            ),
        )
    });
    let path_counts = paths.iter().map(|paths| {
        (
            paths.len(),
            format!("names {}", pluralize(paths.len(), "existing path")),
        )
    });
    vec![
        RankingSignal::new("churn", measure_churn(&plan.layout, &paths)),
        RankingSignal::new("criteria", Ok(scenarios.collect())),
        RankingSignal::new("authority", measure_roadmap_mentions(root, features)),
        RankingSignal::new("grounding", Ok(path_counts.collect())),
    ]
}

fn measure_churn(
    layout: &PlanLayout,
    paths: &[BTreeSet<String>],
) -> Result<Vec<(usize, String)>, &'static str> {
    if paths.iter().all(BTreeSet::is_empty) {
        return Err("no Goal or Scope section references an existing path");
    }
    let log = layout
        .list_commit_files(&[&format!("--since={CHURN_DAYS}.days")])
        .ok_or("there is no git history")?;
    let mut commits_by_path = HashMap::<&Path, BTreeSet<usize>>::new();
    for (commit, files) in log.iter().enumerate() {
        for path in files.lines().flat_map(|file| Path::new(file).ancestors()) {
            commits_by_path.entry(path).or_default().insert(commit);
        }
    }
    let measure_feature = |paths: &BTreeSet<String>| {
        let commits: BTreeSet<_> = paths
            .iter()
            .filter_map(|path| commits_by_path.get(Path::new(path)))
            .flatten()
            .collect();
        (
            commits.len(),
            format!(
                "{} in {CHURN_DAYS} days on its paths",
                pluralize(commits.len(), "commit")
            ),
        )
    };
    Ok(paths.iter().map(measure_feature).collect())
}

fn measure_roadmap_mentions(
    root: &Path,
    features: &[&Feature],
) -> Result<Vec<(usize, String)>, &'static str> {
    let files = [
        "docs/02_ROADMAP.md",
        "docs/00_ADR.md",
        "docs/ROADMAP.md",
        "ROADMAP.md",
    ];
    let mut texts = Vec::new();
    for file in files {
        let path = root.join(file);
        match read_text(&path) {
            Ok(text) => texts.push((file, text)),
            Err(error) if path.exists() => tracing::debug!(%error, "skipping a roadmap file"),
            Err(_) => {}
        }
    }
    if texts.is_empty() {
        return Err("there is no roadmap, such as ROADMAP.md");
    }
    let mut first_mention = HashMap::new();
    for (file, text) in &texts {
        for (index, line) in text.lines().enumerate() {
            for word in line
                .split(|character: char| !character.is_alphanumeric())
                .filter(|word| word.starts_with(char::is_uppercase))
            {
                // A single uppercase letter may be an English word, so it counts only if it is
                // formatted as an id.
                let list_id_patterns = || {
                    [
                        format!("`{word}`"),
                        format!("**{word}**"),
                        format!("eature {word}"),
                        format!("| {word} |"),
                        format!("{word}_"),
                    ]
                };
                if word.len() > 1
                    || list_id_patterns()
                        .iter()
                        .any(|pattern| line.contains(pattern))
                {
                    first_mention.entry(word).or_insert((file, index + 1));
                }
            }
        }
    }
    let measure_feature = |feature: &&Feature| match first_mention.get(feature.id.as_str()) {
        Some((file, line)) => (1, format!("named at {file}:{line}")),
        None => (0, String::new()),
    };
    Ok(features.iter().map(measure_feature).collect())
}
