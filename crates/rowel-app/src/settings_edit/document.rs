//! Applies an edit to the text of the settings.

use rowel_core::{BOM, StrExt};
use rowel_policy::Settings;
use toml_edit::{Array, ArrayOfTables, Document, Item, Table, TableLike, Value};

use super::version::find_role;
use super::{DAY_NAMES, EditError, SettingsEdit, WindowHours, list};
use crate::error::Error;

/// Returns `text` with the table `[providers.NAME]`, which has `fields`.
pub fn insert_provider(text: &str, name: &str, fields: &toml::Table) -> Result<String, Error> {
    let to_error = |error: toml_edit::TomlError| EditError::InvalidSettings(error.message().into());
    let mut table = Table::new();
    for (key, value) in fields {
        table.insert(
            key,
            Item::Value(value.to_string().parse().map_err(to_error)?),
        );
    }
    Ok(edit_normalized(text, |text| {
        let mut document = Document::parse(text).map_err(to_error)?.into_mut();
        get_or_insert_table(document.as_table_mut(), "providers")?.insert(name, Item::Table(table));
        let comments = document.trailing().as_str().unwrap_or_default();
        Ok(move_new_table_to_end(text, document.to_string(), comments))
    })?)
}

/// Returns `text`, which is the source of `settings`, with `edit` applied.
pub fn apply_edit(
    text: &str,
    settings: &Settings,
    edit: &SettingsEdit,
) -> Result<String, EditError> {
    edit_normalized(text, |text| apply_edit_to_normalized(text, settings, edit))
}

/// Calls `edit` with `text` in LF form, and restores its byte-order mark and its line endings.
fn edit_normalized(
    text: &str,
    edit: impl FnOnce(&str) -> Result<String, EditError>,
) -> Result<String, EditError> {
    let body = text.strip_bom();
    let edited = restore_line_endings(body, &edit(&body.replace("\r\n", "\n"))?);
    Ok(if text.starts_with(BOM) {
        format!("{BOM}{edited}")
    } else {
        edited
    })
}

/// Gives each line of `new` the ending that it has in `old`. The lines from the first to the last
/// changed one get the ending of the majority.
fn restore_line_endings(old: &str, new: &str) -> String {
    let old_lines: Vec<_> = old.split_inclusive('\n').collect();
    let new_lines: Vec<_> = new.split_inclusive('\n').collect();
    let is_same = |(old, new): &(&&str, &&str)| old.replace("\r\n", "\n") == **new;
    let prefix_count = old_lines.iter().zip(&new_lines).take_while(is_same).count();
    let (old_rest, new_rest) = (&old_lines[prefix_count..], &new_lines[prefix_count..]);
    let suffix_count = (old_rest.iter().rev().zip(new_rest.iter().rev()))
        .take_while(is_same)
        .count();
    let mut changed = new_rest[..new_rest.len() - suffix_count].concat();
    if 2 * old.matches("\r\n").count() > old.matches('\n').count() {
        changed = changed.replace('\n', "\r\n");
    }
    old_lines[..prefix_count].concat()
        + &changed
        + &old_rest[old_rest.len() - suffix_count..].concat()
}

