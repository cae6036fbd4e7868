-- Keeps every machine's copy of a fact or finding, so that one machine can withdraw its own and none
-- has to write over another's. All but one of the rows that share a key are `spare`, and never counted.

LOCK rowel.copies;

-- The role that first pushed it.
ALTER TABLE rowel.machines ADD role text;

-- A copy `leads` if it is its session's fullest.
ALTER TABLE rowel.copies ADD project text, ADD leads boolean NOT NULL DEFAULT true;
-- No digest is zero, so each machine sends its sessions once more.
UPDATE rowel.copies SET digest = 0, project = sessions.project FROM rowel.sessions WHERE id = session;
CREATE INDEX ON rowel.copies (session);

ALTER TABLE rowel.facts ADD spare boolean NOT NULL DEFAULT false,
    DROP CONSTRAINT facts_pkey, ADD PRIMARY KEY (key, machine);
ALTER TABLE rowel.findings ADD spare boolean NOT NULL DEFAULT false,
    DROP CONSTRAINT findings_pkey, ADD PRIMARY KEY (key, kind, machine);

-- Until it says otherwise, a machine that sent a session is presumed to hold all of it. Such a fact has
-- the weakest `hold`, 127.
INSERT INTO rowel.facts
SELECT key, session, time, requests, input, output, cache_read, cache_write, cache_write_1h, tool_calls,
       undercounted, unpriced, cost, copies.machine, 127, model, true
FROM rowel.facts JOIN rowel.copies USING (session) WHERE copies.machine <> facts.machine;
INSERT INTO rowel.findings
SELECT key, session, time, tokens, cost, milliseconds, copies.machine, kind, true
FROM rowel.findings JOIN rowel.copies USING (session) WHERE copies.machine <> findings.machine;

-- The number of a machine that the caller may push as. A role that can write the tables may push as any.
CREATE FUNCTION rowel.admit(from_user text, from_machine text) RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    caller text := coalesce(nullif(current_setting('role'), 'none'), session_user);
    sender rowel.machines;
BEGIN
    IF NOT has_table_privilege(caller, 'rowel.machines', 'INSERT') THEN
        RAISE insufficient_privilege USING MESSAGE = format('the role %s may not push', caller);
    END IF;
    -- Two machines may send the same facts, so writers take turns. Readers never wait.
    LOCK rowel.copies IN SHARE ROW EXCLUSIVE MODE;

    UPDATE rowel.machines SET pushed = now(), role = coalesce(role, caller)
    WHERE (user_name, name) = (from_user, from_machine) RETURNING * INTO sender;
    IF NOT FOUND THEN
        INSERT INTO rowel.machines (user_name, name, pushed, role)
        VALUES (from_user, from_machine, now(), caller) RETURNING * INTO sender;
    END IF;
    IF sender.role <> caller AND NOT has_table_privilege(caller, 'rowel.facts', 'DELETE') THEN
        RAISE invalid_role_specification
        USING MESSAGE = format('%s on %s belongs to the role %s', from_user, from_machine, sender.role);
    END IF;
    RETURN sender.id;
END
$$;

-- Brings a machine's own rows of a session up to date.
CREATE FUNCTION rowel.store(sender integer, subject bigint, keys bigint[], copy jsonb) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO rowel.sessions VALUES (subject, copy->>'source', copy->>'project')
    ON CONFLICT (id) DO NOTHING;
    INSERT INTO rowel.copies VALUES (sender, subject, (copy->'digest')::bigint, copy->>'project')
    ON CONFLICT (machine, session) DO UPDATE SET (digest, project) = (excluded.digest, excluded.project);

    -- A history that was built again from the remaining logs may know less than was pushed.
    INSERT INTO rowel.facts AS known
    SELECT key, subject, time, requests, input, output, cache_read, cache_write, cache_write_1h,
           tool_calls, undercounted, unpriced, cost, sender, hold, model,
           EXISTS (SELECT FROM rowel.facts WHERE key = sent.key OFFSET 0)  -- or it may hash the table
    FROM jsonb_populate_recordset(NULL::rowel.facts, copy->'facts') sent
    ON CONFLICT (key, machine) DO UPDATE SET
        (session, time, requests, input, output, cache_read, cache_write, cache_write_1h,
         undercounted, unpriced, cost, hold, model) =
        (subject, excluded.time, excluded.requests, excluded.input, excluded.output, excluded.cache_read,
         excluded.cache_write, excluded.cache_write_1h, excluded.undercounted, excluded.unpriced,
         excluded.cost, excluded.hold, excluded.model)
    WHERE (known.session, known.time, known.requests, known.input, known.output, known.cache_read,
           known.cache_write, known.cache_write_1h, known.undercounted, known.unpriced, known.cost,
           known.hold, known.model)
       <> (subject, excluded.time, excluded.requests, excluded.input, excluded.output, excluded.cache_read,
           excluded.cache_write, excluded.cache_write_1h, excluded.undercounted, excluded.unpriced,
           excluded.cost, excluded.hold, excluded.model)
      AND (excluded.input + excluded.output + excluded.cache_read + excluded.cache_write, -excluded.hold)
       >= (known.input + known.output + known.cache_read + known.cache_write, -known.hold);

    -- Findings come from reading a session whole, so a copy that lacks some of it has no say in them.
    IF EXISTS (SELECT key FROM rowel.facts WHERE (session, machine) = (subject, sender)
               EXCEPT SELECT unnest(keys)) THEN
        RETURN;
    END IF;
    DELETE FROM rowel.findings WHERE (session, machine) = (subject, sender) AND (key, kind) NOT IN
        (SELECT key, kind FROM jsonb_populate_recordset(NULL::rowel.findings, copy->'findings'));
    INSERT INTO rowel.findings
    SELECT key, subject, min(time), sum(tokens), sum(cost), sum(milliseconds), sender, kind,
           EXISTS (SELECT FROM rowel.findings WHERE (key, kind) = (sent.key, sent.kind) OFFSET 0)
    FROM jsonb_populate_recordset(NULL::rowel.findings, copy->'findings') sent GROUP BY key, kind
    ON CONFLICT (key, kind, machine) DO UPDATE SET
        (session, tokens, cost, milliseconds) = (subject, excluded.tokens, excluded.cost, excluded.milliseconds);
