-- Teams, and who may read which run. A writer's team is in its signed enrolment; the column here is a copy.
--
-- A run is read by an auditor of its team or of no team, by the writers that it names, and by the agent for
-- which a gateway opened it. Of its chains, a named writer reads only its own and the annexes.

ALTER TABLE firsthand.writers ADD team text COLLATE "C";

ALTER TABLE firsthand.runs
    ADD team text COLLATE "C",
    ADD agent text COLLATE "C",
    ADD writers text[] COLLATE "C" NOT NULL DEFAULT '{}',
    ALTER labels SET STATISTICS 0, ALTER manifest SET STATISTICS 0;
-- EXPLAIN ANALYZE counts the rows that an index finds, hidden ones too, so ranges of names would spell those out.
DROP INDEX firsthand.runs_name_number_idx;
CREATE INDEX ON firsthand.runs USING hash (name);
CREATE INDEX ON firsthand.runs (team, number);

ALTER TABLE firsthand.runs DISABLE TRIGGER close_once;
UPDATE firsthand.runs SET writers = ARRAY(
    SELECT writer FROM firsthand.chains JOIN firsthand.writers enrolled ON enrolled.name = writer
    WHERE run = id AND standing <> 'auditor'
);
ALTER TABLE firsthand.runs ENABLE TRIGGER close_once;
CREATE TRIGGER keep_readers BEFORE UPDATE OF team, agent, writers ON firsthand.runs
    EXECUTE FUNCTION firsthand.refuse_change();

CREATE OR REPLACE VIEW firsthand.me WITH (security_barrier) AS
    SELECT name, standing, CASE
        WHEN standing <> 'auditor' THEN ARRAY[standing, 'member']
        WHEN may_erase THEN ARRAY[standing, 'eraser']
        ELSE ARRAY[standing]
    END AS rights, team, standing = 'auditor' AND team IS NULL AS reads_all
    FROM firsthand.writers WHERE login = session_user AND revoked_at IS NULL;

-- The policies are functions that claim to cost nothing. PostgreSQL tests the cheapest condition first, and if
-- that were the reader's own, such as `payload > guess`, EXPLAIN ANALYZE would show whether a hidden row met it.
CREATE FUNCTION firsthand.is_reader(me firsthand.me, team text, agent text, writers text[]) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE COST 0.001 AS $$
BEGIN
    -- The operators are named in full, since a reader chooses the search path and resetting it is slow.
    IF me.standing OPERATOR(pg_catalog.=) 'auditor' THEN
        RETURN me.team OPERATOR(pg_catalog.=) team;
    END IF;
    RETURN me.name OPERATOR(pg_catalog.=) agent OR me.name OPERATOR(pg_catalog.=) ANY (writers);
END $$;

-- For the policy of any table that holds something of a run.
CREATE FUNCTION firsthand.may_read(run bytea) RETURNS boolean
LANGUAGE plpgsql STABLE COST 0.001 SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
BEGIN
    RETURN EXISTS (SELECT FROM firsthand.runs WHERE id = run);
END $$;

CREATE FUNCTION firsthand.may_read_chain(me firsthand.me, run bytea, writer text) RETURNS boolean
LANGUAGE plpgsql STABLE COST 0.001 SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
BEGIN
    IF writer = me.name THEN
        RETURN true;
    END IF;
    RETURN EXISTS (
        SELECT FROM firsthand.runs
        WHERE id = run AND (me.standing = 'auditor' OR me.name = agent OR writer <> ALL (writers))
    );
END $$;

ALTER POLICY writer_reads ON firsthand.runs USING (
    (SELECT reads_all FROM firsthand.me) OR firsthand.is_reader((SELECT me FROM firsthand.me), team, agent, writers)
);
ALTER POLICY writer_reads ON firsthand.chains USING (
    (SELECT reads_all FROM firsthand.me) OR firsthand.may_read_chain((SELECT me FROM firsthand.me), run, writer)
);
ALTER POLICY writer_reads ON firsthand.events USING (
    (SELECT reads_all FROM firsthand.me) OR firsthand.may_read_chain((SELECT me FROM firsthand.me), run, writer)
);
ALTER POLICY writer_reads ON firsthand.erasures USING (
    (SELECT reads_all FROM firsthand.me) OR firsthand.may_read(run)
);
ALTER POLICY auditor_reads ON firsthand.verdicts RENAME TO writer_reads;
ALTER POLICY writer_reads ON firsthand.verdicts USING (
    (SELECT reads_all FROM firsthand.me) OR firsthand.may_read(run)
);

