//! Converts spur's executors, default executor, roles and teams.
//!
//! A repository's file is untrusted. Its roles and teams go to the project settings. It adds to the
//! user settings only names, models and tiers that the global file does not define.

use std::collections::BTreeMap;
use std::path::Path;

use rowel_core::Agent;
use rowel_policy::CapabilityTier;
use rowel_store::Environment;
use serde::Deserialize;
use serde_json::Value;

use super::MigrationNotes;
use super::builder::{SettingsBuilder, TomlSection};
use super::yaml::{self, UnknownKeys};

/// Top-level keys that are metadata, or that rowel reads directly from spur's file.
const IGNORED_KEYS: [&str; 5] = ["$schema", "version", "name", "tasks", "features"];

pub struct SpurSettings {
    global: Option<SpurConfig>,
    project: Option<SpurConfig>,
}

struct SpurConfig {
    /// The prefix of this file's migration notes.
    label: &'static str,
    default: Option<String>,
    executors: Vec<SpurExecutor>,
    roles: BTreeMap<String, Value>,
    teams: BTreeMap<String, Value>,
}

#[derive(Deserialize)]
struct SpurExecutor {
    name: String,
    agent: String,
    model: Option<String>,
    tier: Option<String>,
    #[serde(default)]
    disabled: bool,
    #[serde(flatten)]
    unknown_keys: UnknownKeys,
}

#[derive(Deserialize)]
struct SpurRole {
    tier: Option<String>,
    #[serde(flatten)]
    unknown_keys: UnknownKeys,
}

#[derive(Deserialize)]
struct SpurTeam {
    members: Vec<Value>,
    #[serde(flatten)]
    unknown_keys: UnknownKeys,
}

#[derive(Deserialize)]
struct SpurMember {
    role: Option<String>,
    executor: Option<String>,
    purpose: Option<String>,
    #[serde(flatten)]
    unknown_keys: UnknownKeys,
}

impl SpurSettings {
    pub fn load(environment: &Environment, notes: &mut MigrationNotes) -> Self {
        let config_directories = [
            environment.get_config_home(),
            environment.home.join(".config"),
        ];
        let global = config_directories
            .iter()
            .map(|home| home.join("spur/config.yaml"))
            .find(|path| path.exists());
        Self {
            global: global.and_then(|path| SpurConfig::load(&path, "spur", notes)),
            project: SpurConfig::load(
                &environment.find_project_root().join(".spur/config.yaml"),
                ".spur",
                notes,
            ),
        }
    }

    fn iter_configs(&self) -> impl Iterator<Item = &SpurConfig> {
        self.global.iter().chain(&self.project)
    }

    /// Returns true if spur has an executor for `agent`. A disabled one counts, because the user
    /// has opted out of that agent.
    pub fn has_executor_for(&self, agent: Agent) -> bool {
        let mut executors = self.iter_configs().flat_map(|config| &config.executors);
        executors.any(|executor| convert_agent_name(&executor.agent).parse() == Ok(agent))
    }

    pub fn convert_user_settings(&self, builder: &mut SettingsBuilder, notes: &mut MigrationNotes) {
        for config in self.iter_configs() {
            config.convert_executors(builder, notes);
        }
        if let Some(config) = &self.global {
            config.convert_roles_and_pools(builder, notes);
        }
        for config in self.iter_configs() {
            config.convert_default_executor(builder, notes);
        }
        if self
            .project
            .as_ref()
            .is_some_and(|config| config.default.is_some() || !config.executors.is_empty())
        {
            notes.record_difference(
                ".spur agent",
                "executors and the default become user settings, which apply to every project",
            );
        }
        if self.iter_configs().next().is_some() {
            notes.record_difference(
                "spur fallback",
                "a job falls back to another executor only on a rate limit, exhausted quota, failed login or outage, \
                 and the next agent gets a summary of the previous attempt",
            );
        }
    }

    pub fn convert_project_settings(
        &self,
        builder: &mut SettingsBuilder,
        notes: &mut MigrationNotes,
    ) {
        if let Some(config) = &self.project {
            config.convert_roles_and_pools(builder, notes);
        }
    }
}

