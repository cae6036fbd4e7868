//! Selects the model to pass to an agent that connects to the gateway.

use jiff::Timestamp;
use rowel_agents::get_adapter;
use rowel_policy::Settings;
use rowel_policy::executors::{AgentKind, Executor};

/// Returns the executor's model, or else a route if the gateway cannot serve the agent's default.
/// `None` leaves the model to the agent.
pub fn select_model(
    settings: &Settings,
    executor: &Executor,
    role: Option<&str>,
) -> Option<String> {
    if executor.model.is_none()
        && executor.gateway
        && !has_route_for_default_model(settings, executor.agent, role)
    {
        return find_first_route(settings, executor.agent, role);
    }
    executor.model.clone()
}

/// Returns true if the gateway has a route for the model that `agent` requests by default.
pub fn has_route_for_default_model(
    settings: &Settings,
    agent: AgentKind,
    role: Option<&str>,
) -> bool {
    let Some(prefix) = get_adapter(agent).get_model_prefix() else {
        return find_first_route(settings, agent, role).is_some();
    };
    let listed_models = settings
        .providers
        .values()
        .flat_map(|provider| &provider.models);
    settings
        .resolve_routes(prefix, role, Timestamp::now())
        .is_ok()
        || listed_models
            .chain(settings.aliases.keys())
            .any(|name| name.starts_with(prefix))
}

/// Returns the first concrete route of the chain that does not require another agent's login.
fn find_first_route(settings: &Settings, agent: AgentKind, role: Option<&str>) -> Option<String> {
    let is_accessible = |name: &str| {
        settings
            .providers
            .get(name)
            .is_some_and(|provider| provider.login.is_none() || provider.login == agent.as_agent())
    };
    let (chain, _) = settings.resolve_chain(role, Timestamp::now());
    chain
        .into_iter()
        .find(|route| !route.is_wildcard() && is_accessible(route.provider()))
        .map(ToString::to_string)
}
