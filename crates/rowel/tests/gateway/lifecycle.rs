use std::net::TcpStream;

use rowel_testkit::net::{FaultPoint, InjectedFault, Latch, Protocol, ResponseScript, wait_until};

use crate::context::{DEFAULT_SETUP, GatewayOptions, TestContext, run_for_each_protocol};
use crate::shell::RowelRunner;

#[test]
fn reloads_valid_settings_and_ignores_invalid_settings() {
    run_for_each_protocol(DEFAULT_SETUP, |context| {
        context.write_settings(GatewayOptions {
            chain: "'c/three'",
            ..DEFAULT_SETUP
        });
        context.wait_for_log("settings reloaded");
        assert_eq!(context.request_text("auto"), "c");
        context.write_settings(GatewayOptions {
            extra_settings: "cooldwon = '1m'",
            ..DEFAULT_SETUP
        });
        context.wait_for_log("did you mean `cooldown`?");
        assert_eq!(context.request_text("auto"), "c");
        context.write_settings(DEFAULT_SETUP);
        wait_until("the corrected settings are loaded", || {
            context.request_text("auto") == "a"
        });
    });
}

#[test]
fn shutdown_signal_drains_in_flight_requests() {
    run_for_each_protocol(DEFAULT_SETUP, |context| {
        let gate = Latch::default();
        context.a.set_script(
            ResponseScript::from_text("earlylater")
                .with_fault(FaultPoint::MidContent, InjectedFault::Wait(gate.clone())),
        );
        let _idle = TcpStream::connect(context.serve.address).unwrap();
        let mut pending = context.build_request("auto").send_to(context.serve.address);
        pending.read_until("early");
        context.serve.send_sigterm();
        context.wait_for_log("stopping");
        gate.open();
        assert_eq!(pending.read_response().expect_text(), "earlylater");
        assert!(context.serve.wait_for_exit().success());
    });
}

#[test]
fn second_signal_exits_immediately() {
    let mut context = TestContext::start(Protocol::Chat, DEFAULT_SETUP);
    context.a.set_script(
        ResponseScript::from_text("earlylater")
            .with_fault(FaultPoint::MidContent, InjectedFault::Stall),
    );
    let mut pending = context.build_request("auto").send_to(context.serve.address);
    pending.read_until("early");
    context.serve.send_sigterm();
    context.wait_for_log("stopping");
    context.serve.shut_down();
    assert!(
        context
            .serve
            .read_log()
            .contains("stopped with requests in flight")
    );
}

#[test]
fn reports_port_in_use() {
    let context = TestContext::start(Protocol::Chat, DEFAULT_SETUP);
    let run = context
        .home
        .run_rowel(&format!("serve --listen {}", context.serve.address));
    assert!(
        run.code == Some(1) && run.stderr.contains("stop any running"),
        "{run}"
    );
}

#[test]
fn logs_and_skips_provider_with_missing_key() {
    let context = TestContext::start(
        Protocol::Chat,
        GatewayOptions {
            a: "api_key_env = 'UNSET_KEY'",
            ..DEFAULT_SETUP
        },
    );
    assert_eq!(
        (&*context.request_text("auto"), context.a.count_requests()),
        ("b", 0)
    );
    assert!(
        context
            .serve
            .read_log()
            .contains("provider a is skipped: UNSET_KEY is not set")
    );
}

/// The allocator takes up to ten seconds.
#[test]
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn releases_memory_after_request_burst() {
    let context = TestContext::start(Protocol::Chat, DEFAULT_SETUP);
    let read_rss_kilobytes = || {
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", context.serve.get_pid())).unwrap();
        status
            .split("RssAnon:")
            .nth(1)
            .unwrap()
            .split_whitespace()
            .next()
            .unwrap()
            .parse::<u64>()
            .unwrap()
    };
    let before = read_rss_kilobytes();
    let gate = Latch::default();
    context.a.set_script(
        ResponseScript::from_text("a")
            .with_fault(FaultPoint::BeforeHeaders, InjectedFault::Wait(gate.clone())),
    );
    let request = context
        .build_request("auto")
        .with_prompt(&"x".repeat(400_000));
    let pending: Vec<_> = (0..40)
        .map(|_| request.send_to(context.serve.address))
        .collect();
    wait_until("all requests are in flight", || {
        context.a.count_requests() == 40
    });
    let peak = read_rss_kilobytes();
    gate.open();
    for pending in pending {
        assert_eq!(pending.read_response().expect_text(), "a");
    }
    wait_until("most of the memory is released", || {
        read_rss_kilobytes() < before + (peak - before) / 3
    });
}
