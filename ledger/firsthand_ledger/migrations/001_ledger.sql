-- Writers, runs and their chains. The rules here hold for anyone who connects, not only for the server.
--
-- Only enrolled logins are granted the schema, so PUBLIC below means "any enrolled writer". A group role
-- would be shared by every ledger in the cluster.

CREATE TABLE firsthand.ledger (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    origin text NOT NULL,
    embedded boolean NOT NULL,
    -- The first key of each line, and the one in use.
    first_log_key bytea,
    log_key bytea,
    first_enrolment_key bytea,
    enrolment_key bytea
);

CREATE TABLE firsthand.writers (
    name text COLLATE "C" PRIMARY KEY,
    login name NOT NULL UNIQUE,
    standing text NOT NULL CHECK (standing IN ('harness', 'model', 'environment', 'auditor')),
    key bytea NOT NULL,
    may_erase boolean NOT NULL CHECK (standing = 'auditor' OR NOT may_erase),
    generation integer NOT NULL,
    token_digest bytea NOT NULL,
    enrolled_at timestamptz NOT NULL DEFAULT now(),
    revoked_at timestamptz,
    -- NULL leaves a limit to the server's default.
    max_event_bytes bigint,
    max_events_per_second bigint,
    max_bytes_per_second bigint
);

-- The columns beside `manifest` and `closing` are an index for searching; readers believe only those two.
CREATE TABLE firsthand.runs (
    id bytea PRIMARY KEY CHECK (length(id) = 32),
    number bigint GENERATED ALWAYS AS IDENTITY UNIQUE,
    manifest bytea NOT NULL,
    name text NOT NULL,
    harness text NOT NULL,
    labels jsonb NOT NULL,
    opened_us bigint NOT NULL,
    received_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    closing bytea,
    closing_digest bytea CHECK ((closing IS NULL) = (closing_digest IS NULL))
);
CREATE INDEX ON firsthand.runs (name, number);
CREATE INDEX ON firsthand.runs (id) WHERE closing IS NULL;

-- One row for each writer that a run names, and for each annex. Its lock is the only one an append takes.
CREATE TABLE firsthand.chains (
    run bytea REFERENCES firsthand.runs,
    writer text COLLATE "C" REFERENCES firsthand.writers,
    key bytea NOT NULL,
    seq bigint NOT NULL DEFAULT 0,
    head bytea NOT NULL,
    finished boolean NOT NULL DEFAULT false,
    PRIMARY KEY (run, writer)
) WITH (fillfactor = 50);

CREATE TABLE firsthand.events (
    run bytea NOT NULL,
    writer text COLLATE "C" NOT NULL,
    seq bigint NOT NULL,
    kind text COLLATE "C" NOT NULL,
    time_us bigint NOT NULL,
    received_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    prev bytea NOT NULL,
    commitment bytea NOT NULL,
    hash bytea NOT NULL,
    signature bytea,
    salt bytea,
    payload bytea,
    PRIMARY KEY (run, writer, seq)
);
-- Large payloads come compressed, and a sample kept for the planner would outlive an erasure.
ALTER TABLE firsthand.events
    ALTER payload SET STORAGE EXTERNAL, ALTER payload SET STATISTICS 0, ALTER salt SET STATISTICS 0;

-- What waits for the sealer: a leaf as it will be logged, or the head of an annex.
CREATE TABLE firsthand.pending (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    run bytea,
    leaf bytea,
    writer text,
    seq bigint,
    head bytea,
    queued_at timestamptz NOT NULL DEFAULT now()
);

-- The session's login decides, not the current role: a shared login with SET ROLE isolates nobody.
CREATE VIEW firsthand.me WITH (security_barrier) AS
    SELECT name, standing, CASE
        WHEN standing <> 'auditor' THEN ARRAY[standing, 'member']
        WHEN may_erase THEN ARRAY[standing, 'eraser']
        ELSE ARRAY[standing]
    END AS rights
    FROM firsthand.writers WHERE login = session_user AND revoked_at IS NULL;

