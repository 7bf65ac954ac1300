-- The shelves become `events`, with the rules that it had. Erasures and verdicts get tables of their own, so
-- that listing runs opens no shelf. Like `chains`, those are bookkeeping: a verifier believes only the events.

ALTER TABLE firsthand.shelved_events RENAME TO events;
ALTER TABLE firsthand.events ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;

CREATE POLICY server_reads ON firsthand.events FOR SELECT TO CURRENT_USER USING (true);
CREATE POLICY server_erases ON firsthand.events FOR UPDATE TO CURRENT_USER USING (true);
CREATE POLICY writer_reads ON firsthand.events FOR SELECT USING (
    writer = (SELECT name FROM firsthand.me) OR (SELECT standing FROM firsthand.me) = 'auditor'
);
CREATE POLICY writer_appends ON firsthand.events FOR INSERT WITH CHECK (
    writer = (SELECT name FROM firsthand.me)
    AND firsthand.right_to_write(kind) = ANY ((SELECT rights FROM firsthand.me)::text[])
);
GRANT SELECT ON firsthand.events TO PUBLIC;
GRANT INSERT (run, writer, seq, kind, time_us, prev, commitment, hash, signature, salt, payload)
    ON firsthand.events TO PUBLIC;

-- How far each erasure has got (storage/scrubbing.py). The row's `xmin` says which transaction reached the stage.
CREATE TABLE firsthand.erasures (
    run bytea PRIMARY KEY,
    stage text NOT NULL CHECK (stage IN ('recorded', 'emptied', 'rewritten', 'finished')),
    rewritten_at pg_lsn  -- the write-ahead log may hold the run's text up to here
);
CREATE INDEX ON firsthand.erasures (stage) WHERE stage <> 'finished';

-- The verdict that stands on each run: the last one filed, but none replaces another after an erasure.
CREATE TABLE firsthand.verdicts (
    run bytea PRIMARY KEY,
    writer text COLLATE "C" NOT NULL,
    seq bigint NOT NULL,
    received_at timestamptz NOT NULL,
    filed jsonb
);

ALTER TABLE firsthand.erasures ENABLE ROW LEVEL SECURITY;
ALTER TABLE firsthand.verdicts ENABLE ROW LEVEL SECURITY;
CREATE POLICY writer_reads ON firsthand.erasures FOR SELECT USING (
    EXISTS (SELECT FROM firsthand.runs WHERE id = run OFFSET 0)
);
CREATE POLICY auditor_reads ON firsthand.verdicts FOR SELECT USING (
    (SELECT standing FROM firsthand.me) = 'auditor'
);
GRANT SELECT ON firsthand.erasures, firsthand.verdicts TO PUBLIC;

-- PostgreSQL's text cannot hold NUL, and its JSON neither that nor half a surrogate pair. Each becomes U+FFFD.
CREATE OR REPLACE FUNCTION firsthand.as_text(payload bytea) RETURNS text LANGUAGE plpgsql IMMUTABLE STRICT AS $$
DECLARE
    escaped text;
    decoded text;
BEGIN
    IF position('\x00' IN payload) > 0 THEN
        -- chr(1) shields the backslashes, once the payload's own have been written in octal.
        escaped := replace(replace(encode(payload, 'escape'), chr(1), '\001'), '\\', chr(1));
        payload := decode(replace(replace(escaped, '\000', '\357\277\275'), chr(1), '\\'), 'escape');
    END IF;
    decoded := convert_from(payload, 'UTF8');
    IF decoded !~* '\\u(0000|d[89a-f])' THEN
        RETURN decoded;
    END IF;
    PERFORM decoded::json;
    -- JSON holds no control characters, so two of them can shield escaped backslashes and whole pairs.
    decoded := replace(decoded, '\\', chr(1));
    decoded := regexp_replace(decoded, '\\u(d[89ab]..)\\u(d[c-f]..)', format('%s\1%1$s\2', chr(2)), 'gi');
    decoded := regexp_replace(decoded, '\\u(0000|d[89a-f]..)', convert_from('\xefbfbd', 'UTF8'), 'gi');
    RETURN replace(replace(decoded, chr(2), '\u'), chr(1), '\\');
EXCEPTION WHEN data_exception OR program_limit_exceeded THEN
    RETURN decoded;  -- NULL if it is not UTF-8, and unchanged if it is not JSON
END $$;

CREATE OR REPLACE FUNCTION firsthand.as_json(payload bytea) RETURNS jsonb LANGUAGE plpgsql IMMUTABLE STRICT AS $$
BEGIN
    RETURN firsthand.as_text(payload)::jsonb;
EXCEPTION WHEN data_exception OR program_limit_exceeded THEN
    RETURN NULL;
END $$;

-- The closer's name is the first field of a signed closing whose length varies, and has at most 64 bytes.
CREATE FUNCTION firsthand.closer(closing bytea) RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN length(closing) > 117 THEN encode(substr(closing, 118, get_byte(closing, 116)), 'escape') END;

-- The move left the old rows of erased runs behind, but not their write-ahead log.
INSERT INTO firsthand.erasures
SELECT DISTINCT run, 'rewritten', (SELECT pg_current_wal_insert_lsn())
FROM firsthand.moved_annexes WHERE kind = 'audit.erasure';

