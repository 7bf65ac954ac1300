-- The RFC 6962 tree, its signed checkpoints and their time stamps. Only the server's login sees these.

CREATE TABLE firsthand.leaves (
    index bigint PRIMARY KEY,
    run bytea,  -- NULL for enrolments, revocations and successions
    data bytea NOT NULL
);
CREATE INDEX ON firsthand.leaves (run, index);

-- The hash of every complete subtree, so that a proof reads a logarithmic number of rows.
CREATE TABLE firsthand.nodes (
    level integer,
    index bigint,
    hash bytea NOT NULL,
    PRIMARY KEY (level, index)
);

CREATE TABLE firsthand.checkpoints (
    size bigint PRIMARY KEY,
    note bytea NOT NULL,
    sealed_at timestamptz NOT NULL DEFAULT clock_timestamp()
);

CREATE TABLE firsthand.stamps (
    size bigint REFERENCES firsthand.checkpoints,
    authority text,
    nonce bytea NOT NULL,
    response bytea NOT NULL,
    PRIMARY KEY (size, authority)
);

-- Checkpoints that no authority has answered for yet.
CREATE TABLE firsthand.unstamped (size bigint PRIMARY KEY);

-- How far each open chain is sealed. Apart from `chains`, so that the sealer never holds up an append.
CREATE TABLE firsthand.sealed_heads (
    run bytea,
    writer text COLLATE "C",
    seq bigint NOT NULL,
    PRIMARY KEY (run, writer)
);

CREATE TABLE firsthand.local_authorities (root text PRIMARY KEY);

-- What `firsthand anchor` last reported, for the anchor-age metric.
CREATE TABLE firsthand.anchors (
    target text PRIMARY KEY,
    size bigint NOT NULL,
    noted_at timestamptz NOT NULL DEFAULT now()
);

CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON firsthand.leaves
    EXECUTE FUNCTION firsthand.refuse_change();
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON firsthand.nodes
    EXECUTE FUNCTION firsthand.refuse_change();
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON firsthand.checkpoints
    EXECUTE FUNCTION firsthand.refuse_change();
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON firsthand.stamps
    EXECUTE FUNCTION firsthand.refuse_change();