fn apply_edit_to_normalized(
    text: &str,
    settings: &Settings,
    edit: &SettingsEdit,
) -> Result<String, EditError> {
    let windows = &settings.fallback.slots;
    let parsed = Document::parse(text)
        .map_err(|error| EditError::InvalidSettings(error.message().into()))?;
    let mut document = parsed.clone().into_mut();
    let root = document.as_table_mut();
    match edit {
        SettingsEdit::SetDefaultChain(chain)
            if chain.is_empty() && settings.fallback.chain.is_empty() =>
        {
            return Ok(text.to_owned());
        }
        SettingsEdit::SetDefaultChain(chain) => {
            set_list(get_or_insert_table(root, "fallback")?, "chain", chain)
        }
        SettingsEdit::AddRole(role) => {
            let table = get_or_insert_table(get_or_insert_table(root, "roles")?, &role.name)?;
            set_value(table, "tier", role.tier.as_str().into());
            if !role.chain.is_empty() {
                set_list(table, "chain", &role.chain);
            }
        }
        SettingsEdit::UpdateRole(role) => {
            let old_role = find_role(settings, &role.name)?;
            let is_same_tier = old_role.tier.to_string() == role.tier;
            let is_same_chain = (old_role.chain.iter().map(|route| route.as_str())).eq(&role.chain);
            if is_same_tier && is_same_chain {
                return Ok(text.to_owned());
            }
            let table = get_or_insert_table(get_or_insert_table(root, "roles")?, &role.name)?;
            if !is_same_tier {
                set_value(table, "tier", role.tier.as_str().into());
            }
            if !is_same_chain {
                set_list(table, "chain", &role.chain);
            }
        }
        SettingsEdit::RemoveRole { name, .. } => {
            find_role(settings, name)?;
            return (parsed.get("roles").and_then(|roles| roles.get(name)))
                .filter(|role| role.as_table().is_some_and(|table| !table.is_dotted()))
                .and_then(|role| remove_table(text, role))
                .ok_or_else(|| EditError::InlineTable(format!("role {name}")));
        }
        SettingsEdit::AddWindow {
            name,
            preset,
            hours,
            chain,
        } => {
            let mut table = Table::new();
            if let Some(name) = name {
                set_value(&mut table, "name", name.into());
            }
            match preset {
                Some(preset) => set_value(&mut table, "preset", preset.into()),
                None => set_hours(&mut table, hours),
            }
            set_list(&mut table, "chain", chain);
            get_or_insert_windows(root)?.push(table);
        }
        SettingsEdit::UpdateWindow {
            window,
            hours,
            chain,
        } => {
            let table = find_window(root, window.find_index(windows)?)?;
            if table.contains_key("start") {
                set_hours(table, hours);
            }
            set_list(table, "chain", chain);
        }
        SettingsEdit::RemoveWindow(window) => {
            let index = window.find_index(windows)?;
            find_window(root, index)?;
            return remove_table(text, &parsed["fallback"]["slots"][index])
                .ok_or_else(|| EditError::InlineTable(format!("slot {}", window.name)));
        }
    }
    let comments = document.trailing().as_str().unwrap_or_default();
    Ok(move_new_table_to_end(text, document.to_string(), comments))
}

/// Removes only the lines of `table` from `text`, since the comments above it may be unrelated.
fn remove_table(text: &str, table: &Item) -> Option<String> {
    let header = table.span()?;
    let end = table
        .as_table()?
        .iter()
        .filter_map(|(_, item)| Some(item.span()?.end))
        .fold(header.end, usize::max);
    let before = text[..header.start].trim_end_matches([' ', '\t']);
    Some(format!(
        "{before}{}",
        text[end..].split_once('\n').map_or("", |(_, after)| after)
    ))
}

/// toml_edit inserts a new table above the file's trailing `comments`, which separates them from
/// the preceding table.
fn move_new_table_to_end(old: &str, new: String, comments: &str) -> String {
    let added = old
        .strip_suffix(comments)
        .and_then(|body| new.strip_prefix(body)?.strip_suffix(comments));
    match added
        .map(str::trim_start)
        .filter(|added| added.starts_with('[') && comments.contains('#'))
    {
        Some(table) => format!("{}\n\n{table}", old.trim_end_matches('\n')),
        None => new,
    }
}

fn get_or_insert_table<'t>(
    parent: &'t mut dyn TableLike,
    key: &str,
) -> Result<&'t mut dyn TableLike, EditError> {
    let mut empty = Table::new();
    empty.set_implicit(true);
    parent
        .entry(key)
        .or_insert(Item::Table(empty))
        .as_table_like_mut()
        .ok_or_else(|| EditError::InvalidSettings(format!("{key} is not a table")))
}

