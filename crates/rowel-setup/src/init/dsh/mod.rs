//! Converts the settings of dsh-llm-fallbacks: fallback chains, time slots, roles and role rules.

mod discovery;
mod routes;

use jiff::SignedDuration;
use rowel_policy::FailureCause;
use rowel_store::Environment;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use self::routes::RouteConverter;
use super::MigrationNotes;
use super::builder::{SettingsBuilder, TomlSection};
use super::yaml::{self, UnknownKeys};

const NOTE_LABEL: &str = "dsh";
const DEFAULT_TRIGGERS: [&str; 3] = ["AUTH", "QUOTA", "RATE_LIMIT"];
const DEFAULT_TIME_ZONE: &str = "Asia/Shanghai";
const DAYS: [&str; 7] = ["sun", "mon", "tue", "wed", "thu", "fri", "sat"];

#[derive(Default, Deserialize)]
#[serde(default)]
struct DshTimeSlot {
    kind: String,
    preset: Option<String>,
    name: Option<String>,
    start: Option<String>,
    end: Option<String>,
    days: Vec<usize>,
    chain: Vec<String>,
}

#[derive(Deserialize)]
struct DshRole {
    id: String,
    persona: Option<String>,
    #[serde(default)]
    chain: Vec<String>,
    fallback: Option<String>,
    #[serde(flatten)]
    unknown_keys: UnknownKeys,
}

#[derive(Deserialize)]
struct DshRoleRule {
    role: String,
    provider: Option<String>,
    model: Option<String>,
    #[serde(flatten)]
    unknown_keys: UnknownKeys,
}

pub fn convert_settings(
    environment: &Environment,
    builder: &mut SettingsBuilder,
    notes: &mut MigrationNotes,
) {
    let dsh_settings = discovery::load_settings(environment, notes);
    if dsh_settings.fallbacks.is_empty() {
        return;
    }
    let routes = RouteConverter {
        environment,
        dsh_providers: dsh_settings.providers,
    };
    let mut converter = DshConfigConverter {
        remaining: dsh_settings.fallbacks.into(),
        routes,
        builder,
        notes,
    };
    converter.convert_root_chain();
    converter.convert_triggers();
    converter.convert_recovery();
    converter.convert_time_slots();
    converter.convert_roles();
    yaml::record_unsupported_keys(
        NOTE_LABEL,
        yaml::iter_keys(&converter.remaining),
        converter.notes,
    );
}

struct DshConfigConverter<'c> {
    /// The plugin's keys that have not been converted yet.
    remaining: Value,
    routes: RouteConverter<'c>,
    builder: &'c mut SettingsBuilder,
    notes: &'c mut MigrationNotes,
}