impl SpurConfig {
    fn load(path: &Path, label: &'static str, notes: &mut MigrationNotes) -> Option<Self> {
        let file = yaml::read_file(path, notes)?;
        let mut file =
            Value::Object(notes.ok_or_record_skip(path.display(), yaml::deserialize_value(&file))?);
        notes.read.push(path.to_owned());
        let mut agent = Value::Object(yaml::take_key(&mut file, "agent", label, notes));
        let executors: Vec<Value> = yaml::take_key(&mut agent, "executors", label, notes);
        let executors = executors.iter().zip(1..).filter_map(|(executor, number)| {
            notes.ok_or_record_skip(
                format!("{label} executor {number}"),
                yaml::deserialize_value(executor),
            )
        });
        let config = Self {
            label,
            executors: executors.collect(),
            default: yaml::take_key(&mut agent, "default", label, notes),
            roles: yaml::take_key(&mut agent, "roles", label, notes),
            teams: yaml::take_key(&mut agent, "team", label, notes),
        };
        yaml::record_unsupported_keys(
            label,
            yaml::iter_keys(&file).filter(|key| !IGNORED_KEYS.contains(&key.as_str())),
            notes,
        );
        yaml::record_unsupported_keys(&format!("{label} agent"), yaml::iter_keys(&agent), notes);
        Some(config)
    }

    fn convert_executors(&self, builder: &mut SettingsBuilder, notes: &mut MigrationNotes) {
        for executor in &self.executors {
            let subject = format!("{} executor `{}`", self.label, executor.name);
            if notes
                .ok_or_record_skip(&subject, executor.add_to_settings(builder))
                .is_some()
            {
                yaml::record_unsupported_keys(&subject, executor.unknown_keys.keys(), notes);
                notes.record_difference(
                    "spur executors",
                    "they get `permissions = \"edit\"`; list the shell commands that they need in `allow`",
                );
            }
        }
    }

    fn convert_default_executor(&self, builder: &mut SettingsBuilder, notes: &mut MigrationNotes) {
        let Some(name) = self.default.as_deref().filter(|&name| name != "auto") else {
            return;
        };
        let name = if builder.settings().executors.contains_key(name) {
            name
        } else {
            convert_agent_name(name)
        };
        let result = match &builder.settings().dispatch.default {
            Some(global) if global != name => Err(format!(
                "the global default `{global}` applies to every project"
            )),
            _ => builder
                .add_section(TomlSection::new_table(["dispatch"]).with_field("default", name)),
        };
        notes.ok_or_record_skip(format!("{} default `{name}`", self.label), result);
    }

    fn convert_roles_and_pools(&self, builder: &mut SettingsBuilder, notes: &mut MigrationNotes) {
        for (id, role) in &self.roles {
            let subject = format!("{} role `{id}`", self.label);
            let Some(SpurRole { tier, unknown_keys }) =
                notes.ok_or_record_skip(&subject, yaml::deserialize_value(role))
            else {
                continue;
            };
            yaml::record_unsupported_keys(&subject, unknown_keys.keys(), notes);
            if let Some(tier) = tier {
                notes.ok_or_record_skip(
                    &subject,
                    builder.add_section(
                        TomlSection::new_table(["roles", id]).with_field("tier", tier),
                    ),
                );
            }
        }
        for (id, team) in &self.teams {
            let subject = format!("{} team `{id}`", self.label);
            let Some(SpurTeam {
                members,
                unknown_keys,
            }) = notes.ok_or_record_skip(&subject, yaml::deserialize_value(team))
            else {
                continue;
            };
            yaml::record_unsupported_keys(&subject, unknown_keys.keys(), notes);
            convert_members(id, &members, &subject, builder, notes);
        }
    }
}

