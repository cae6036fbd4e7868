//! Defects in the feature tree that would distort the ranking.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use rowel_core::format::pluralize;
use serde::Serialize;

use crate::change::{RESTRUCTURE_MAP_FILE, RestructureTable, TreeChange};
use crate::{Backlog, Feature, FeatureId, text};

/// Two features with the same name are duplicates if they share this percentage of the words in
/// Goal and Scope.
const MIN_OVERLAP_PERCENT: usize = 50;
/// A feature is compared with at most this many of the earliest features with its name, so that the
/// cost stays linear.
const MAX_COMPARISON_COUNT: usize = 10;

/// A structural problem in the feature tree.
#[derive(Debug, Serialize)]
pub struct TreeDefect {
    /// The code, `D1` to `D4`.
    pub defect: &'static str,
    /// The affected feature.
    pub feature: FeatureId,
    /// The effect on the ranking.
    pub effect: &'static str,
    /// The observations, each with its `file:line`.
    pub evidence: Vec<String>,
    /// The suggested fix.
    pub remedy: String,
    /// What `feature change` would apply. `None` if the fix is manual.
    pub change: Option<TreeChange>,
}

impl Backlog {
    /// Returns all defects, sorted by code.
    pub fn find_defects(&self) -> Vec<TreeDefect> {
        let parents = self
            .features
            .iter()
            .filter(|feature| self.iter_child_features(Some(&feature.id)).next().is_some());
        let mut defects: Vec<_> = parents
            .filter_map(|parent| self.check_parent_feature(parent))
            .chain(self.find_duplicate_features())
            .chain(self.find_stale_map_rows())
            .collect();
        defects.sort_by_key(|defect| defect.defect);
        defects
    }

    fn check_parent_feature(&self, parent: &Feature) -> Option<TreeDefect> {
        let feature = parent.id.clone();
        let location = format!("{}:1", parent.path.display());
        let children = pluralize(
            self.iter_child_features(Some(&feature)).count(),
            "subfeature",
        );
        let open_count = self
            .iter_feature_tasks(&feature)
            .filter(|task| task.status.is_open())
            .count();
        if !parent.is_group() {
            return Some(TreeDefect {
                defect: "D3",
                effect: "a group is ranked as a work item",
                evidence: vec![format!("{location} has {children} and no `group` tag")],
                remedy: "tag it `group`".into(),
                change: Some(TreeChange::Group {
                    feature: feature.clone(),
                }),
                feature,
            });
        }
        (parent.status.is_open() && open_count > 0).then(|| TreeDefect {
            defect: "D1",
            effect: "a group is ranked together with its subfeatures",
            evidence: vec![format!(
                "{location} is a group of {children}, yet has {}",
                pluralize(open_count, "open task")
            )],
            remedy: "move its open tasks to a new subfeature".into(),
            change: Some(TreeChange::SplitOff {
                feature: feature.clone(),
            }),
            feature,
        })
    }

    fn find_duplicate_features(&self) -> Vec<TreeDefect> {
        let collect_stems = |content: &str| -> BTreeSet<String> {
            text::split_words(content)
                .map(|word| {
                    word.strip_suffix('s')
                        .filter(|stem| stem.len() > 2)
                        .unwrap_or(&word)
                        .into()
                })
                .collect()
        };
        let mut by_name = BTreeMap::<_, Vec<&Feature>>::new();
        for feature in self
            .features
            .iter()
            .filter(|feature| feature.status.is_open())
        {
            by_name
                .entry(collect_stems(&feature.name))
                .or_default()
                .push(feature);
        }
        let is_distinct = |one: &Feature, other: &Feature| {
            self.is_in_subtree(&one.id, &other.id)
                || one
                    .fields
                    .get_list("distinct_from")
                    .contains(&other.id.to_string())
        };
        type FeatureStems<'f> = (&'f Feature, BTreeSet<String>);
        let compare_features = |(first, one): &FeatureStems, (second, other): &FeatureStems| {
            let shared_count = one.intersection(other).count();
            let total_count = one.union(other).count();
            let is_duplicate =
                shared_count > 0 && shared_count * 100 >= total_count * MIN_OVERLAP_PERCENT;
            (is_duplicate && !is_distinct(first, second) && !is_distinct(second, first)).then(
                || TreeDefect {
                    defect: "D2",
                    feature: second.id.clone(),
                    effect: "the evidence is split between duplicates",
                    evidence: vec![format!(
                        "{} and {} share their name and {shared_count} of {total_count} words",
                        first.format_section_location("Goal"),
                        second.format_section_location("Goal")
                    )],
                    remedy: format!(
                        "merge it into {0} by hand, or add `distinct_from: [{0}]` to it",
                        first.id
                    ),
                    change: None,
                },
            )
        };
        let mut defects = Vec::new();
        for same_name_features in by_name
            .values()
            .filter(|same_name_features| same_name_features.len() > 1)
        {
            let stems: Vec<_> = same_name_features
                .iter()
                .map(|&one| (one, collect_stems(&one.get_goal_and_scope())))
                .collect();
            for (index, second) in stems.iter().enumerate() {
                defects.extend(
                    stems[..index.min(MAX_COMPARISON_COUNT)]
                        .iter()
                        .find_map(|first| compare_features(first, second)),
                );
            }
        }
        defects
    }

    fn find_stale_map_rows(&self) -> Vec<TreeDefect> {
        let Ok(map) = RestructureTable::load(&self.layout.root, Path::new(RESTRUCTURE_MAP_FILE))
        else {
            if self.layout.root.join(RESTRUCTURE_MAP_FILE).exists() {
                tracing::debug!(
                    path = RESTRUCTURE_MAP_FILE,
                    "skipping a restructure map that cannot be read or parsed"
                );
            }
            return Vec::new();
        };
        let check_row = |(line, change): &(usize, TreeChange)| {
            let feature = self.find_feature(change.get_feature_id())?;
            map.explain_stale_row(feature).map(|reason| TreeDefect {
                defect: "D4",
                feature: feature.id.clone(),
                effect: "a stale mapping appears current",
                evidence: vec![format!(
                    "{RESTRUCTURE_MAP_FILE}:{line} maps it, but {reason}"
                )],
                remedy: "remove that row".into(),
                change: None,
            })
        };
        map.rows.iter().filter_map(check_row).collect()
    }
}
