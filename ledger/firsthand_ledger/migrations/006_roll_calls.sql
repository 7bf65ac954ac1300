-- Before an auditor closes a run, every server is asked here whether a writer still has it open
-- (server/attendance.py). Only the server's login sees this.

CREATE TABLE firsthand.roll_calls (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    run bytea NOT NULL,
    called_at timestamptz NOT NULL DEFAULT now(),
    answered_by text
);