impl SpurExecutor {
    fn add_to_settings(&self, builder: &mut SettingsBuilder) -> Result<(), String> {
        let Self {
            name,
            agent,
            model,
            tier,
            disabled,
            ..
        } = self;
        if *disabled {
            return Err("the executor is disabled".into());
        }
        let Ok(agent) = convert_agent_name(agent).parse::<Agent>() else {
            return Err(format!(
                "unsupported agent `{agent}`; run it with `agent = \"command\"`"
            ));
        };
        if let Some(model) = model
            && model.starts_with('-')
        {
            return Err(format!(
                "invalid `model` \"{model}\": must not start with `-`"
            ));
        }
        let tier = tier
            .clone()
            .unwrap_or_else(|| self.infer_tier().to_string());
        match builder.settings().executors.get(name) {
            Some(existing)
                if (
                    existing.agent.as_agent(),
                    &existing.model,
                    existing.tier.to_string(),
                ) == (Some(agent), model, tier.clone()) =>
            {
                Ok(())
            }
            Some(_) => Err("duplicate executor name".into()),
            None => builder.add_section(
                TomlSection::new_table(["executors", name])
                    .with_comment(if self.tier.is_some() {
                        "From spur."
                    } else {
                        "From spur, at the tier that it guessed."
                    })
                    .with_field("agent", agent.as_str())
                    .with_optional_field("model", model.as_deref())
                    .with_field("tier", tier),
            ),
        }
    }

    /// Returns the tier that spur infers from the name and model. rowel infers no tiers, so the
    /// settings must state it.
    fn infer_tier(&self) -> CapabilityTier {
        let text = format!(
            "{} {}",
            self.name,
            self.model.as_deref().unwrap_or_default()
        )
        .to_lowercase();
        let has_any = |words: &[&str]| {
            text.split(|c: char| !c.is_alphanumeric())
                .any(|word| words.contains(&word))
        };
        if has_any(&["cheap", "haiku", "flash", "lite", "mini", "fast"]) {
            CapabilityTier::Cheap
        } else if has_any(&[
            "capable", "opus", "pro", "sonnet", "r1", "o1", "o3", "expert",
        ]) {
            CapabilityTier::Capable1
        } else {
            CapabilityTier::Standard
        }
    }
}

fn convert_members(
    team: &str,
    members: &[Value],
    subject: &str,
    builder: &mut SettingsBuilder,
    notes: &mut MigrationNotes,
) {
    for (member, number) in members.iter().zip(1..) {
        let subject = format!("{subject}, member {number}");
        let Some(member) =
            notes.ok_or_record_skip(&subject, yaml::deserialize_value::<SpurMember>(member))
        else {
            continue;
        };
        yaml::record_unsupported_keys(&subject, member.unknown_keys.keys(), notes);
        let SpurMember {
            role,
            executor,
            purpose,
            ..
        } = member;
        let settings = builder.settings();
        let is_known = |name: &&String| {
            settings.executors.contains_key(*name) || name.parse::<Agent>().is_ok()
        };
        if let Some(name) = executor.as_ref().filter(|name| !is_known(name)) {
            notes.record_skip(&subject, format!("there is no executor `{name}`"));
            continue;
        }
        // A member's name identifies its inbox, so it must be unique.
        let mut existing_members = settings.teams.values().flat_map(|team| &team.members);
        let is_name_in_use = existing_members
            .any(|other| Some(other.get_name()) == role.as_deref().or(executor.as_deref()));
        let section = TomlSection::new_array_element(["teams", team, "members"])
            .with_optional_field("name", is_name_in_use.then(|| format!("{team}-{number}")))
            .with_optional_field("role", role)
            .with_optional_field("executor", executor)
            .with_optional_field("purpose", purpose);
        if notes
            .ok_or_record_skip(&subject, builder.add_section(section))
            .is_some()
            && is_name_in_use
        {
            notes.record_difference(
                &subject,
                format!("the member is renamed to `{team}-{number}`"),
            );
        }
    }
}

fn convert_agent_name(spur_name: &str) -> &str {
    if spur_name == "antigravity-cli" {
        Agent::Antigravity.as_str()
    } else {
        spur_name
    }
}
