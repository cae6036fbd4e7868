//! Parses a request's body, resolves its role and route plan, and starts its operation.

use std::sync::Arc;

use bytes::Bytes;
use jiff::Timestamp;
use rowel_core::Diagnostic;
use rowel_policy::RoleId;
use rowel_policy::routing::{ModelRoute, RevertPolicy};
use rowel_wire::json::JsonDocument;
use rowel_wire::{ApiError, Operation};

use crate::availability::summarize_large_body;
use crate::buffering::{REQUEST_MEMORY, leave_serving_thread};
use crate::fallback::FallbackLoop;
use crate::gateway::Gateway;
use crate::inbound::{CallerIdentity, InboundRequest, find_token_run, role};
use crate::keep_alive::PendingRoute;
use crate::request_context::RequestContext;
use crate::response::GatewayResponse;
use crate::route_model::BodySummary;
use crate::route_selector::RouteSelector;
use crate::shared_state::SessionKey;
use crate::token_count;

/// Returns the response to `inbound`, which may be a provider's error.
///
/// # Errors
///
/// Fails if the body is malformed, no route matches its model, or its index exceeds the free memory.
pub async fn handle_request(
    gateway: &Arc<Gateway>,
    inbound: &InboundRequest,
    pending_route: &PendingRoute,
) -> Result<GatewayResponse, ApiError> {
    leave_serving_thread(inbound.body.len()).await;
    let config = gateway.get_config();
    let settings = &config.settings;
    let now = Timestamp::now();
    let dialect = inbound.endpoint.protocol.get_dialect();
    let original = parse_body(&inbound.body)?;
    let model = inbound.endpoint.resolve_model(original.get_root());
    if model.is_empty() {
        return Err(ApiError::new(400, "the request has no `model`"));
    }

    let mut caller = CallerIdentity::from_request(&inbound.head.headers, original.get_root());
    caller.run_id = find_token_run(&inbound.head, &gateway.token).or(caller.run_id);
    let prompt = dialect
        .find_first_prompt(original.get_root())
        .filter(|_| caller.is_subagent || caller.session.is_none())
        .map(|content| content.join_user_texts())
        .unwrap_or_default();
    let session_key = SessionKey::from_text(caller.session.as_deref().unwrap_or(&prompt));
    let cached_role = find_cached_role(gateway, &caller, session_key);
    let role = role::resolve_role(
        settings,
        &caller,
        &prompt,
        &model,
        cached_role.as_ref(),
        now,
    );
    let role_id = role.as_ref().map(|role| role.id.as_str());
    let plan = settings
        .resolve_caller_routes(
            &model,
            role_id,
            &|agent| caller.has_login(agent, &inbound.head.headers, &gateway.token),
            now,
        )
        .map_err(|error| {
            ApiError::new(
                404,
                format!("{error}: {}", error.hint().unwrap_or_default()),
            )
        })?;

    let patched_text = match (&role, &caller.persona) {
        (Some(role), _) if role.is_own => {
            gateway
                .shared_state
                .lock()
                .sessions
                .own_roles
                .insert(session_key, role.id.clone());
            Some(role::apply_role(
                &role.id, settings, dialect, &original, &prompt,
            ))
        }
        (_, Some(persona)) => Some(role::apply_persona(persona, dialect, &original)),
        _ => None,
    };
    let patched_bytes = patched_text.map(Bytes::from);
    let patched = patched_bytes.as_ref().and_then(|bytes| {
        JsonDocument::parse(bytes)
            .map(|document| (document, bytes))
            .inspect_err(|error| tracing::debug!(%error, "cannot apply the persona; omitting it"))
            .ok()
    });
    let (request, request_bytes) = match &patched {
        Some((document, bytes)) => (document, *bytes),
        None => (&original, &inbound.body),
    };
    let overhead_bytes = original.get_index_bytes()
        + (patched.as_ref()).map_or(0, |(document, bytes)| {
            document.get_index_bytes() + bytes.len()
        });
    let _overhead_lease = REQUEST_MEMORY
        .charge_overhead(inbound.body.len(), overhead_bytes)
        .map_err(|error| ApiError::new(503, error.to_string()))?;

    let operation = inbound.endpoint.resolve_operation(original.get_root());
    tracing::debug!(
        protocol = %inbound.endpoint.protocol,
        ?operation,
        agent = ?caller.agent,
        role = role_id,
        primary_route = %plan.first,
        reason = ?plan.reason,
        body_bytes = inbound.body.len(),
        "resolved the route plan"
    );
    let context = RequestContext {
        gateway,
        config: &config,
        inbound,
        request,
        request_bytes,
        body_summary: BodySummary::default(),
        requested_model: &model,
        operation,
        caller,
        first_route: plan.first.clone(),
        role,
        fallback_key: session_key.with_model(&model),
    };
    let selector = RouteSelector::new(plan, find_session_fallback(&context, &original));
    summarize_large_body(&context, &selector);
    Ok(match operation {
        Operation::CountTokens => token_count::count_tokens(&context, &selector).await,
        _ => {
            FallbackLoop::new(&context, selector)
                .run_attempts(pending_route)
                .await
        }
    })
}

fn parse_body(body: &[u8]) -> Result<JsonDocument<'_>, ApiError> {
    match JsonDocument::parse(body) {
        Ok(document) if document.get_root().is_object() => Ok(document),
        Ok(_) => Err(ApiError::new(400, "the request body is not a JSON object")),
        Err(error) => Err(ApiError::new(
            400,
            format!("rowel cannot parse the request body: {error}"),
        )),
    }
}

/// Returns the role that an earlier request of this subagent resolved to.
fn find_cached_role(
    gateway: &Gateway,
    caller: &CallerIdentity,
    session_key: SessionKey,
) -> Option<RoleId> {
    if !caller.is_subagent {
        return None;
    }
    gateway
        .shared_state
        .lock()
        .sessions
        .own_roles
        .get(&session_key)
        .cloned()
}

/// Returns the route that the session fell back to, unless the `revert` setting ends the fallback
/// or the route's provider was removed.
fn find_session_fallback(context: &RequestContext, original: &JsonDocument) -> Option<ModelRoute> {
    let settings = &context.config.settings;
    let route = context
        .gateway
        .shared_state
        .lock()
        .sessions
        .fallbacks
        .get(&context.fallback_key)
        .cloned()?;
    let dialect = context.get_client_protocol().get_dialect();
    let should_revert = settings.fallback.revert == RevertPolicy::NextTurn
        && dialect.is_turn_start(original.get_root());
    (!should_revert && settings.providers.contains_key(route.provider())).then_some(route)
}
