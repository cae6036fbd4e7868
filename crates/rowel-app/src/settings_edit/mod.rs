//! Edits chains, schedule windows, roles and providers in the settings file, preserving its comments and
//! order.

mod checks;
mod document;
mod error;
mod list;
mod version;

use rowel_policy::routing::ScheduleWindow;

pub(crate) use self::document::insert_provider;
pub use self::error::{EditError, EditField};
pub use self::version::{compute_chain_version, compute_role_version, compute_window_version};
use crate::app::App;

/// The names of the weekdays in the settings, from Monday.
pub const DAY_NAMES: [&str; 7] = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];

/// One change to the settings. Each leaves all other values as they are.
pub enum SettingsEdit {
    /// Replaces the routes of the default chain.
    SetDefaultChain(Vec<String>),
    /// Adds a role that must not exist.
    AddRole(RoleFields),
    /// Sets a role's tier and chain.
    UpdateRole(RoleFields),
    /// Removes a role that no project uses.
    RemoveRole {
        /// The role's name.
        name: String,
        /// Whether the user has confirmed the deletion of its persona.
        deletes_persona: bool,
    },
    /// Appends a schedule window.
    AddWindow {
        /// `None` derives the name from the hours or the preset.
        name: Option<String>,
        /// The preset that defines its hours.
        preset: Option<String>,
        /// Its hours, if it has no preset.
        hours: WindowHours,
        /// Its routes.
        chain: Vec<String>,
    },
    /// Sets a schedule window's hours and chain.
    UpdateWindow {
        /// The window to change.
        window: WindowRef,
        /// Ignored if the window has a preset.
        hours: WindowHours,
        /// Its routes.
        chain: Vec<String>,
    },
    /// Removes a schedule window.
    RemoveWindow(WindowRef),
}

/// The editable fields of a role.
pub struct RoleFields {
    /// The role's name.
    pub name: String,
    /// The name of its capability tier.
    pub tier: String,
    /// Its routes. Empty for the default chain.
    pub chain: Vec<String>,
}

/// Identifies a schedule window, also after others are added or removed.
pub struct WindowRef {
    /// The window's name.
    pub name: String,
    /// The number of earlier windows with the same name.
    pub occurrence: usize,
}

impl WindowRef {
    /// Returns the reference to `windows[index]`.
    pub fn from_index(windows: &[ScheduleWindow], index: usize) -> Self {
        let name = windows[index].name.trim();
        Self {
            name: name.to_owned(),
            occurrence: (windows[..index].iter())
                .filter(|window| window.name.trim() == name)
                .count(),
        }
    }

    fn find_index(&self, windows: &[ScheduleWindow]) -> Result<usize, EditError> {
        (0..windows.len())
            .filter(|&index| windows[index].name.trim() == self.name)
            .nth(self.occurrence)
            .ok_or_else(|| EditError::MissingTarget(format!("slot {}", self.name)))
    }
}

/// When a schedule window applies.
pub struct WindowHours {
    /// The start time, as `HH:MM`.
    pub start: String,
    /// The end time, as `HH:MM`.
    pub end: String,
    /// A subsequence of [`DAY_NAMES`].
    pub days: Vec<&'static str>,
}

/// What an accepted edit did.
#[derive(Debug, PartialEq, Eq)]
pub enum EditOutcome {
    /// The file was written.
    Saved,
    /// The file already had these values.
    Unchanged,
}

impl App {
    /// Applies `edit` to the settings file. `seen_version` is the version of its target that the
    /// user saw, from [`compute_chain_version`] or its siblings; an addition ignores it.
    ///
    /// # Errors
    ///
    /// Fails without writing if the target has changed, if the result would be invalid, or if it
    /// would break a project.
    pub fn edit_settings(
        &self,
        edit: &SettingsEdit,
        seen_version: &str,
    ) -> Result<EditOutcome, EditError> {
        let mut outcome = EditOutcome::Unchanged;
        rowel_store::edit_settings(&self.environment, |text| {
            // Loaded under the lock, since another process may have written the file.
            let settings = rowel_store::load_settings(&self.environment)?;
            checks::check_fields(&settings, edit)?;
            let new_text = document::apply_edit(text, &settings, edit)?;
            if new_text != text {
                version::check_version(&settings, edit, seen_version)?;
                checks::check_result(&self.environment, &settings, &new_text, edit)?;
                outcome = EditOutcome::Saved;
            }
            Ok::<_, EditError>(new_text)
        })?;
        Ok(outcome)
    }
}
