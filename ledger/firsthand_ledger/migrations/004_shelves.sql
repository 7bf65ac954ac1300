-- Events go on 64 shelves, by the first six bits of their run's id, which is a hash.
--
-- PostgreSQL leaves a removed value in its page until the table is rewritten, and a rewrite needs room for a
-- copy. With shelves, an erasure rewrites only the one that holds the run.
--
-- The stored events are moved after this migration and before the next, in steps (storage/moving.py).
-- Meanwhile no table is called `events`, so that nobody can take a part of them for the whole.

ALTER TABLE firsthand.events RENAME TO unshelved_events;
ALTER TABLE firsthand.unshelved_events NO FORCE ROW LEVEL SECURITY, DROP CONSTRAINT events_pkey;
DROP INDEX firsthand.events_run_kind_received_at_idx;
DROP TRIGGER append_only ON firsthand.unshelved_events;

CREATE TABLE firsthand.shelved_events (
    LIKE firsthand.unshelved_events INCLUDING DEFAULTS INCLUDING STORAGE,
    CONSTRAINT events_pkey PRIMARY KEY (run, writer, seq)
) PARTITION BY RANGE (run);

DO $$
DECLARE
    name text;
BEGIN
    FOR shelf IN 0..63 LOOP
        name := 'firsthand.events_' || to_char(shelf, 'FM00');
        EXECUTE format(
            'CREATE TABLE %s PARTITION OF firsthand.shelved_events FOR VALUES FROM (%s) TO (%s)',
            name,
            CASE shelf WHEN 0 THEN 'MINVALUE' ELSE quote_literal(set_byte('\x00', 0, shelf * 4)) END,
            CASE shelf WHEN 63 THEN 'MAXVALUE' ELSE quote_literal(set_byte('\x00', 0, shelf * 4 + 4)) END
        );
        -- The table's rules do not bind a statement that names a shelf, so a shelf admits none.
        EXECUTE format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY', name);
        EXECUTE format(
            'CREATE TRIGGER append_only BEFORE DELETE OR TRUNCATE ON %s EXECUTE FUNCTION firsthand.refuse_change()',
            name
        );
    END LOOP;
END $$;

-- A sample kept for the planner would outlive an erasure.
ALTER TABLE firsthand.shelved_events ALTER payload SET STATISTICS 0, ALTER salt SET STATISTICS 0;

CREATE INDEX events_for_origin ON firsthand.shelved_events (kind, run)
    WHERE kind IN ('origin.version', 'origin.adoption');

-- The move notes the annexes' events here, which spares the next migration from reading every shelf.
CREATE TABLE firsthand.moved_annexes AS
    SELECT run, writer, seq, kind, received_at FROM firsthand.unshelved_events WITH NO DATA;
