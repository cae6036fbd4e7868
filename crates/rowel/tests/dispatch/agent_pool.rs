use insta::assert_snapshot;
use rowel_testkit::net::wait_until;
use serde_json::Value;

use crate::context::TestContext;
use crate::inbox::{BLOCKING_SCRIPT, list_messages};
use crate::shell::RowelRunner;

/// Stops the pool on drop, because its supervisor would outlive a failed test.
struct RunningPool(TestContext);

impl RunningPool {
    fn start_with_script(script: &str) -> Self {
        let context = TestContext::new().with_executor("worker", "capable-1", script);
        context.write_file(
            "shop/.rowel/config.toml",
            "[teams.shop]\nmembers = [{ name = 'ada', role = 'coder' }, { role = 'reviewer' }]",
        );
        let pool = Self(context);
        pool.0.run_rowel("team up").expect_success();
        pool
    }

    fn get_first_member_status(&self) -> Value {
        self.0.run_json("team status")[0]["members"][0].take()
    }
}

impl Drop for RunningPool {
    fn drop(&mut self) {
        self.0.run_rowel("team down");
    }
}

#[test]
fn each_member_replies_with_configured_role() {
    let pool = RunningPool::start_with_script("echo $ROWEL_INBOX as $ROWEL_ROLE");
    assert_eq!(
        pool.0
            .run_rowel("message send Hi --role coder --wait --timeout 1m")
            .expect_success(),
        "ada as coder\n"
    );
    assert_eq!(
        pool.0
            .run_rowel("message send Hi --to reviewer --wait --timeout 1m")
            .expect_success(),
        "reviewer as reviewer\n"
    );
}

#[test]
fn killed_worker_restarts_and_reprocesses_message() {
    let pool = RunningPool::start_with_script(BLOCKING_SCRIPT);
    pool.0
        .run_rowel("message send One --to ada")
        .expect_success();
    wait_until("the agent has started", || !pool.0.list_calls().is_empty());
    let before = pool.get_first_member_status();
    assert_eq!(before["state"], "working");
    pool.0.send_signal("KILL", &before["pid"]);
    pool.0.write_file("go", "");
    wait_until("the reply is stored", || list_messages(&pool.0).len() == 2);
    assert_ne!(pool.get_first_member_status()["pid"], before["pid"]);
}

#[test]
fn down_terminates_agents_and_requeues_messages() {
    let pool = RunningPool::start_with_script("echo $$ > ~/pid; sleep 600");
    pool.0
        .run_rowel("message send One --to ada")
        .expect_success();
    wait_until("the agent has started", || {
        !pool.0.read_file("pid").is_empty()
    });
    assert_snapshot!(pool.0.run_rowel("team down"), @"
    shop is down
    Member    Role      Executor  State  Queued
    ada       coder     auto      down        1
    reviewer  reviewer  auto      down        0
    ");
    assert!(!pool.0.is_running(pool.0.read_file("pid").trim()));
    assert_eq!(list_messages(&pool.0), ["user→ada queued: One"]);
}

#[test]
fn pool_with_unresolvable_role_does_not_start() {
    let context = TestContext::new()
        .with_executor("worker", "cheap", "")
        .with_settings("[teams.shop]\nmembers = [{ role = 'planner' }]");
    assert_eq!(context.run_rowel("team up").code, Some(1));
    assert_eq!(context.run_json("team status")[0]["pid"], Value::Null);
}
