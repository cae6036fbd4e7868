-- In tables, times are milliseconds since 1970 and costs are in 10⁻¹² USD, so that sums are exact.

CREATE SCHEMA IF NOT EXISTS rowel;

CREATE TABLE rowel.migrations (version integer PRIMARY KEY, applied timestamptz NOT NULL DEFAULT now());

CREATE TABLE rowel.machines (
    id        integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    user_name text NOT NULL,
    name      text NOT NULL,
    pushed    timestamptz NOT NULL,
    UNIQUE (user_name, name)
);

CREATE TABLE rowel.sessions (id bigint PRIMARY KEY, source text NOT NULL, project text NOT NULL);

-- What each machine last sent of a session. It is kept here, so a restored database is filled again.
CREATE TABLE rowel.copies (
    machine integer NOT NULL,
    session bigint NOT NULL,
    digest  bigint NOT NULL,
    PRIMARY KEY (machine, session)
);

-- Requests and tool calls. `key` is equal on every machine that has a copy.
CREATE TABLE rowel.facts (
    key            bigint PRIMARY KEY,
    session        bigint NOT NULL,
    time           bigint NOT NULL,
    requests       bigint NOT NULL,
    input          bigint NOT NULL,
    output         bigint NOT NULL,
    cache_read     bigint NOT NULL,
    cache_write    bigint NOT NULL,
    cache_write_1h bigint NOT NULL,
    tool_calls     bigint NOT NULL,
    undercounted   bigint NOT NULL,
    unpriced       bigint NOT NULL,
    cost           bigint NOT NULL,
    machine        integer NOT NULL,
    hold           smallint NOT NULL,  -- the lowest is the best claim of a session to have made it
    model          text NOT NULL
);
CREATE INDEX ON rowel.facts (session);
CREATE INDEX ON rowel.facts (time);

-- The facts summed by quarter hour, on which every time zone's days begin.
CREATE TABLE rowel.quarter_hours (LIKE rowel.facts);
ALTER TABLE rowel.quarter_hours DROP key, DROP hold, ADD PRIMARY KEY (session, time, machine, model);
CREATE INDEX ON rowel.quarter_hours (time);
CREATE INDEX ON rowel.quarter_hours (to_timestamp(time / 1000));  -- for the view

-- `key` is that of the fact which the finding starts with. Null is unknown.
CREATE TABLE rowel.findings (
    key          bigint NOT NULL,
    session      bigint NOT NULL,
    time         bigint NOT NULL,
    tokens       bigint NOT NULL,
    cost         bigint,
    milliseconds bigint,
    machine      integer NOT NULL,
    kind         text NOT NULL,
    PRIMARY KEY (key, kind)
);
CREATE INDEX ON rowel.findings (session);
CREATE INDEX ON rowel.findings (time);

-- Merges one machine's copy of one session. Plans are cached, and a scan that suits the empty tables
-- of a first push would make the rest of that push quadratic.
CREATE FUNCTION rowel.receive(from_user text, from_machine text, copy jsonb) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    sender  integer;
    subject bigint := copy->'id';
    keys    bigint[] := ARRAY(SELECT (fact->'key')::bigint FROM jsonb_array_elements(copy->'facts') fact);
    touched bigint[];
