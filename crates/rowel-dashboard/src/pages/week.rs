//! The active schedule window at each hour of this week.

use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;
use jiff::{ToSpan, ZonedDateTime};
use maud::{Html, html};
use rowel_policy::routing::ScheduleWindow;

use crate::charts::{format_percent, render_stacked_bar};
use crate::components::{render_card_with_aside, render_legend_item};
use crate::context::RequestContext;

const COLOR_CLASSES: [&str; 5] = ["model", "violet", "good", "you", "warn"];
const QUARTER_HOURS_PER_DAY: i64 = 24 * 4;

fn get_color_class(slot: Option<usize>) -> &'static str {
    slot.map_or("idle", |index| COLOR_CLASSES[index % COLOR_CLASSES.len()])
}

/// Returns the name of the time zone of the slots' hours.
pub fn format_slot_time_zone(context: &RequestContext) -> String {
    let now = get_slot_time(context);
    (now.time_zone().iana_name()).map_or_else(|| now.strftime("UTC%:z").to_string(), str::to_owned)
}

/// Returns the current time in the time zone of the slots.
fn get_slot_time(context: &RequestContext) -> ZonedDateTime {
    let zone = context.app.settings().fallback.get_timezone();
    context.app.now().with_time_zone(zone)
}

pub fn render_week(context: &RequestContext) -> Html {
    let slot_time = get_slot_time(context);
    let today = slot_time.date();
    let slots = &context.app.settings().fallback.slots;
    let monday = today - i64::from(today.weekday().to_monday_zero_offset()).days();
    let now = slot_time
        .time()
        .duration_since(Time::midnight())
        .as_secs_f64()
        / 86_400.0;
    let body = html! {
        div.week role="img" aria-label="This week's slots, hour by hour. Their times are in the forms below." {
            @for day in monday.series(1.day()).take(7) {
                small { (day.strftime("%a")) }
                div {
                    (render_stacked_bar(&list_intervals(slots, slot_time.time_zone(), day)))
                    @if day == today { svg.now { rect x=(format_percent(now)) width="2" height="100%" {} } }
                }
            }
            div.axis { @for hour in ["00", "06", "12", "18"] { small { (hour) ":00" } } }
        }
        p.note { "Times are in " (format_slot_time_zone(context)) "." }
    };
    let legend = html! {
        div.legend { (render_legend_item(get_color_class(None), "default")) @for (index, slot) in slots.iter().enumerate() { (render_legend_item(get_color_class(Some(index)), &slot.name)) } }
    };
    render_card_with_aside("Slots this week", legend, body)
}

/// Returns the color class and length of each interval of `day` with a single active window.
fn list_intervals(
    slots: &[ScheduleWindow],
    zone: &TimeZone,
    day: Date,
) -> Vec<(&'static str, f64)> {
    let slot_at = |quarter: i64| {
        let time = zone
            .to_timestamp(day.at(0, 0, 0, 0) + (15 * quarter).minutes())
            .ok()?;
        slots.iter().position(|slot| slot.is_active_at(time, zone))
    };
    let quarters: Vec<_> = (0..QUARTER_HOURS_PER_DAY).map(slot_at).collect();
    quarters
        .chunk_by(PartialEq::eq)
        .map(|interval| (get_color_class(interval[0]), interval.len() as f64))
        .collect()
}
