-- `logged_cost` is in 10^-12 USD. `answer_count` is the number of gateway answers that a request stands for.
ALTER TABLE requests ADD tier INTEGER NOT NULL DEFAULT 0;
ALTER TABLE requests ADD logged_cost INTEGER NOT NULL DEFAULT 0;
ALTER TABLE requests ADD answer_count INTEGER NOT NULL DEFAULT 0;
ALTER TABLE requests ADD is_rerouted INTEGER NOT NULL DEFAULT 0;  -- another model answered than the logged one

CREATE TABLE usage_by_tier (
    time            INTEGER NOT NULL,
    session         INTEGER NOT NULL,
    model           INTEGER NOT NULL,
    branch          INTEGER NOT NULL,
    prompt          INTEGER NOT NULL,  -- the shortest prompt of its size class
    requests        INTEGER NOT NULL,
    input           INTEGER NOT NULL,
    output          INTEGER NOT NULL,
    cache_read      INTEGER NOT NULL,
    cache_write     INTEGER NOT NULL,
    cache_write_1h  INTEGER NOT NULL,
    tool_calls      INTEGER NOT NULL,
    undercounted    INTEGER NOT NULL,
    logged_cost     INTEGER NOT NULL,
    tier            INTEGER NOT NULL,
    has_logged_cost INTEGER NOT NULL,
    PRIMARY KEY (session, time, model, branch, prompt, tier, has_logged_cost)
) WITHOUT ROWID;
INSERT INTO usage_by_tier SELECT *, 0, 0, 0 FROM usage;
DROP TABLE usage;
ALTER TABLE usage_by_tier RENAME TO usage;
CREATE INDEX usage_by_time ON usage (time);

-- Requests that repeat usage which another log may hold. One is removed once that log is imported.
CREATE TABLE mirrors (
    key     INTEGER PRIMARY KEY,  -- of the request
    source  TEXT NOT NULL,        -- of the other log
    session TEXT,                 -- its name, if known
    start   INTEGER NOT NULL,
    end     INTEGER NOT NULL
);
CREATE INDEX mirrors_by_end ON mirrors (end);

-- Keys of mirrors, of their tool calls and of gateway answers that are counted through another request.
-- Without a rowid, so that a repair can tell its pages from those of `forgotten` even without the schema.
CREATE TABLE superseded (key INTEGER PRIMARY KEY) WITHOUT ROWID;

-- The dispatched run that a session known only to the gateway belongs to.
ALTER TABLE sessions ADD run TEXT;

-- Earlier answers that no log holds are now counted, unless some may belong to forgotten requests.
DELETE FROM last_answer WHERE NOT EXISTS (SELECT * FROM forgotten);

-- The size of the log when its text was last read to the end.
ALTER TABLE logs ADD text_bytes INTEGER NOT NULL DEFAULT 0;

-- Whether all facts of the log are forgotten. Its row is deleted once the file is gone.
ALTER TABLE logs ADD is_forgotten INTEGER NOT NULL DEFAULT 0;

-- The version of the redactor that first masked the text.
ALTER TABLE texts ADD redactor INTEGER NOT NULL DEFAULT 0;

-- The version of the redactor that all stored text was last masked with.
CREATE TABLE redaction (version INTEGER NOT NULL);
