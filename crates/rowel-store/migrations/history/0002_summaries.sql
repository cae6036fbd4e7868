-- What a report has made of each whole session. A row goes when its session's facts change, and holds
-- only under its stamp. Nothing is lost with it.
CREATE TABLE summaries (
    session INTEGER PRIMARY KEY,
    stamp   INTEGER NOT NULL,
    body    BLOB NOT NULL
);