BEGIN
    -- Two machines may send the same facts, so writers take turns. Readers never wait.
    LOCK rowel.copies IN SHARE ROW EXCLUSIVE MODE;

    UPDATE rowel.machines SET pushed = now() WHERE (user_name, name) = (from_user, from_machine)
    RETURNING id INTO sender;
    IF NOT FOUND THEN
        INSERT INTO rowel.machines (user_name, name, pushed) VALUES (from_user, from_machine, now())
        RETURNING id INTO sender;
    END IF;

    -- A remote, which has a slash, names a project better than a folder does.
    INSERT INTO rowel.sessions AS known VALUES (subject, copy->>'source', copy->>'project')
    ON CONFLICT (id) DO UPDATE SET project = excluded.project
    WHERE known.project = '' OR known.project NOT LIKE '%/%' AND excluded.project LIKE '%/%';

    INSERT INTO rowel.copies VALUES (sender, subject, (copy->'digest')::bigint)
    ON CONFLICT (machine, session) DO UPDATE SET digest = excluded.digest;

    -- A fact can move here from a fork that replayed it.
    touched := subject || ARRAY(SELECT DISTINCT session FROM rowel.facts WHERE key = ANY (keys));

    -- The fuller copy wins, then the better claim, then the first to arrive. A machine may correct its own.
    INSERT INTO rowel.facts AS known
    SELECT key, subject, time, requests, input, output, cache_read, cache_write, cache_write_1h,
           tool_calls, undercounted, unpriced, cost, sender, hold, model
    FROM jsonb_populate_recordset(NULL::rowel.facts, copy->'facts')
    ON CONFLICT (key) DO UPDATE SET
        (session, time, requests, input, output, cache_read, cache_write, cache_write_1h,
         undercounted, unpriced, cost, machine, hold, model) =
        (subject, excluded.time, excluded.requests, excluded.input, excluded.output, excluded.cache_read,
         excluded.cache_write, excluded.cache_write_1h, excluded.undercounted, excluded.unpriced,
         excluded.cost, sender, excluded.hold, excluded.model)
    WHERE known IS DISTINCT FROM excluded
      AND (excluded.input + excluded.output + excluded.cache_read + excluded.cache_write,
           -excluded.hold, known.machine = sender)
        > (known.input + known.output + known.cache_read + known.cache_write, -known.hold, false);

    DELETE FROM rowel.quarter_hours WHERE session = ANY (touched);
    INSERT INTO rowel.quarter_hours
    SELECT session, time - time % 900000, sum(requests), sum(input), sum(output), sum(cache_read),
           sum(cache_write), sum(cache_write_1h), sum(tool_calls), sum(undercounted), sum(unpriced),
           sum(cost), machine, model
    FROM rowel.facts WHERE session = ANY (touched) GROUP BY session, 2, machine, model;

    -- Findings come from reading a session whole, so a copy that lacks some of it has no say in them.
    IF EXISTS (SELECT key FROM rowel.facts WHERE session = subject EXCEPT SELECT unnest(keys)) THEN
        RETURN;
    END IF;
    DELETE FROM rowel.findings WHERE session = subject AND (key, kind) NOT IN
        (SELECT key, kind FROM jsonb_populate_recordset(NULL::rowel.findings, copy->'findings'));
    INSERT INTO rowel.findings
    SELECT key, subject, min(time), sum(tokens), sum(cost), sum(milliseconds), sender, kind
    FROM jsonb_populate_recordset(NULL::rowel.findings, copy->'findings') GROUP BY key, kind
    ON CONFLICT (key, kind) DO UPDATE SET
        (tokens, cost, milliseconds) = (excluded.tokens, excluded.cost, excluded.milliseconds);
END
$$;

CREATE VIEW rowel.usage AS
SELECT to_timestamp(time / 1000) AS time, user_name, machines.name AS machine, source, project, model,
       session, requests, input AS input_tokens, output AS output_tokens, cache_read AS cache_read_tokens,
       cache_write AS cache_write_tokens, tool_calls, cost / 1e12 AS cost_usd, unpriced AS unpriced_requests
FROM rowel.quarter_hours
LEFT JOIN rowel.machines ON machines.id = machine
LEFT JOIN rowel.sessions ON sessions.id = session;

CREATE VIEW rowel.waste AS
SELECT to_timestamp(time / 1000) AS time, user_name, machines.name AS machine, source, project, kind,
       session, cost / 1e12 AS wasted_usd, milliseconds AS wasted_ms, tokens AS wasted_tokens
FROM rowel.findings
LEFT JOIN rowel.machines ON machines.id = machine
LEFT JOIN rowel.sessions ON sessions.id = session;

CREATE VIEW rowel.pushes AS SELECT user_name, name AS machine, pushed AS last_push FROM rowel.machines;
