-- Read-only views for auditors. They run with the reader's own rights, so the row policies hold.

CREATE SCHEMA firsthand_audit;
GRANT USAGE ON SCHEMA firsthand_audit TO PUBLIC;

-- A payload is any bytes, and one that is not text or JSON must not break a whole query.
CREATE FUNCTION firsthand.as_text(payload bytea) RETURNS text LANGUAGE plpgsql IMMUTABLE STRICT AS $$
BEGIN
    RETURN convert_from(payload, 'UTF8');
EXCEPTION WHEN data_exception THEN
    RETURN NULL;
END $$;

CREATE FUNCTION firsthand.as_json(payload bytea) RETURNS jsonb LANGUAGE plpgsql IMMUTABLE STRICT AS $$
BEGIN
    RETURN convert_from(payload, 'UTF8')::jsonb;
EXCEPTION WHEN data_exception OR program_limit_exceeded THEN
    RETURN NULL;
END $$;

CREATE VIEW firsthand.last_verdicts WITH (security_invoker) AS
    SELECT DISTINCT ON (run) run, writer, seq, received_at, firsthand.as_json(payload) AS filed
    FROM firsthand.events WHERE kind = 'audit.verdict'
    ORDER BY run, received_at DESC, seq DESC;

CREATE VIEW firsthand_audit.runs WITH (security_invoker) AS
    SELECT encode(id, 'hex') AS run, name, harness, labels, r.received_at AS opened_at,
        closing IS NOT NULL AS closed,
        EXISTS (SELECT FROM firsthand.events e WHERE e.run = r.id AND kind = 'audit.erasure') AS erased,
        v.filed ->> 'verdict' AS verdict, v.writer AS auditor, v.filed ->> 'reconciler' AS reconciler
    FROM firsthand.runs r LEFT JOIN firsthand.last_verdicts v ON v.run = r.id;

CREATE VIEW firsthand_audit.events WITH (security_invoker) AS
    SELECT encode(run, 'hex') AS run, run AS run_bytes, writer, seq, kind, time_us, received_at,
        encode(hash, 'hex') AS hash, payload IS NULL AS erased, payload, firsthand.as_text(payload) AS text
    FROM firsthand.events;

CREATE VIEW firsthand_audit.findings WITH (security_invoker) AS
    SELECT encode(run, 'hex') AS run, writer AS auditor, received_at AS filed_at,
        finding ->> 'check' AS check_name, finding ->> 'kind' AS kind,
        finding -> 'where' AS location, finding ->> 'summary' AS summary
    FROM firsthand.last_verdicts, jsonb_path_query(filed, '$.findings[*]') AS finding;

GRANT SELECT ON firsthand.last_verdicts TO PUBLIC;
GRANT SELECT ON ALL TABLES IN SCHEMA firsthand_audit TO PUBLIC;
