//! Weekly time windows in which another fallback chain applies.

use jiff::Timestamp;
use jiff::civil::{Time, Weekday};
use jiff::tz::{Offset, TimeZone};
use serde::Deserialize;

use super::ModelRoute;

/// A `[[fallback.slots]]` table.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "WindowSettings")]
pub struct ScheduleWindow {
    /// The configured name, or else the preset or the time range.
    pub name: String,
    /// The chain that replaces the default chain while the window is active.
    pub chain: Vec<ModelRoute>,
    #[serde(rename = "when")]
    schedule: Schedule,
}

/// The schedule of a window without a preset.
#[derive(Clone, Copy, Debug)]
pub struct WeeklyHours {
    /// The inclusive start, in local time.
    pub start: Time,
    /// The exclusive end. It is before `start` for an overnight window.
    pub end: Time,
    /// The selected weekdays, starting with Monday.
    pub days: [bool; 7],
}

#[derive(Clone, Debug)]
enum Schedule {
    Preset(SchedulePreset),
    Window(WeeklyHours),
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum SchedulePreset {
    LiangPeak,
    LiangValley,
    GlmPeak,
    GlmValley,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
enum DayOfWeek {
    Mon,
    Tue,
    Wed,
    Thu,
    Fri,
    Sat,
    Sun,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WindowSettings {
    preset: Option<SchedulePreset>,
    name: Option<String>,
    start: Option<String>,
    end: Option<String>,
    days: Option<Vec<DayOfWeek>>,
    chain: Vec<ModelRoute>,
}

impl TryFrom<WindowSettings> for ScheduleWindow {
    type Error = String;

    fn try_from(
        WindowSettings {
            preset,
            name,
            start,
            end,
            days,
            chain,
        }: WindowSettings,
    ) -> Result<Self, String> {
        let (label, schedule) = match (preset, start, end) {
            _ if chain.is_empty() => return Err("slot `chain` must not be empty".into()),
            (Some(preset), None, None) if days.is_none() => {
                (preset.as_str().to_owned(), Schedule::Preset(preset))
            }
            (Some(_), ..) => {
                return Err(
                    "slot `preset` cannot be combined with `start`, `end` or `days`".into(),
                );
            }
            (None, Some(start), Some(end)) if start == end => {
                return Err(format!(
                    "slot `start` and `end` must differ, but both are \"{start}\""
                ));
            }
            (None, Some(start), Some(end)) => {
                // An empty list selects every day.
                let selected_days = days.unwrap_or_default();
                let is_selected = |index| {
                    selected_days.is_empty()
                        || selected_days.iter().any(|&day| day as usize == index)
                };
                let days = std::array::from_fn(is_selected);
                let schedule = Schedule::Window(WeeklyHours {
                    start: parse_time_of_day(&start)?,
                    end: parse_time_of_day(&end)?,
                    days,
                });
                (format!("{start}-{end}"), schedule)
            }
            (None, ..) => return Err("slot requires `preset`, or both `start` and `end`".into()),
        };
        Ok(Self {
            name: name.unwrap_or(label),
            chain,
            schedule,
        })
    }
}

fn parse_time_of_day(text: &str) -> Result<Time, String> {
    let time = Time::strptime("%H:%M", text)
        .ok()
        .filter(|_| text.len() == "00:00".len());
    time.ok_or_else(|| format!("invalid time \"{text}\": expected 00:00 to 23:59"))
}

impl ScheduleWindow {
    /// Returns `None` for a preset.
    pub fn get_hours(&self) -> Option<WeeklyHours> {
        match self.schedule {
            Schedule::Preset(_) => None,
            Schedule::Window(hours) => Some(hours),
        }
    }

    /// Returns true if the window contains `time`. Presets use Beijing time instead of `zone`.
    pub fn is_active_at(&self, time: Timestamp, zone: &TimeZone) -> bool {
        let WeeklyHours { start, end, days } = match self.schedule {
            Schedule::Preset(preset) => return preset.is_active_at(time),
            Schedule::Window(hours) => hours,
        };
        let local = zone.to_datetime(time);
        let is_selected = |weekday: Weekday| days[weekday.to_monday_zero_offset() as usize];
        match local.time() {
            now if start < end => (start..end).contains(&now) && is_selected(local.weekday()),
            // An overnight window belongs to the day that it starts on.
            now if now < end => is_selected(local.weekday().previous()),
            now => now >= start && is_selected(local.weekday()),
        }
    }
}

impl SchedulePreset {
    fn as_str(self) -> &'static str {
        ["liang-peak", "liang-valley", "glm-peak", "glm-valley"][self as usize]
    }

    fn is_active_at(self, time: Timestamp) -> bool {
        let beijing = Offset::constant(8).to_datetime(time);
        let is_within = |hours: std::ops::Range<i8>| {
            beijing.weekday().to_monday_zero_offset() < 5 && hours.contains(&beijing.hour())
        };
        match self {
            Self::GlmPeak => is_within(14..18),
            Self::LiangPeak => is_within(9..12) || is_within(14..18),
            Self::GlmValley => !Self::GlmPeak.is_active_at(time),
            Self::LiangValley => !Self::LiangPeak.is_active_at(time),
        }
    }
}
