-- When each time-stamping authority may be asked again (tsa/turns.py). All of a ledger's servers keep to it,
-- also those of the embedded ledger, which live for one command. Only the server's login sees this.

CREATE TABLE firsthand.authority_turns (
    authority text PRIMARY KEY,
    noted_at timestamptz NOT NULL,
    next_at timestamptz NOT NULL,
    has_failed boolean NOT NULL DEFAULT false
);
