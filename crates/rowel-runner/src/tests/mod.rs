//! Runs features and tasks in this process, with real git and a shell script as the executor.

mod fixture;
mod gates;
mod journal_replay;
mod merge_queue;
mod scheduler;
mod step_loop;
