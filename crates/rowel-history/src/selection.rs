//! The filters of a query.

use std::ops::Range;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};

use crate::source::HistorySource;
use crate::{Error, dates};

/// The filters of a query, as the user gave them.
#[derive(Clone, Debug)]
pub struct HistorySelection {
    /// The inclusive start of the time range.
    pub since: Option<Timestamp>,
    /// The exclusive end of the time range.
    pub until: Option<Timestamp>,
    /// An empty list selects all sources.
    pub sources: Vec<HistorySource>,
    /// A project name, a suffix of one, or a directory inside the project.
    pub project: Option<String>,
    /// A session id, an id prefix or a log's file stem. The session's subagents are also selected.
    pub session: Option<String>,
    /// A glob over session ids and log paths.
    pub session_glob: Option<String>,
    /// A dispatched run's id or an id prefix. Its subagents and nested runs are also selected.
    pub run: Option<String>,
    /// A task id in the current project. Selects the runs that worked on it.
    pub task: Option<String>,
    /// The time zone that defines day, week and month boundaries.
    pub zone: TimeZone,
}

impl HistorySelection {
    /// Creates a selection without filters.
    pub fn all(zone: TimeZone) -> Self {
        Self {
            since: None,
            until: None,
            sources: Vec::new(),
            project: None,
            session: None,
            session_glob: None,
            run: None,
            task: None,
            zone,
        }
    }

    /// Selects from the start of `first` to the end of `last` in `zone`. `None` is unbounded.
    pub fn from_days(
        first: impl Into<Option<Date>>,
        last: impl Into<Option<Date>>,
        zone: &TimeZone,
    ) -> Self {
        let get_start = |day: Date| zone.to_timestamp(day.into()).ok();
        Self {
            since: first.into().and_then(get_start),
            until: last.into().and_then(|day| get_start(day.tomorrow().ok()?)),
            ..Self::all(zone.clone())
        }
    }

    /// Returns the first and last day of the time range. `None` is unbounded.
    pub fn get_days(&self) -> (Option<Date>, Option<Date>) {
        let get_day = |milliseconds| {
            self.zone
                .to_datetime(dates::to_timestamp(milliseconds))
                .date()
        };
        (
            self.since.map(|since| get_day(since.as_millisecond())),
            self.until.map(|until| get_day(until.as_millisecond() - 1)),
        )
    }

    /// Selects from the start of `since` to the end of `until`, both parsed in the time zone of
    /// `now`.
    pub fn from_date_range(
        since: Option<&str>,
        until: Option<&str>,
        now: &ZonedDateTime,
    ) -> Result<Self, Error> {
        let parse_bound = |text: Option<&str>| {
            text.map(|text| dates::parse_time_range(text, now))
                .transpose()
        };
        let start = parse_bound(since)?.map(|span| span.start);
        let end = parse_bound(until)?.map(|span| span.end);
        if let (Some(since), Some(until)) = (since, until)
            && start >= end
        {
            return Err(Error::ReversedDates {
                since: since.to_owned(),
                until: until.to_owned(),
            });
        }
        Ok(Self {
            since: start,
            until: end,
            ..Self::all(now.time_zone().clone())
        })
    }

    /// Returns the time range in Unix milliseconds. Fails if `since` is set and the range is empty.
    pub fn to_millisecond_range(&self) -> Result<Range<i64>, Error> {
        let span = self.since.map_or(0, Timestamp::as_millisecond)
            ..self.until.map_or(i64::MAX, Timestamp::as_millisecond);
        if let (Some(since), Some(until)) = (self.since, self.until)
            && span.is_empty()
        {
            Err(Error::EmptyRange { since, until })
        } else {
            Ok(span)
        }
    }

    /// Returns whether no filter is set.
    pub fn is_unfiltered(&self) -> bool {
        let names = [
            &self.project,
            &self.session,
            &self.session_glob,
            &self.run,
            &self.task,
        ];
        self.since.or(self.until).is_none()
            && self.sources.is_empty()
            && names.iter().all(|name| name.is_none())
    }
}