INSERT INTO firsthand.verdicts
SELECT run, writer, seq, received_at, (
    SELECT firsthand.as_json(payload) FROM firsthand.events e
    WHERE (e.run, e.writer, e.seq) = (standing.run, standing.writer, standing.seq)
)
FROM (
    SELECT DISTINCT ON (run) v.* FROM firsthand.moved_annexes v
    LEFT JOIN firsthand.moved_annexes e ON e.run = v.run AND e.kind = 'audit.erasure'
        AND CASE WHEN e.writer = v.writer THEN e.seq < v.seq ELSE e.received_at < v.received_at END
    WHERE v.kind = 'audit.verdict'
    ORDER BY run, e.run IS NULL DESC, v.received_at DESC, v.seq DESC
) standing;

CREATE OR REPLACE VIEW firsthand.last_verdicts WITH (security_invoker) AS TABLE firsthand.verdicts;

CREATE OR REPLACE VIEW firsthand_audit.runs WITH (security_invoker) AS
    SELECT encode(id, 'hex') AS run, name, harness, labels, r.received_at AS opened_at,
        closing IS NOT NULL AS closed, e.run IS NOT NULL AS erased,
        v.filed ->> 'verdict' AS verdict, v.writer AS auditor, v.filed ->> 'reconciler' AS reconciler,
        firsthand.closer(closing) AS closed_by, e.stage = 'finished' AS erasure_finished
    FROM firsthand.runs r
    LEFT JOIN firsthand.verdicts v ON v.run = r.id LEFT JOIN firsthand.erasures e ON e.run = r.id;

CREATE OR REPLACE VIEW firsthand_audit.events WITH (security_invoker) AS
    SELECT encode(run, 'hex') AS run, run AS run_bytes, writer, seq, kind, time_us, received_at,
        encode(hash, 'hex') AS hash, payload IS NULL AS erased, payload, firsthand.as_text(payload) AS text,
        firsthand.as_json(payload) AS data
    FROM firsthand.events;

DROP TABLE firsthand.unshelved_events, firsthand.moved_annexes;

-- Removing a payload writes as much to the write-ahead log as storing it did. So only a small run is emptied
-- in the transaction that records its erasure, and the server empties a larger one in steps.
CREATE FUNCTION firsthand.start_erasure(of_run bytea) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    events bigint := (SELECT sum(seq) FROM firsthand.chains WHERE run = of_run);
BEGIN
    INSERT INTO firsthand.erasures (run, stage) VALUES (of_run, 'recorded')
    ON CONFLICT (run) DO UPDATE SET stage = 'recorded';
    IF events <= 1000 THEN
        IF (SELECT sum(length(payload)) FROM firsthand.events WHERE run = of_run) <= 1048576 THEN
            UPDATE firsthand.events SET payload = NULL, salt = NULL
            WHERE run = of_run AND payload IS NOT NULL AND NOT starts_with(kind, 'audit.');
        END IF;
    END IF;
END $$;

CREATE FUNCTION firsthand.note_annex(event firsthand.events) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF event.kind = 'audit.erasure' THEN
        PERFORM firsthand.start_erasure(event.run);
    ELSIF event.kind = 'audit.verdict' THEN
        INSERT INTO firsthand.verdicts
        VALUES (event.run, event.writer, event.seq, event.received_at, firsthand.as_json(event.payload))
        ON CONFLICT (run) DO UPDATE
        SET (writer, seq, received_at, filed) = (excluded.writer, excluded.seq, excluded.received_at, excluded.filed)
        WHERE verdicts.filed ->> 'verdict' IS NULL
            OR NOT EXISTS (SELECT FROM firsthand.erasures WHERE run = event.run);
    END IF;
END $$;

REVOKE EXECUTE ON FUNCTION firsthand.start_erasure, firsthand.note_annex FROM PUBLIC;

-- As in the first migration, but for what it does with an annex.
CREATE OR REPLACE FUNCTION firsthand.extend_chains() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    span record;
    chain firsthand.chains;
    event firsthand.events;
BEGIN
    FOR span IN
        SELECT run, writer, min(seq) AS first, max(seq) AS last, count(*)::int AS size,
            array_agg(prev) AS prevs, array_agg(hash) AS hashes,
            min(seq) FILTER (WHERE kind = 'end') AS end_seq,
            max(seq) FILTER (WHERE length(signature) = 64) AS signed_seq,
            bool_or(starts_with(kind, 'audit.')) AS annex,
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
            FOR event IN SELECT * FROM added WHERE run = span.run AND writer = span.writer ORDER BY seq LOOP
                PERFORM firsthand.note_annex(event);
            END LOOP;
        END IF;
    END LOOP;
    RETURN NULL;
END $$;

CREATE OR REPLACE FUNCTION firsthand.allow_only_erasure() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    OLD.payload := NULL;
    OLD.salt := NULL;
    IF NEW IS DISTINCT FROM OLD OR starts_with(OLD.kind, 'audit.') OR NOT EXISTS (
        SELECT FROM firsthand.erasures WHERE run = OLD.run
    ) THEN
        RAISE 'events is append-only: UPDATE refused' USING ERRCODE = 'FH002';
    END IF;
    RETURN NEW;
END $$;

CREATE TRIGGER extend_chains AFTER INSERT ON firsthand.events
    REFERENCING NEW TABLE AS added FOR EACH STATEMENT EXECUTE FUNCTION firsthand.extend_chains();
CREATE TRIGGER only_erasure BEFORE UPDATE ON firsthand.events
    FOR EACH ROW EXECUTE FUNCTION firsthand.allow_only_erasure();
CREATE TRIGGER append_only BEFORE DELETE OR TRUNCATE ON firsthand.events
    EXECUTE FUNCTION firsthand.refuse_change();