END
$$;

-- Chooses the copies that count, and derives the rest from them.
CREATE FUNCTION rowel.recount(keys bigint[], touched bigint[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    -- The fuller copy wins, then the better claim, then the one that counts already.
    UPDATE rowel.facts SET spare = NOT spare WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM (
            SELECT ctid, spare, row_number() OVER (
                PARTITION BY key ORDER BY input + output + cache_read + cache_write DESC, hold, spare, machine
            ) AS place
            FROM rowel.facts WHERE key = ANY (keys)) ranked
        WHERE spare = (place = 1)));

    DELETE FROM rowel.quarter_hours WHERE session = ANY (touched);
    INSERT INTO rowel.quarter_hours
    SELECT session, time - time % 900000, sum(requests), sum(input), sum(output), sum(cache_read),
           sum(cache_write), sum(cache_write_1h), sum(tool_calls), sum(undercounted), sum(unpriced),
           sum(cost), machine, model
    FROM rowel.facts WHERE session = ANY (touched) AND NOT spare GROUP BY session, 2, machine, model;

    UPDATE rowel.copies SET leads = NOT leads WHERE session = ANY (touched) AND leads <> (machine = (
        SELECT machine FROM rowel.facts WHERE session = copies.session
        GROUP BY machine ORDER BY count(*) DESC, count(*) FILTER (WHERE spare), machine LIMIT 1));

    -- A session has the findings of its leading copy, and shares some with its forks.
    UPDATE rowel.findings SET spare = NOT spare WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM (
            SELECT findings.ctid, spare, leads,
                   row_number() OVER (PARTITION BY key, kind ORDER BY leads DESC, tokens DESC, spare, machine) AS place
            FROM rowel.findings JOIN rowel.copies USING (machine, session)
            WHERE key = ANY (ARRAY(SELECT key FROM rowel.findings WHERE session = ANY (touched)))) ranked
        WHERE spare = (leads AND place = 1)));

    DELETE FROM rowel.sessions
    WHERE id = ANY (touched) AND NOT EXISTS (SELECT FROM rowel.copies WHERE session = id);
    -- A remote, which has a slash, names a project better than a folder does.
    UPDATE rowel.sessions SET project = best.project
    FROM (SELECT DISTINCT ON (session) session, project FROM rowel.copies WHERE session = ANY (touched)
          ORDER BY session, project NOT LIKE '%/%', project = '', leads DESC, machine) best
    WHERE id = ANY (touched) AND id = session AND sessions.project <> best.project;
END
$$;

-- Takes a machine's copy of one session, or the keys that it has `forgotten` of one. Only this function
-- writes with its owner's rights. Plans are cached, and a scan that suits the empty tables of a first
-- push would make the rest of that push quadratic.
CREATE OR REPLACE FUNCTION rowel.receive(from_user text, from_machine text, copy jsonb) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_hashjoin = off SET enable_mergejoin = off SET jit = off AS $$
DECLARE
    sender  integer := rowel.admit(from_user, from_machine);
    subject bigint := copy->'id';
    sent    bigint[] := ARRAY(SELECT (fact->'key')::bigint FROM jsonb_array_elements(copy->'facts') fact);
    -- The machine's word also ends what was presumed of it.
    dropped bigint[] := ARRAY(
        SELECT jsonb_array_elements(copy->'forgotten')::bigint UNION
        SELECT key FROM rowel.facts WHERE (session, machine) = (subject, sender) AND hold = 127);
    -- A fact can move between a session and a fork that replayed it.
    touched bigint[] := subject || ARRAY(SELECT DISTINCT session FROM rowel.facts WHERE key = ANY (sent || dropped));
    emptied bigint;
BEGIN
    IF dropped <> '{}' THEN
        DELETE FROM rowel.facts WHERE key = ANY (dropped) AND machine = sender;
        DELETE FROM rowel.findings WHERE (session, machine) = (subject, sender);
    END IF;
    IF copy ? 'facts' THEN
        PERFORM rowel.store(sender, subject, sent, copy);
    END IF;
    FOREACH emptied IN ARRAY touched LOOP
        CONTINUE WHEN emptied = subject AND copy ? 'facts'
                   OR EXISTS (SELECT FROM rowel.facts WHERE (session, machine) = (emptied, sender));
        DELETE FROM rowel.copies WHERE (session, machine) = (emptied, sender);
        DELETE FROM rowel.findings WHERE (session, machine) = (emptied, sender);
    END LOOP;
    PERFORM rowel.recount(sent || dropped, touched);
END
$$;

CREATE OR REPLACE VIEW rowel.waste AS
SELECT to_timestamp(time / 1000) AS time, user_name, machines.name AS machine, source, project, kind,
       session, cost / 1e12 AS wasted_usd, milliseconds AS wasted_ms, tokens AS wasted_tokens
FROM rowel.findings
LEFT JOIN rowel.machines ON machines.id = machine
LEFT JOIN rowel.sessions ON sessions.id = session
WHERE NOT spare;

CREATE OR REPLACE VIEW rowel.pushes AS
SELECT user_name, name AS machine, pushed AS last_push, role FROM rowel.machines;
