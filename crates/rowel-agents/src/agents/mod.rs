//! One module per agent. Each exports a `DEFINITION`.
//!
//! Only the details of a log layout that the agent's reader also needs are public.

pub mod antigravity;
pub mod claude;
pub mod codex;
pub mod dsh;
pub mod gemini;
pub mod grok;
pub mod omp;
pub mod openclaw;
pub mod opencode;
pub mod pi;
mod pi_log_roots;
