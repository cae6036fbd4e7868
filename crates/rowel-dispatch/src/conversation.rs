//! Composes the prompt of each attempt from what its session has not received yet.

use std::fmt::Write;

use rowel_agents::ResumeTarget;

use crate::handoff::{SessionOrigin, compose_prompt};
use crate::job::Job;

const INSTRUCTION_PREFACE: &str =
    "I am adding an instruction to the job. Where the two conflict, follow the instruction:";
const LOOP_ADVICE: &str = "Doing that again will give the same result. Read the last output, find \
    the cause, and take a different approach. If none exists, stop and say what blocks you.";
const RESUMPTION_NOTE: &str = "You were interrupted, and a command that was running has been \
    terminated. Continue the job from where it stopped, and end with the complete answer that it \
    asks for.";
const RESTART_NOTE: &str = "An earlier attempt at this job was interrupted. Its changes are in the \
    working tree; continue from them.";

/// The text of one job, and the session that receives it.
pub struct JobConversation<'j> {
    job: &'j Job,
    /// The job's instructions, followed by those of this run.
    instructions: Vec<String>,
    /// The summaries of the earlier sessions.
    handoffs: String,
    /// What the latest attempt repeated, until a model has read it.
    loop_description: Option<String>,
    /// The session that the next attempt resumes. `None` starts a new one.
    pub resume: Option<ResumeTarget>,
    pub origin: SessionOrigin,
    /// The number of instructions that the session's model has read with the job. `None` if it has
    /// not read the job: an agent that is interrupted before a response may not have saved its prompt.
    read_instruction_count: Option<usize>,
    /// True if the session's executor has been interrupted.
    is_interrupted: bool,
}

impl<'j> JobConversation<'j> {
    /// `resume` is a session of an earlier job, and `handoffs` the summary of one.
    pub fn new(job: &'j Job, resume: Option<ResumeTarget>, handoffs: String) -> Self {
        Self {
            job,
            instructions: job.instructions.clone(),
            handoffs,
            loop_description: None,
            origin: match resume {
                Some(_) => SessionOrigin::EarlierJob,
                None => SessionOrigin::ThisJob,
            },
            resume,
            read_instruction_count: None,
            is_interrupted: false,
        }
    }

    /// Returns true if the next attempt resumes a session that this run has interrupted.
    pub fn is_resumption(&self) -> bool {
        self.is_interrupted && matches!(self.resume, Some(ResumeTarget::Session(_)))
    }

    /// Returns the instructions that were added during this run.
    pub fn get_added_instructions(&self) -> &[String] {
        &self.instructions[self.job.instructions.len()..]
    }

    /// Records that the model has responded to the latest prompt.
    pub fn record_response(&mut self) {
        self.read_instruction_count = Some(self.instructions.len());
        self.loop_description = None;
    }

    pub fn add_instruction(&mut self, instruction: String) {
        self.instructions.push(instruction);
    }

    pub fn set_loop_description(&mut self, description: String) {
        self.loop_description = Some(description);
    }

    /// Makes the next attempt resume `session`, or repeat the job if the agent has reported none.
    pub fn resume_session(&mut self, session: Option<String>) {
        self.is_interrupted = true;
        match session {
            Some(id) => self.resume = Some(ResumeTarget::Session(id)),
            None => self.read_instruction_count = None,
        }
    }

    /// Makes the next attempt start a new session, which receives everything and `handoff`.
    pub fn start_session(&mut self, handoff: &str) {
        self.handoffs += handoff;
        self.resume = None;
        self.origin = SessionOrigin::ThisJob;
        self.read_instruction_count = None;
        self.is_interrupted = false;
    }

    /// Returns the prompt of the next attempt. `notice` is its last line if it includes the job.
    pub fn compose_prompt(&self, notice: Option<String>) -> String {
        let mut additions = String::new();
        if let Some(description) = &self.loop_description {
            _ = write!(
                additions,
                "\n\nThe work on this job is in a loop: {description}. {LOOP_ADVICE}"
            );
        }
        for instruction in &self.instructions[self.read_instruction_count.unwrap_or(0)..] {
            _ = write!(additions, "\n\n{INSTRUCTION_PREFACE}\n\n{instruction}");
        }
        if self.read_instruction_count.is_some() {
            return format!("{RESUMPTION_NOTE}{additions}");
        }
        let mut context = self.handoffs.clone();
        if self.is_interrupted {
            _ = write!(context, "\n\n{RESTART_NOTE}");
        }
        compose_prompt(&self.job.prompt, &(context + &additions), notice)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns which of the job, the handoff, the loop and the instructions the next prompt has.
    fn list_parts(conversation: &JobConversation) -> Vec<&'static str> {
        let prompt = conversation.compose_prompt(Some("NOTICE".into()));
        (["JOB", "HANDOFF", "LOOP", "FIRST", "SECOND", "NOTICE"].into_iter())
            .filter(|part| prompt.contains(part))
            .collect()
    }

    #[test]
    fn prompt_has_what_session_has_not_read() {
        let job = Job {
            prompt: "JOB".into(),
            ..Job::default()
        };
        let mut conversation = JobConversation::new(&job, None, String::new());
        assert_eq!(conversation.compose_prompt(None), "JOB");

        // The agent was interrupted before its model had responded.
        conversation.add_instruction("FIRST".into());
        conversation.resume_session(Some("id".into()));
        assert_eq!(list_parts(&conversation), ["JOB", "FIRST", "NOTICE"]);

        conversation.record_response();
        conversation.set_loop_description("LOOP".into());
        assert_eq!(list_parts(&conversation), ["LOOP"]);
        conversation.add_instruction("SECOND".into());
        assert_eq!(list_parts(&conversation), ["LOOP", "SECOND"]);

        conversation.record_response();
        conversation.start_session("HANDOFF");
        let everything = ["JOB", "HANDOFF", "FIRST", "SECOND", "NOTICE"];
        assert_eq!(list_parts(&conversation), everything);

        conversation.record_response();
        conversation.resume_session(None);
        assert_eq!(list_parts(&conversation), everything);
        assert_eq!(conversation.get_added_instructions(), ["FIRST", "SECOND"]);
    }
}
