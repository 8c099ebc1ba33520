-- +goose Up

-- A scorecard is about a commit, not a server, and so has no place in a history.
CREATE TABLE scorecards (
    address   TEXT NOT NULL,
    revision  TEXT NOT NULL,
    evidence  TEXT NOT NULL,
    filing    TEXT NOT NULL,
    read_at   BIGINT NOT NULL,
    PRIMARY KEY (address, revision)
);
