//! `rowel doctor`: checks the installation and suggests a fix for each problem. It opens network
//! connections only with [`NetworkAccess::Online`].

mod agents;
mod databases;
mod executors;
mod logs;
mod notifications;
mod online;
mod providers;
mod report;
mod sandbox;
mod settings;

use jiff::ZonedDateTime;
use rowel_dispatch::ExecutorResolver;
use rowel_store::{Environment, StateDatabase};

use self::agents::check_agents;
use self::databases::{check_databases, repair_databases};
use self::executors::{check_cooldowns, check_executors_and_roles};
use self::logs::check_logs;
use self::online::add_online_checks;
use self::providers::check_providers;
pub use self::report::{CheckArea, CheckStatus, DoctorCheck, DoctorReport};
use self::sandbox::check_sandbox;
use self::settings::check_settings;

/// Whether the checks send requests to the providers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NetworkAccess {
    /// Opens no connection, and runs no `token_command`.
    Offline,
    /// Sends one small request to each provider, for each of its keys.
    Online,
}

/// Repairs each damaged database, and then runs the checks.
pub async fn repair_and_run_checks(
    environment: &Environment,
    now: &ZonedDateTime,
    network: NetworkAccess,
) -> DoctorReport {
    let (repairs, problems) = repair_databases(environment);
    let mut report = run_checks(environment, now, network).await;
    report.ok &= problems.is_empty();
    report.checks.extend(problems);
    DoctorReport {
        repairs: Some(repairs),
        ..report
    }
}

/// Runs all checks. `now` determines which cooldowns are active.
pub async fn run_checks(
    environment: &Environment,
    now: &ZonedDateTime,
    network: NetworkAccess,
) -> DoctorReport {
    let mut checks = check_agents(environment).await;
    let settings = check_settings(environment, &mut checks);
    let databases = check_databases(environment);
    checks.extend(databases.checks);
    let mut cooldowns = Vec::new();
    // An unusable state.db is not opened, because it must stay as it is for a repair.
    if databases.is_state_usable {
        match StateDatabase::read_or_default(environment, |state| state.list_cooldowns()) {
            Ok(stored) => cooldowns = stored,
            Err(error) => checks.push(CheckArea::Cooldowns.report_error(
                "all",
                &error,
                "run `rowel route clear`",
            )),
        }
    }
    checks.extend(check_cooldowns(&cooldowns, now));
    checks.extend(check_logs(
        environment,
        &settings.clone().unwrap_or_default(),
    ));
    // Invalid settings skip these checks, since results for the defaults would mislead.
    if let Some(settings) = &settings {
        let resolver = ExecutorResolver::new(environment, settings, cooldowns);
        checks.extend(check_executors_and_roles(
            &resolver,
            settings,
            now.timestamp(),
        ));
        let provider_checks = check_providers(environment, settings);
        checks.extend(match network {
            NetworkAccess::Offline => provider_checks,
            NetworkAccess::Online => add_online_checks(environment, provider_checks).await,
        });
        checks.extend(notifications::check_notification_targets(
            environment,
            &settings.notify,
        ));
        checks.push(check_sandbox(environment, settings).await);
    }
    checks.sort_by_key(|check| check.area);
    DoctorReport {
        ok: checks
            .iter()
            .all(|check| check.status != CheckStatus::Problem),
        checks,
        repairs: None,
    }
}
