//! Edits of existing features.

use serde_json::{Value, json};

use super::{PlanEditor, resolve_section_name, validate_name, validate_transition};
use crate::WriteMode;
use crate::document::FEATURE_OUTLINE;
use crate::feature::QUESTION_PREFIX;
use crate::sync::{FeatureSyncMode, StatusProposal};
use crate::{Error, FeatureId, FeatureStatus, PlanDocument};
use crate::{ItemId, StateError};

impl PlanEditor {
    /// Changes the status of the feature `id`. Fails if the transition is not allowed or its checks
    /// fail.
    pub fn set_feature_status(&mut self, id: &FeatureId, to: FeatureStatus) -> Result<(), Error> {
        let feature = self.plan.get_feature(id)?;
        let from = feature.status;
        if from == to {
            return Ok(());
        }
        validate_transition(
            ItemId::Feature(id.clone()),
            from,
            to,
            from.get_transitions(),
        )?;
        match to {
            FeatureStatus::Verifying => self.plan.check_feature(feature, to)?.require_pass()?,
            FeatureStatus::Done => self
                .plan
                .check_feature(feature, to)?
                .into_strict()
                .require_pass()?,
            _ => {}
        }
        self.record_status(id, to, &format!("{from} → {to}"))?;
        self.require_single_active_p0(id)
    }

    /// Applies the status that the feature's tasks imply. Returns the
    /// proposal, and true if it was applied.
    pub fn sync_feature_status(
        &mut self,
        id: &FeatureId,
        mode: FeatureSyncMode,
    ) -> Result<(StatusProposal, bool), Error> {
        let proposal = self.plan.propose_status(self.plan.get_feature(id)?);
        let should_apply = proposal.is_drift()
            && (mode == FeatureSyncMode::ReopenDone || !proposal.requires_confirm);
        if should_apply {
            let StatusProposal {
                from, to, reason, ..
            } = &proposal;
            self.record_status(id, *to, &format!("{from} → {to}: {reason}"))?;
        }
        Ok((proposal, should_apply))
    }

    fn record_status(
        &mut self,
        id: &FeatureId,
        to: FeatureStatus,
        event: &str,
    ) -> Result<(), Error> {
        self.set_field_with_history(id, "status", json!(to), event)
    }

    fn set_field_with_history(
        &mut self,
        id: &FeatureId,
        key: &str,
        value: Value,
        event: &str,
    ) -> Result<(), Error> {
        let entry = self.format_history_entry(event);
        self.edit_feature(id, |document: &mut PlanDocument| {
            document.write_section("History", &entry, WriteMode::Append);
            document.set_field(key, value)
        })
    }

    fn require_single_active_p0(&self, id: &FeatureId) -> Result<(), Error> {
        let feature = self.plan.get_feature(id)?;
        match self
            .plan
            .find_other_active_p0(feature)
            .filter(|_| feature.status == FeatureStatus::Active)
        {
            Some(other_p0) => Err(StateError::OtherActiveP0(other_p0.id.clone()).into()),
            None => Ok(()),
        }
    }

    /// Sets the front matter field `key` of the feature `id`.
    pub fn set_feature_field(
        &mut self,
        id: &FeatureId,
        key: &str,
        value: impl Into<Value>,
    ) -> Result<(), Error> {
        self.edit_feature(id, |document: &mut PlanDocument| {
            document.set_field(key, value)
        })?;
        if key == "priority" {
            self.require_single_active_p0(id)
        } else {
            Ok(())
        }
    }

    /// Sets the name and title of the feature `id`. The file is not renamed.
    pub fn rename_feature(&mut self, id: &FeatureId, name: &str) -> Result<(), Error> {
        let name = validate_name(name)?;
        if self.plan.get_feature(id)?.name == name {
            return Ok(());
        }
        self.edit_feature(id, |document: &mut PlanDocument| {
            document.replace_title(&format!("{id}:"), &format!("{id}: {name}"));
            document.set_field("name", name)
        })
    }

    /// Replaces the section `title` of the feature `id` with `text`, or appends `text` to it.
    pub fn write_feature_section(
        &mut self,
        id: &FeatureId,
        title: &str,
        text: &str,
        mode: WriteMode,
    ) -> Result<(), Error> {
        let name = resolve_section_name(&FEATURE_OUTLINE, title)?;
        self.edit_feature(id, |document: &mut PlanDocument| {
            document.write_section(name, text, mode);
            Ok(())
        })
    }

    /// Appends a planner's question to the Notes of the feature `id`, unless one is open there.
    pub fn add_feature_question(&mut self, id: &FeatureId, question: &str) -> Result<(), Error> {
        if self.plan.get_feature(id)?.find_open_question().is_some() {
            return Ok(());
        }
        let question = question
            .trim()
            .replace("<!--", "<! --")
            .replace('\n', "\n  > ");
        let item = format!("{QUESTION_PREFIX}{question}");
        self.write_feature_section(id, "Notes", &item, WriteMode::Append)
    }

    /// Sets the parent of the feature `id`. The id does not change, so references stay valid.
    pub fn move_feature(
        &mut self,
        id: &FeatureId,
        parent: Option<&FeatureId>,
    ) -> Result<(), Error> {
        if let Some(parent) = parent
            && self
                .plan
                .is_in_subtree(&self.plan.get_feature(parent)?.id, id)
        {
            return Err(StateError::ParentCycle {
                id: id.clone(),
                parent: parent.clone(),
            }
            .into());
        } else if self.plan.get_feature(id)?.parent.as_ref() == parent {
            return Ok(());
        }
        let event = parent.map_or("moved to the top".into(), |parent| {
            format!("moved under {parent}")
        });
        self.set_field_with_history(id, "parent_id", json!(parent), &event)
    }
}