CREATE FUNCTION firsthand.right_to_write(kind text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE
    WHEN kind IN ('end', 'gap') THEN 'member'
    WHEN starts_with(kind, 'model.') THEN 'model'
    WHEN starts_with(kind, 'env.') THEN 'environment'
    WHEN kind = 'audit.erasure' THEN 'eraser'
    WHEN starts_with(kind, 'audit.') THEN 'auditor'
    ELSE 'harness'
END;

ALTER TABLE firsthand.runs ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
ALTER TABLE firsthand.chains ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
ALTER TABLE firsthand.events ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;

-- The server's own login keeps runs and heads, but no policy lets it add an event.
CREATE POLICY server_keeps ON firsthand.runs TO CURRENT_USER USING (true);
CREATE POLICY server_keeps ON firsthand.chains TO CURRENT_USER USING (true);
CREATE POLICY server_reads ON firsthand.events FOR SELECT TO CURRENT_USER USING (true);
CREATE POLICY server_erases ON firsthand.events FOR UPDATE TO CURRENT_USER USING (true);

CREATE POLICY writer_reads ON firsthand.chains FOR SELECT USING (
    writer = (SELECT name FROM firsthand.me) OR (SELECT standing FROM firsthand.me) = 'auditor'
);
CREATE POLICY writer_reads ON firsthand.events FOR SELECT USING (
    writer = (SELECT name FROM firsthand.me) OR (SELECT standing FROM firsthand.me) = 'auditor'
);
-- OFFSET 0 keeps the planner from hashing all of a writer's chains for each statement.
CREATE POLICY writer_reads ON firsthand.runs FOR SELECT USING (
    (SELECT standing FROM firsthand.me) = 'auditor'
    OR EXISTS (SELECT FROM firsthand.chains WHERE run = runs.id OFFSET 0)
);
-- That the run names the writer is left to the trigger, which asks once a batch and not once a row.
CREATE POLICY writer_appends ON firsthand.events FOR INSERT WITH CHECK (
    writer = (SELECT name FROM firsthand.me)
    AND firsthand.right_to_write(kind) = ANY ((SELECT rights FROM firsthand.me)::text[])
);

GRANT SELECT ON firsthand.me, firsthand.runs, firsthand.chains, firsthand.events TO PUBLIC;
-- By column, or a writer could backdate `received_at`.
GRANT INSERT (run, writer, seq, kind, time_us, prev, commitment, hash, signature, salt, payload)
    ON firsthand.events TO PUBLIC;

-- The hashes are checked here because a CHECK constraint is parsed and planned anew for each statement, which
-- costs a single event more than storing it. Without the setting, a plan made on a small table stays a scan.
CREATE FUNCTION firsthand.extend_chains() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    span record;
    chain firsthand.chains;
BEGIN
    FOR span IN
        SELECT run, writer, min(seq) AS first, max(seq) AS last, count(*)::int AS size,
            array_agg(prev) AS prevs, array_agg(hash) AS hashes,
            min(seq) FILTER (WHERE kind = 'end') AS end_seq,
            max(seq) FILTER (WHERE length(signature) = 64) AS signed_seq,
            bool_or(starts_with(kind, 'audit.')) AS annex,
            bool_or(kind = 'audit.erasure') AS erases,
            min(seq) FILTER (WHERE sound IS NOT TRUE) AS unsound_seq
        FROM (
            SELECT run, writer, seq, kind, prev, hash, signature,
                length(salt) = 16 AND length(payload) <= 67108864
                AND commitment = sha256('firsthand/payload/v1\000'::bytea || salt || payload)
                AND hash = sha256(
                    'firsthand/event/v1\000'::bytea || run || int4send(octet_length(writer)) || textsend(writer)
                    || prev || int8send(seq) || int8send(time_us) || commitment || textsend(kind)
                ) AS sound
            FROM added ORDER BY run, writer, seq
        ) sorted
        GROUP BY run, writer ORDER BY run, writer
    LOOP
        IF span.unsound_seq IS NOT NULL THEN
            RAISE check_violation USING MESSAGE = format('event %s has a wrong hash or commitment', span.unsound_seq);
        ELSIF span.last - span.first + 1 <> span.size OR span.prevs[2:] <> span.hashes[:span.size - 1] THEN
            RAISE 'events % to % do not follow one another', span.first, span.last USING ERRCODE = 'FH001';
        ELSIF span.end_seq < span.last THEN
            RAISE 'no event may follow the end of a chain' USING ERRCODE = 'FH001';
        END IF;
        IF span.annex THEN
            PERFORM firsthand.start_annex(span.run, span.writer);
        END IF;

        UPDATE firsthand.chains
        SET seq = span.last, head = span.hashes[span.size], finished = span.end_seq IS NOT NULL
        WHERE run = span.run AND writer = span.writer AND seq = span.first - 1 AND head = span.prevs[1]
            AND NOT finished AND (key = '' OR span.signed_seq = span.last);
        IF NOT FOUND THEN
            SELECT * INTO chain FROM firsthand.chains WHERE run = span.run AND writer = span.writer;
            IF NOT FOUND THEN
                RAISE insufficient_privilege USING MESSAGE = 'the run does not name this writer';
            END IF;
            RAISE USING ERRCODE = 'FH001', MESSAGE = CASE
                WHEN chain.finished THEN 'the chain has ended or its run is closed'
                WHEN chain.seq <> span.first - 1
                    THEN format('event %s would leave a gap: the chain has %s', span.first, chain.seq)
                WHEN chain.head <> span.prevs[1]
                    THEN format('event %s would fork the chain: it does not follow the head', span.first)
                ELSE 'a signing writer must sign the last event of each batch'
            END;
        END IF;

        IF span.annex THEN
            INSERT INTO firsthand.pending (run, writer, seq, head)
            VALUES (span.run, span.writer, span.last, span.hashes[span.size]);
        END IF;
        IF span.erases THEN
            UPDATE firsthand.events SET payload = NULL, salt = NULL
            WHERE run = span.run AND payload IS NOT NULL AND NOT starts_with(kind, 'audit.');
        END IF;
    END LOOP;
    RETURN NULL;
END $$;

CREATE FUNCTION firsthand.start_annex(of_run bytea, auditor text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    start bytea := (SELECT closing_digest FROM firsthand.runs WHERE id = of_run);
BEGIN
    IF start IS NULL THEN
        RAISE 'an auditor can add only to a closed run' USING ERRCODE = 'FH001';
    END IF;
    INSERT INTO firsthand.chains (run, writer, key, head)
    SELECT of_run, auditor, key, start FROM firsthand.writers WHERE name = auditor
    ON CONFLICT DO NOTHING;
END $$;

CREATE FUNCTION firsthand.refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE '% is append-only: % refused', TG_TABLE_NAME, TG_OP USING ERRCODE = 'FH002';
END $$;

CREATE FUNCTION firsthand.allow_only_erasure() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    OLD.payload := NULL;
    OLD.salt := NULL;
    IF NEW IS DISTINCT FROM OLD OR starts_with(OLD.kind, 'audit.') OR NOT EXISTS (
        SELECT FROM firsthand.events WHERE run = OLD.run AND kind = 'audit.erasure'
    ) THEN
        RAISE 'events is append-only: UPDATE refused' USING ERRCODE = 'FH002';
    END IF;
    RETURN NEW;
END $$;

CREATE INDEX ON firsthand.events (run, kind, received_at) WHERE kind IN ('audit.erasure', 'audit.verdict');

CREATE TRIGGER extend_chains AFTER INSERT ON firsthand.events
    REFERENCING NEW TABLE AS added FOR EACH STATEMENT EXECUTE FUNCTION firsthand.extend_chains();
CREATE TRIGGER only_erasure BEFORE UPDATE ON firsthand.events
    FOR EACH ROW EXECUTE FUNCTION firsthand.allow_only_erasure();
CREATE TRIGGER append_only BEFORE DELETE OR TRUNCATE ON firsthand.events
    EXECUTE FUNCTION firsthand.refuse_change();
CREATE TRIGGER append_only BEFORE DELETE OR TRUNCATE ON firsthand.chains
    EXECUTE FUNCTION firsthand.refuse_change();
CREATE TRIGGER append_only BEFORE DELETE OR TRUNCATE ON firsthand.writers
    EXECUTE FUNCTION firsthand.refuse_change();
CREATE TRIGGER append_only
    BEFORE DELETE OR TRUNCATE OR UPDATE OF id, number, manifest, name, harness, labels, opened_us, received_at
    ON firsthand.runs EXECUTE FUNCTION firsthand.refuse_change();
CREATE TRIGGER close_once BEFORE UPDATE ON firsthand.runs
    FOR EACH ROW WHEN (OLD.closing IS NOT NULL) EXECUTE FUNCTION firsthand.refuse_change();

-- A writer could otherwise hang this function on a temporary table of its own, and move a head with it.
REVOKE EXECUTE ON FUNCTION firsthand.extend_chains, firsthand.start_annex FROM PUBLIC;
