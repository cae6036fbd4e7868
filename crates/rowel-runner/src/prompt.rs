//! The prompt of each step. `.rowel/prompts/STEP.md` replaces its instructions.

use std::collections::HashMap;
use std::path::Path;

use itertools::Itertools;
use rowel_core::StrExt;
use rowel_plan::Backlog;
use rowel_plan::router::{SelectedStep, TaskPhase};

use crate::{Error, Result};

/// The project's instructions by step. They are read before any agent runs, so no agent can change
/// them.
pub struct StepInstructions(HashMap<String, String>);

impl StepInstructions {
    pub fn load(project_root: &Path) -> Result<Self> {
        let mut instructions_by_step = HashMap::new();
        for entry in project_root
            .join(".rowel/prompts")
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
        {
            let name = entry.file_name();
            let path = entry.path();
            // A symbolic link in a clone could put any of the user's files into a prompt.
            if let Some(step) = name.to_str().and_then(|name| name.strip_suffix(".md"))
                && entry.file_type().is_ok_and(|file_type| file_type.is_file())
            {
                let text = std::fs::read_to_string(&path)
                    .map_err(Error::map_io(format!("read {}", path.display())))?;
                instructions_by_step.insert(step.to_owned(), text.strip_bom().to_owned());
            }
        }
        Ok(Self(instructions_by_step))
    }

    /// Returns the prompt for a dispatched agent. `notes` follow the task.
    pub fn render_prompt(
        &self,
        plan: &Backlog,
        next_step: &SelectedStep,
        notes: &[String],
    ) -> Result<String> {
        let step = next_step.phase;
        let parts = [
            &self.render_instructions(plan, next_step)?,
            &notes.join("\n\n"),
            include_str!("prompts/rules.md"),
            get_output_format(step),
        ];
        Ok(parts
            .map(str::trim)
            .into_iter()
            .filter(|part| !part.is_empty())
            .join("\n\n")
            + "\n")
    }

    /// Returns the prompt for an agent that called rowel, and so records its own work.
    pub fn render_inline_prompt(&self, plan: &Backlog, next_step: &SelectedStep) -> Result<String> {
        let step = next_step.phase;
        let id = next_step.format_subject();
        let format_write_instruction = |sections| {
            format!("Write {sections} with `rowel task update {id} --section NAME --from-file -`")
        };
        let commands = match (step, &next_step.feature) {
            (TaskPhase::Refine, _) => {
                format!(
                    "{}. If {id} is in the backlog, run `rowel task update {id} todo`.",
                    format_write_instruction("each section")
                )
            }
            (TaskPhase::Implement | TaskPhase::Full, _) => format!(
                "First run `rowel task update {id} wip`. {}, citing file:line. End with `rowel task update {id} testing`.",
                format_write_instruction("Solution and Testing")
            ),
            (TaskPhase::Unit, _) => format!("{}.", format_write_instruction("Testing")),
            (TaskPhase::Handover, _) => format!("{} --append.", format_write_instruction("Notes")),
            (TaskPhase::Specify, _) => format!(
                "Write Scope, with In and Out, and Acceptance Criteria, as Gherkin scenarios, with `rowel feature update {id} --section NAME --from-file -`."
            ),
            (TaskPhase::Plan, _) => format!(
                "Create each task with `rowel task create TITLE --feature {id}`, and order them with `rowel task deps`."
            ),
            (TaskPhase::Wrap, Some(feature)) => format!("End with `rowel feature sync {feature}`."),
            (TaskPhase::Wrap | TaskPhase::Fix | TaskPhase::Verify | TaskPhase::Resolve, _) => {
                String::new()
            }
        };
        let instructions = self.render_instructions(plan, next_step)?;
        Ok(format!(
            "{instructions}\n{commands}\n`rowel next {id}` then names the step after this one."
        ))
    }

    /// Returns the instructions, the reason for the step, and the file of the task or feature.
    fn render_instructions(&self, plan: &Backlog, next_step: &SelectedStep) -> Result<String> {
        let step = next_step.phase;
        let (path, document) = match (next_step.task, &next_step.feature) {
            (Some(task_id), _) => plan
                .get_task(task_id)
                .and_then(|task| Ok((&task.path, plan.read_document(task)?)))?,
            (None, Some(id)) => plan
                .get_feature(id)
                .map(|feature| (&feature.path, feature.document.clone()))?,
            (None, None) => return Ok(get_default_instructions(step).into()),
        };
        let template = match self.0.get(&step.to_string()) {
            _ if step == TaskPhase::Verify && next_step.task.is_none() => {
                include_str!("prompts/verify-merge.md")
            }
            Some(template) => template,
            None => get_default_instructions(step),
        };
        let instructions = template
            .replace("{id}", &next_step.format_subject())
            .replace("{file}", &path.to_string_lossy());
        Ok(format!(
            "{}\n\nThis step is due since {}.\n\n<file path=\"{}\">\n{}\n</file>\n",
            instructions.trim(),
            next_step.reason,
            path.display(),
            document.get_body().trim()
        ))
    }
}

fn get_default_instructions(step: TaskPhase) -> &'static str {
    match step {
        TaskPhase::Refine => include_str!("prompts/refine.md"),
        TaskPhase::Implement => include_str!("prompts/implement.md"),
        TaskPhase::Full => include_str!("prompts/full.md"),
        TaskPhase::Fix => include_str!("prompts/fix.md"),
        TaskPhase::Unit => include_str!("prompts/unit.md"),
        TaskPhase::Verify => include_str!("prompts/verify.md"),
        TaskPhase::Handover => include_str!("prompts/handover.md"),
        TaskPhase::Wrap => include_str!("prompts/wrap.md"),
        TaskPhase::Specify => include_str!("prompts/specify.md"),
        TaskPhase::Plan => include_str!("prompts/plan.md"),
        TaskPhase::Resolve => include_str!("prompts/resolve.md"),
    }
}

/// Returns the instructions on the format of the agent's output. rowel parses that output, so a
/// project cannot replace them.
fn get_output_format(step: TaskPhase) -> &'static str {
    match step {
        TaskPhase::Refine => include_str!("prompts/answer-refine.md"),
        TaskPhase::Implement | TaskPhase::Full | TaskPhase::Unit => {
            include_str!("prompts/answer-build.md")
        }
        TaskPhase::Verify => include_str!("prompts/answer-verify.md"),
        TaskPhase::Specify => include_str!("prompts/answer-specify.md"),
        TaskPhase::Plan => include_str!("prompts/answer-plan.md"),
        TaskPhase::Fix | TaskPhase::Handover | TaskPhase::Wrap | TaskPhase::Resolve => "",
    }
}