impl DshConfigConverter<'_> {
    fn take_key<T: DeserializeOwned + Default>(&mut self, key: &str) -> T {
        yaml::take_key(&mut self.remaining, key, NOTE_LABEL, self.notes)
    }

    fn set_fallback_key(&mut self, dsh_key: &str, key: &str, value: impl Into<toml::Value>) {
        let result = self
            .builder
            .add_section(TomlSection::new_table(["fallback"]).with_field(key, value));
        self.notes
            .ok_or_record_skip(format!("dsh {dsh_key}"), result);
    }

    fn convert_root_chain(&mut self) {
        let selectors: Vec<String> = self.take_key("rootChain");
        let chain = self
            .routes
            .convert_chain(&selectors, self.builder, self.notes);
        self.set_fallback_key("rootChain", "chain", chain);
        let scope = "chains apply to every agent that uses the gateway; `rowel agent env dsh` points dsh at it";
        match self.take_key("enabled") {
            true => self.notes.record_difference("dsh fallbacks", scope),
            false => self.notes.record_difference(
                "dsh fallbacks",
                format!("the plugin was off, but rowel's {scope}"),
            ),
        }
    }

    fn convert_triggers(&mut self) {
        let codes = self.take_key::<Option<Vec<_>>>("triggerCodes");
        let codes = codes.unwrap_or_else(|| DEFAULT_TRIGGERS.map(String::from).into());
        let causes = codes.iter().filter_map(|code| {
            let cause = parse_trigger_code(code).ok_or_else(|| "unsupported trigger code".into());
            self.notes
                .ok_or_record_skip(format!("dsh trigger `{code}`"), cause)
                .map(|cause| cause.to_string())
        });
        let causes: Vec<_> = causes.collect();
        self.set_fallback_key("triggerCodes", "on", causes);
        self.notes.record_difference(
            "dsh triggerCodes",
            "a request falls back immediately, without retries; without `on`, outages and timeouts also trigger a fallback",
        );
        if let Some(max_switches) = self.take_key::<Option<i64>>("maxSwitchesPerStep") {
            self.set_fallback_key("maxSwitchesPerStep", "max_switches", max_switches);
        }
        if self
            .take_key::<Option<Value>>("alwaysModeRetryCap")
            .is_some()
        {
            self.notes
                .record_skip("dsh alwaysModeRetryCap", "there are no retries to cap");
        }
    }

    fn convert_recovery(&mut self) {
        if let Some(milliseconds) = self.take_key("cooldownMs") {
            let cooldown =
                format!("{:#}", SignedDuration::from_millis(milliseconds)).replace(' ', "");
            self.set_fallback_key("cooldownMs", "cooldown", cooldown);
        }
        // Both values behave the same in rowel.
        self.take_key::<Option<String>>("recovery");
        self.notes.record_difference(
            "dsh recovery",
            "all sessions share a cooldown; it lasts until the provider's reset time, or else doubles with each failure",
        );
        match self.take_key::<Option<String>>("revertPolicy").as_deref() {
            None | Some("cooldown-expiry") => self.notes.record_difference(
                "dsh revertPolicy",
                "a session returns to its first model at its next turn; `revert = \"never\"` disables that",
            ),
            Some(policy) => self.set_fallback_key("revertPolicy", "revert", policy),
        }
    }

    fn convert_time_slots(&mut self) {
        let (slots, zone): (Vec<Value>, Option<String>) =
            (self.take_key("timeSlots"), self.take_key("tz"));
        let zone = zone.as_deref().unwrap_or(DEFAULT_TIME_ZONE);
        if slots.iter().any(|slot| slot["kind"] == "custom") {
            self.set_fallback_key("tz", "timezone", zone);
        }
        for (slot, number) in slots.iter().zip(1..) {
            let subject = format!("dsh time slot {number}");
            let result =
                yaml::deserialize_value(slot).and_then(|slot| self.add_slot(slot, zone, &subject));
            self.notes.ok_or_record_skip(subject, result);
        }
    }

    fn add_slot(&mut self, slot: DshTimeSlot, zone: &str, subject: &str) -> Result<(), String> {
        let DshTimeSlot {
            kind,
            preset,
            name,
            start,
            end,
            days,
            chain,
        } = slot;
        if !matches!(&*kind, "preset" | "custom") {
            return Err(format!(
                "invalid `kind` \"{kind}\": expected preset or custom"
            ));
        }
        let get_day_name = |&day: &usize| {
            DAYS.get(day)
                .copied()
                .ok_or_else(|| format!("invalid day {day}: expected 0 to 6"))
        };
        let days = days
            .iter()
            .map(get_day_name)
            .collect::<Result<Vec<_>, _>>()?;
        let difference = match &*kind {
            "preset" if zone != DEFAULT_TIME_ZONE => {
                Some(format!("a preset uses UTC+8, not {zone}"))
            }
            "custom" if start > end && !days.is_empty() => Some(format!(
                "{} to {} spans midnight, and `days` matches the slot's start day",
                start.as_deref().unwrap_or_default(),
                end.as_deref().unwrap_or_default()
            )),
            _ => None,
        };
        let section = TomlSection::new_array_element(["fallback", "slots"])
            .with_optional_field("preset", preset.filter(|_| kind == "preset"))
            .with_optional_field("name", name)
            .with_optional_field("start", start)
            .with_optional_field("end", end)
            .with_optional_field("days", (!days.is_empty()).then_some(days))
            .with_field(
                "chain",
                self.routes.convert_chain(&chain, self.builder, self.notes),
            );
        self.builder.add_section(section)?;
        if let Some(description) = difference {
            self.notes.record_difference(subject, description);
        }
        self.notes
            .record_difference("dsh timeSlots", "a slot's chain also applies to subagents");
        Ok(())
    }

    fn convert_roles(&mut self) {
        let mut roles = Value::Object(self.take_key("roles"));
        let role_values: Vec<Value> = yaml::take_key(&mut roles, "list", "dsh roles", self.notes);
        let rules: Vec<Value> = yaml::take_key(&mut roles, "rules", "dsh roles", self.notes);
        yaml::record_unsupported_keys("dsh roles", yaml::iter_keys(&roles), self.notes);
        for (role, number) in role_values.iter().zip(1..) {
            let subject = role["id"]
                .as_str()
                .map_or(format!("dsh role {number}"), |id| {
                    format!("dsh role `{id}`")
                });
            let result =
                yaml::deserialize_value(role).and_then(|role| self.add_role(role, &subject));
            self.notes.ok_or_record_skip(subject, result);
        }
        self.convert_rules(&rules, &role_values);
        if !role_values.is_empty() {
            self.notes.record_difference(
                "dsh roles",
                "`Execute as` picks a role's chain as well as its persona",
            );
        }
        if self
            .take_key::<Option<bool>>("roleAutoMatch")
            .unwrap_or(!role_values.is_empty())
        {
            self.notes.record_skip(
                "dsh roleAutoMatch",
                "model-based role selection is not supported",
            );
        }
        if self.take_key::<String>("presets") == "none" {
            self.notes
                .record_skip("dsh presets", "the built-in roles cannot be disabled");
        }
    }

    fn add_role(
        &mut self,
        DshRole {
            id,
            persona,
            chain,
            fallback,
            unknown_keys,
        }: DshRole,
        subject: &str,
    ) -> Result<(), String> {
        let chain = self.routes.convert_chain(&chain, self.builder, self.notes);
        let table = TomlSection::new_table(["roles", &id])
            .with_optional_field(
                "persona",
                persona.filter(|persona| !persona.trim().is_empty()),
            )
            .with_optional_field("chain", (!chain.is_empty()).then_some(chain))
            .with_optional_field(
                "inherit_chain",
                (fallback.as_deref() == Some("none")).then_some(false),
            );
        self.builder.add_section(table)?;
        yaml::record_unsupported_keys(subject, unknown_keys.keys(), self.notes);
        Ok(())
    }

    /// Converts the role rules. In dsh, a match on `inherit` or on an undeclared role ends the
    /// search with no role. rowel has no such rule, so later rules would match subagents that they
    /// did not match in dsh.
    fn convert_rules(&mut self, rules: &[Value], declared: &[Value]) {
        for (rule, number) in rules.iter().zip(1..) {
            let subject = format!("dsh role rule {number}");
            let Some(rule) = self
                .notes
                .ok_or_record_skip(&subject, yaml::deserialize_value::<DshRoleRule>(rule))
            else {
                continue;
            };
            let is_declared = declared.iter().any(|role| role["id"] == *rule.role);
            if is_declared
                || self
                    .builder
                    .settings()
                    .roles
                    .find_role(&rule.role)
                    .is_some()
            {
                let result = self.add_rule(rule, &subject);
                self.notes.ok_or_record_skip(subject, result);
            } else if number < rules.len() {
                self.notes.record_skip(
                    subject,
                    "the rule assigns no role, so later rules now match its subagents",
                );
            } else if rule.role != "inherit" {
                self.notes
                    .record_skip(subject, format!("there is no role `{}`", rule.role));
            }
        }
    }

    fn add_rule(
        &mut self,
        DshRoleRule {
            role,
            provider,
            model,
            unknown_keys,
        }: DshRoleRule,
        subject: &str,
    ) -> Result<(), String> {
        let filter_empty = |text: Option<String>| text.filter(|text| !text.is_empty());
        let provider = filter_empty(provider)
            .map(|name| {
                self.routes
                    .convert_provider(&name, self.builder, self.notes)
            })
            .transpose()?;
        let section = TomlSection::new_array_element(["role_rules"])
            .with_optional_field("provider", provider)
            .with_optional_field("model", filter_empty(model));
        self.builder.add_section(section.with_field("role", role))?;
        yaml::record_unsupported_keys(subject, unknown_keys.keys(), self.notes);
        Ok(())
    }
}

fn parse_trigger_code(code: &str) -> Option<FailureCause> {
    Some(match code {
        "AUTH" => FailureCause::Auth,
        "QUOTA" => FailureCause::Quota,
        "RATE_LIMIT" => FailureCause::RateLimit,
        "SERVER" => FailureCause::Overload,
        "TIMEOUT" => FailureCause::Timeout,
        "TRANSPORT" => FailureCause::Transport,
        "EMPTY_RESPONSE" => FailureCause::Empty,
        "CONTEXT_WINDOW_EXCEEDED" => FailureCause::Context,
        _ => return None,
    })
}
