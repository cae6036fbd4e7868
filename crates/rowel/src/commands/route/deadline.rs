//! Formats the end of a cooldown.

use jiff::Timestamp;
use rowel_core::format::format_weekday_time;

use crate::context::CommandContext;
use crate::ui::format;

/// Formats `time` as `Mon 14:05 (in 12m)`.
pub fn format_deadline(time: Timestamp, now: Timestamp, context: &CommandContext) -> String {
    let remaining = format::format_duration(time.duration_since(now).as_secs().max(1) * 1000);
    format!(
        "{} (in {remaining})",
        format_weekday_time(time, context.app.now().time_zone())
    )
}
