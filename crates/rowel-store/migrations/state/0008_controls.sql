CREATE TABLE controls (
    id              INTEGER PRIMARY KEY AUTOINCREMENT,
    project         TEXT NOT NULL,  -- its root directory
    action          TEXT NOT NULL,
    target          TEXT NOT NULL,  -- the id of an agent run, a feature or a task
    text            TEXT NOT NULL,  -- masked once it has ended
    idempotency_key TEXT,
    created         INTEGER NOT NULL,
    ended           INTEGER,
    refusal         TEXT,           -- masked; NULL if it is pending or was applied
    UNIQUE (project, idempotency_key)
);
CREATE INDEX controls_by_target ON controls (project, target);
CREATE INDEX pending_controls ON controls (project) WHERE ended IS NULL;

CREATE TABLE run_activity (
    run       TEXT PRIMARY KEY,
    updated   INTEGER NOT NULL,
    tool_call TEXT,  -- masked
    notice    TEXT   -- masked
);
