-- The index of runs: what auditors have read out of verified runs. It is no evidence, and no hash covers it.

-- A row for every run, so that those without an entry are found without looking at the others.
CREATE TABLE firsthand.index_states (
    run bytea PRIMARY KEY,
    format integer NOT NULL DEFAULT 0,  -- of its entry, or 0
    erased boolean NOT NULL DEFAULT false
);
CREATE INDEX ON firsthand.index_states (format);

-- An entry holds a run's text, so entries go on shelves too, and an erasure rewrites only one (storage/shelves.py).
CREATE TABLE firsthand.index_entries (
    run bytea PRIMARY KEY,
    format integer NOT NULL CHECK (format > 0),
    size integer NOT NULL,
    tokens bigint[] NOT NULL,
    summary jsonb NOT NULL CHECK (jsonb_typeof(summary) = 'object'),
    commands jsonb NOT NULL CHECK (jsonb_typeof(commands) = 'array'),
    files jsonb NOT NULL CHECK (jsonb_typeof(files) = 'array'),
    model_calls jsonb NOT NULL CHECK (jsonb_typeof(model_calls) = 'array')
) PARTITION BY RANGE (run);

DO $$
DECLARE
    name text;
BEGIN
    FOR shelf IN 0..15 LOOP
        name := 'firsthand.index_entries_' || to_char(shelf, 'FM00');
        EXECUTE format(
            'CREATE TABLE %s PARTITION OF firsthand.index_entries FOR VALUES FROM (%s) TO (%s)',
            name,
            CASE shelf WHEN 0 THEN 'MINVALUE' ELSE quote_literal(set_byte('\x00', 0, shelf * 16)) END,
            CASE shelf WHEN 15 THEN 'MAXVALUE' ELSE quote_literal(set_byte('\x00', 0, shelf * 16 + 16)) END
        );
        -- The table's policies do not bind a statement that names a shelf, so a shelf admits none.
        EXECUTE format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY', name);
    END LOOP;
END $$;

-- A list of pending insertions would have to be read by every search.
CREATE INDEX ON firsthand.index_entries USING gin (tokens) WITH (fastupdate = off);
-- A sample kept for the planner would outlive an erasure.
ALTER TABLE firsthand.index_entries
    ALTER tokens SET STATISTICS 0, ALTER summary SET STATISTICS 0, ALTER commands SET STATISTICS 0,
    ALTER files SET STATISTICS 0, ALTER model_calls SET STATISTICS 0;

ALTER TABLE firsthand.index_states ENABLE ROW LEVEL SECURITY;
ALTER TABLE firsthand.index_entries ENABLE ROW LEVEL SECURITY;

CREATE POLICY writer_reads ON firsthand.index_states FOR SELECT USING (
    (SELECT reads_all FROM firsthand.me) OR firsthand.may_read(run)
);
CREATE POLICY writer_reads ON firsthand.index_entries FOR SELECT USING (
    (SELECT reads_all FROM firsthand.me) OR firsthand.may_read(run)
);
CREATE POLICY auditor_adds ON firsthand.index_entries FOR INSERT WITH CHECK (
    (SELECT standing = 'auditor' FROM firsthand.me) AND firsthand.may_read(run)
);
CREATE POLICY auditor_replaces ON firsthand.index_entries FOR UPDATE USING (
    (SELECT standing = 'auditor' FROM firsthand.me) AND firsthand.may_read(run)
);
CREATE POLICY auditor_removes ON firsthand.index_entries FOR DELETE USING (
    (SELECT standing = 'auditor' FROM firsthand.me) AND firsthand.may_read(run)
);
GRANT SELECT ON firsthand.index_states TO PUBLIC;
GRANT SELECT, INSERT, DELETE, UPDATE (format, size, tokens, summary, commands, files, model_calls)
    ON firsthand.index_entries TO PUBLIC;