fn get_or_insert_windows(root: &mut Table) -> Result<&mut ArrayOfTables, EditError> {
    get_or_insert_table(root, "fallback")?
        .entry("slots")
        .or_insert(Item::ArrayOfTables(ArrayOfTables::new()))
        .as_array_of_tables_mut()
        .ok_or_else(|| EditError::InlineTable("fallback.slots".into()))
}

fn find_window(root: &mut Table, index: usize) -> Result<&mut Table, EditError> {
    (get_or_insert_windows(root)?.get_mut(index))
        .ok_or_else(|| EditError::MissingTarget(format!("slot {}", index + 1)))
}

fn set_value(table: &mut dyn TableLike, key: &str, mut value: Value) {
    match table.get_mut(key).and_then(Item::as_value_mut) {
        Some(old) if old.is_str() && old.as_str() == value.as_str() => {}
        Some(old) => {
            value.decor_mut().clone_from(old.decor());
            *old = value;
        }
        None => _ = table.insert(key, Item::Value(value)),
    }
}

fn set_hours(window: &mut Table, hours: &WindowHours) {
    set_value(window, "start", hours.start.as_str().into());
    set_value(window, "end", hours.end.as_str().into());
    let listed_days: Vec<_> = window
        .get("days")
        .and_then(Item::as_array)
        .into_iter()
        .flatten()
        .map(Value::as_str)
        .collect();
    // A window without `days` applies to every day.
    let is_enabled = |day: &&str| listed_days.is_empty() || listed_days.contains(&Some(day));
    if !DAY_NAMES
        .into_iter()
        .filter(is_enabled)
        .eq(hours.days.iter().copied())
    {
        set_list(window, "days", &hours.days);
    }
}

