-- +goose Up
CREATE TABLE watches (
    id           TEXT PRIMARY KEY,
    server       TEXT NOT NULL,
    origin       TEXT NOT NULL,
    request      TEXT NOT NULL,
    every        BIGINT NOT NULL,                -- nanoseconds
    due_at       BIGINT NOT NULL DEFAULT 0,
    polled_at    BIGINT NOT NULL DEFAULT 0,
    refreshed_at BIGINT NOT NULL DEFAULT 0,
    known        TEXT NOT NULL DEFAULT 'null',   -- the releases that need no probe
    error        TEXT NOT NULL DEFAULT '""'
);
CREATE INDEX watches_by_due ON watches (due_at);

-- The probes that were accepted. The queue only carries their ids, so a job and
-- its result are stored in one transaction whichever database the queue is in.
CREATE TABLE jobs (
    id          BIGINT PRIMARY KEY,
    work        TEXT NOT NULL,
    server      TEXT NOT NULL,
    remote      BOOLEAN NOT NULL,
    origin      TEXT NOT NULL,
    request     TEXT NOT NULL,
    status      TEXT NOT NULL,
    dispatched  BOOLEAN NOT NULL,
    failures    BIGINT NOT NULL,
    created_at  BIGINT NOT NULL,
    finished_at BIGINT NOT NULL,                 -- 0 while it is pending
    result      TEXT NOT NULL,
    error       TEXT NOT NULL
);
CREATE UNIQUE INDEX jobs_pending_once ON jobs (work) WHERE finished_at = 0;
CREATE INDEX jobs_pending_by_server ON jobs (server, id) WHERE finished_at = 0;
CREATE INDEX jobs_by_end ON jobs (finished_at, dispatched);

-- Who leads, and which processes are alive.
CREATE TABLE leases (
    name    TEXT PRIMARY KEY,
    holder  TEXT NOT NULL,
    ends_at BIGINT NOT NULL
);

-- How far a webhook or the registry sync has got.
CREATE TABLE marks (
    name  TEXT PRIMARY KEY,
    value TEXT NOT NULL
);