-- For the server's own login. Without the setting, a shelf that has no statistics may be scanned.
CREATE FUNCTION firsthand.runs_with(wanted bigint[], any_one boolean) RETURNS SETOF bytea
LANGUAGE sql STABLE SET enable_seqscan = off SET jit = off AS $$
    -- A hundred at a time, because a GIN scan costs the square of its keys. OFFSET keeps each a scan of its own.
    SELECT DISTINCT run FROM generate_series(1, cardinality(wanted), 100) first, LATERAL (
        SELECT run FROM firsthand.index_entries WHERE tokens && wanted[first:first + 99] OFFSET 0
    ) found WHERE any_one
    UNION ALL
    SELECT run FROM firsthand.index_entries WHERE NOT any_one AND tokens @> wanted
$$;

CREATE FUNCTION firsthand.await_entry() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO firsthand.index_states (run) VALUES (NEW.id);
    RETURN NULL;
END $$;

-- The lock on the run's state puts an entry wholly before an erasure, which then removes it, or refuses it.
CREATE FUNCTION firsthand.note_entry() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF TG_OP = 'DELETE' THEN
        UPDATE firsthand.index_states SET format = 0 WHERE run = OLD.run;
        RETURN NULL;
    END IF;
    UPDATE firsthand.index_states SET format = NEW.format
    WHERE run = NEW.run AND NOT erased AND EXISTS (SELECT FROM firsthand.runs WHERE id = NEW.run AND closing IS NOT NULL);
    IF NOT FOUND THEN
        RAISE 'only a run that is closed and not erased can be indexed' USING ERRCODE = 'FH001';
    END IF;
    RETURN NULL;
END $$;

CREATE FUNCTION firsthand.erase_entry() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE firsthand.index_states SET format = 0, erased = true WHERE run = NEW.run;
    DELETE FROM firsthand.index_entries WHERE run = NEW.run;
    RETURN NULL;
END $$;

REVOKE EXECUTE ON FUNCTION firsthand.runs_with, firsthand.await_entry, firsthand.note_entry, firsthand.erase_entry
    FROM PUBLIC;

CREATE TRIGGER await_entry AFTER INSERT ON firsthand.runs FOR EACH ROW EXECUTE FUNCTION firsthand.await_entry();
CREATE TRIGGER note_entry AFTER INSERT OR UPDATE OR DELETE ON firsthand.index_entries
    FOR EACH ROW EXECUTE FUNCTION firsthand.note_entry();
CREATE TRIGGER erase_entry AFTER INSERT ON firsthand.erasures
    FOR EACH ROW EXECUTE FUNCTION firsthand.erase_entry();

INSERT INTO firsthand.index_states (run, erased)
SELECT id, EXISTS (SELECT FROM firsthand.erasures WHERE run = id) FROM firsthand.runs;

CREATE VIEW firsthand_audit.commands WITH (security_invoker) AS
    SELECT encode(run, 'hex') AS run, to_timestamp(time_us / 1e6) AS started_at, source, command, cwd, exit_code
    FROM firsthand.index_entries, jsonb_to_recordset(commands)
        AS (time_us bigint, source text, command text, cwd text, exit_code integer);

CREATE VIEW firsthand_audit.files WITH (security_invoker) AS
    SELECT encode(run, 'hex') AS run, to_timestamp(time_us / 1e6) AS first_at, action, path
    FROM firsthand.index_entries, jsonb_to_recordset(files) AS (time_us bigint, action text, path text);

CREATE VIEW firsthand_audit.model_calls WITH (security_invoker) AS
    SELECT encode(run, 'hex') AS run, to_timestamp(time_us / 1e6) AS sent_at, api, model, requested_model, outcome,
        input_tokens, output_tokens, cached_tokens
    FROM firsthand.index_entries, jsonb_to_recordset(model_calls) AS (
        time_us bigint, api text, model text, requested_model text, outcome text,
        input_tokens bigint, output_tokens bigint, cached_tokens bigint
    );

CREATE VIEW firsthand_audit.unindexed_runs WITH (security_invoker) AS
    SELECT encode(run, 'hex') AS run, erased FROM firsthand.index_states WHERE format = 0;

GRANT SELECT ON firsthand_audit.commands, firsthand_audit.files, firsthand_audit.model_calls,
    firsthand_audit.unindexed_runs TO PUBLIC;