fn set_list(table: &mut dyn TableLike, key: &str, items: &[impl AsRef<str>]) {
    let empty = Array::new();
    let old = table.get(key).and_then(Item::as_array).unwrap_or(&empty);
    let new = list::replace_items(old, items);
    set_value(table, key, new.into());
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings_edit::{RoleFields, WindowRef};

    const SETTINGS: &str = "# Mine.\n[fallback]\n# The default.\nchain = ['a/x', \"b/y\"]  # cheap last\ncooldown = \"5m\"\n\n\
                            [[fallback.slots]] # peak\npreset = \"glm-peak\"\nchain = [\n  \"b/y\", # first\n  \"a/x\",\n]\n";

    fn apply_edit(text: &str, edit: &SettingsEdit) -> Result<String, EditError> {
        super::apply_edit(text, &toml::from_str(text).unwrap(), edit)
    }

    fn build_chain(routes: &str) -> Vec<String> {
        routes.split(' ').map(String::from).collect()
    }

    fn build_hours(end: &str, days: &[&'static str]) -> WindowHours {
        WindowHours {
            start: "23:00".into(),
            end: end.into(),
            days: days.to_vec(),
        }
    }

    fn select_first_window() -> WindowRef {
        WindowRef {
            occurrence: 0,
            name: "glm-peak".into(),
        }
    }

    fn build_window_update(routes: &str, hours: WindowHours) -> SettingsEdit {
        SettingsEdit::UpdateWindow {
            window: select_first_window(),
            hours,
            chain: build_chain(routes),
        }
    }

    #[test]
    fn chain_edit_changes_only_differing_routes() {
        let edit = SettingsEdit::SetDefaultChain(build_chain("a/x c/z"));
        for text in [
            SETTINGS.to_owned(),
            format!("{BOM}{}", SETTINGS.replace('\n', "\r\n")),
            SETTINGS.replacen('\n', "\r\n", 2),
        ] {
            assert_eq!(
                apply_edit(&text, &edit).unwrap(),
                text.replacen("b/y", "c/z", 1)
            );
        }
    }

    #[test]
    fn removing_route_keeps_preceding_comment() {
        let text = apply_edit(SETTINGS, &build_window_update("b/y", build_hours("", &[]))).unwrap();
        assert!(
            text.contains("\"b/y\", # first\n") && text.matches("a/x").count() == 1,
            "{text}"
        );
    }

    #[test]
    fn new_role_name_is_quoted_as_single_key() {
        let role = RoleFields {
            name: "a\"].b".into(),
            tier: "cheap".into(),
            chain: Vec::new(),
        };
        let text = apply_edit(SETTINGS, &SettingsEdit::AddRole(role)).unwrap();
        assert!(text.starts_with(SETTINGS));
        assert_eq!(
            Document::parse(&text).unwrap()["roles"]["a\"].b"]["tier"].as_str(),
            Some("cheap")
        );
    }

    #[test]
    fn removing_window_keeps_surrounding_comments() {
        let above = "[fallback]\n# cooldown = '1m'\n\n# Slots.\n";
        let below = "# Roles.\n[roles.a]\n";
        let text = format!(
            "{above}[[fallback.slots]]\npreset = 'glm-peak'\nchain = [\n'a/x',\n] # own\n{below}"
        );
        let edit = SettingsEdit::RemoveWindow(select_first_window());
        assert_eq!(apply_edit(&text, &edit).unwrap(), format!("{above}{below}"));
    }

    #[test]
    fn new_table_is_appended_after_trailing_comments() {
        let edit = SettingsEdit::SetDefaultChain(build_chain("a/x"));
        for text in ["# Mine.\n", "[history]\n# skip = []\n\n# [fallback]\n"] {
            assert_eq!(
                apply_edit(text, &edit).unwrap(),
                format!("{text}\n[fallback]\nchain = [\"a/x\"]\n")
            );
        }
    }

    #[test]
    fn window_edit_changes_only_differing_hours() {
        let text = "[[fallback.slots]]\nname = 'glm-peak'\nstart = '23:00' # late\nend = '06:00'\ndays = ['tue', 'mon']\nchain = ['a/x']\n";
        let edit_hours =
            |end, days| apply_edit(text, &build_window_update("a/x", build_hours(end, days)));
        assert_eq!(
            edit_hours("07:30", &["mon", "tue"]).unwrap(),
            text.replace("'06:00'", "\"07:30\"")
        );
        assert_eq!(
            edit_hours("06:00", &["tue"]).unwrap(),
            text.replace(", 'mon'", "")
        );
    }

    #[test]
    fn removing_role_requires_standalone_table() {
        let edit = SettingsEdit::RemoveRole {
            name: "a".into(),
            deletes_persona: false,
        };
        let text = "# Roles.\n[roles.a]\ntier = 'cheap'\n[roles.b]\n";
        assert_eq!(apply_edit(text, &edit).unwrap(), "# Roles.\n[roles.b]\n");
        for text in [
            "[roles]\na = { tier = 'cheap' }\n",
            "[roles]\na.tier = 'cheap'\nb.tier = 'cheap'\n",
        ] {
            assert!(
                matches!(apply_edit(text, &edit), Err(EditError::InlineTable(_))),
                "{text}"
            );
        }
    }

    #[test]
    fn role_edit_writes_only_differing_fields() {
        let edit_role = |text, chain: &[&str]| {
            let role = RoleFields {
                name: "reviewer".into(),
                tier: "capable-1".into(),
                chain: chain.iter().map(|&route| route.into()).collect(),
            };
            apply_edit(text, &SettingsEdit::UpdateRole(role)).unwrap()
        };
        assert_eq!(edit_role("", &[]), "");
        assert_eq!(
            edit_role("[roles.reviewer]\ntier = 'capable'\n", &["a/x"]),
            "[roles.reviewer]\ntier = 'capable'\nchain = [\"a/x\"]\n"
        );
    }

    #[test]
    fn preset_window_keeps_explicit_name() {
        let edit = SettingsEdit::AddWindow {
            name: Some("busy".into()),
            preset: Some("glm-peak".into()),
            hours: build_hours("", &[]),
            chain: build_chain("a/x"),
        };
        assert_eq!(
            apply_edit("", &edit).unwrap().trim(),
            "[[fallback.slots]]\nname = \"busy\"\npreset = \"glm-peak\"\nchain = [\"a/x\"]"
        );
    }
}