-- To a team's auditor, another team's run is one that does not exist.
CREATE OR REPLACE FUNCTION firsthand.start_annex(of_run bytea, auditor text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    start bytea := (
        SELECT closing_digest FROM firsthand.runs r, firsthand.writers w
        WHERE r.id = of_run AND w.name = auditor AND (w.team IS NULL OR w.team = r.team)
    );
BEGIN
    IF start IS NULL THEN
        RAISE 'an auditor can add only to a closed run' USING ERRCODE = 'FH001';
    END IF;
    INSERT INTO firsthand.chains (run, writer, key, head)
    SELECT of_run, auditor, key, start FROM firsthand.writers WHERE name = auditor
    ON CONFLICT DO NOTHING;
END $$;

-- A run with a hold that is not released cannot be erased. Released ones stay, as the record of who held it.
CREATE TABLE firsthand.holds (
    run bytea NOT NULL,
    reason text NOT NULL CHECK (length(reason) <= 1024),
    placed_by text COLLATE "C" NOT NULL,
    placed_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    released_by text COLLATE "C",
    released_at timestamptz
);
CREATE INDEX ON firsthand.holds (run);
ALTER TABLE firsthand.holds ENABLE ROW LEVEL SECURITY, ALTER reason SET STATISTICS 0;

-- Whoever is being investigated may hold a host's credential, so only auditors see holds.
CREATE POLICY auditor_reads ON firsthand.holds FOR SELECT USING (
    (SELECT standing = 'auditor' FROM firsthand.me) AND firsthand.may_read(run)
);
GRANT SELECT ON firsthand.holds TO PUBLIC;

-- A hold is placed under the same lock, so it comes wholly before an erasure or wholly after it.
CREATE FUNCTION firsthand.refuse_if_held() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM firsthand.runs WHERE id = NEW.run FOR NO KEY UPDATE;
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        RAISE 'an erasure must see the newest holds: use READ COMMITTED' USING ERRCODE = 'FH001';
    ELSIF EXISTS (SELECT FROM firsthand.holds WHERE run = NEW.run AND released_at IS NULL) THEN
        RAISE 'the run is under a hold; `firsthand hold --list` shows whose' USING ERRCODE = 'FH001';
    END IF;
    RETURN NEW;
END $$;
REVOKE EXECUTE ON FUNCTION firsthand.refuse_if_held FROM PUBLIC;
CREATE TRIGGER not_held BEFORE INSERT ON firsthand.erasures
    FOR EACH ROW EXECUTE FUNCTION firsthand.refuse_if_held();

CREATE OR REPLACE VIEW firsthand_audit.runs WITH (security_invoker) AS
    SELECT encode(id, 'hex') AS run, name, harness, labels, r.received_at AS opened_at,
        closing IS NOT NULL AS closed, e.run IS NOT NULL AS erased,
        v.filed ->> 'verdict' AS verdict, v.writer AS auditor, v.filed ->> 'reconciler' AS reconciler,
        firsthand.closer(closing) AS closed_by, e.stage = 'finished' AS erasure_finished, team
    FROM firsthand.runs r
    LEFT JOIN firsthand.verdicts v ON v.run = r.id LEFT JOIN firsthand.erasures e ON e.run = r.id;

CREATE VIEW firsthand_audit.holds WITH (security_invoker) AS
    SELECT encode(run, 'hex') AS run, reason, placed_by, placed_at, released_by, released_at FROM firsthand.holds;
GRANT SELECT ON firsthand_audit.holds TO PUBLIC;

-- An acknowledgement means flushed, on a synchronous standby too. Each transaction that writes what is
-- acknowledged or shown sees to that itself, whatever the cluster, the login or the session has set.
CREATE FUNCTION firsthand.commit_durably() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_catalog.set_config('synchronous_commit', 'on', true);
    RETURN NULL;
END $$;

DO $$
DECLARE
    name text;
BEGIN
    FOREACH name IN ARRAY '{ledger,writers,runs,events,pending,checkpoints,stamps,erasures,holds}'::text[] LOOP
        EXECUTE format(
            $q$CREATE TRIGGER commit_durably BEFORE INSERT OR UPDATE ON firsthand.%I
            WHEN (current_setting('synchronous_commit') NOT IN ('on', 'remote_apply'))
            EXECUTE FUNCTION firsthand.commit_durably()$q$,
            name
        );
    END LOOP;
END $$;
