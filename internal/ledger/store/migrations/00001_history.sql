-- One text serves SQLite and PostgreSQL. Times are microseconds since 1970, 0
-- for none. A migration that has been committed is never edited.

-- +goose Up
CREATE TABLE servers (
    id         TEXT PRIMARY KEY,
    version    TEXT NOT NULL DEFAULT '',   -- the release that speaks for the server
    policy     TEXT NOT NULL DEFAULT '',   -- digest of the policy that it was judged by
    lapses_at  BIGINT NOT NULL DEFAULT 0,  -- when its next waiver ends
    changed_at BIGINT NOT NULL DEFAULT 0
);

CREATE TABLE blobs (
    digest TEXT PRIMARY KEY,
    data   BYTEA NOT NULL
);

-- A point is one distinct piece of evidence, however often it was seen.
CREATE TABLE points (
    server          TEXT NOT NULL REFERENCES servers (id),
    seq             BIGINT NOT NULL,
    touched         BIGINT NOT NULL,
    version         TEXT NOT NULL,
    ecosystem       TEXT NOT NULL,
    published_at    BIGINT NOT NULL,
    integrity       TEXT NOT NULL,
    recipe          TEXT NOT NULL,
    deep            BOOLEAN NOT NULL,
    complete        BOOLEAN NOT NULL,
    digest          TEXT NOT NULL,
    manifest_digest TEXT NOT NULL,
    first_seen      BIGINT NOT NULL,
    last_seen       BIGINT NOT NULL,
    probes          BIGINT NOT NULL,
    judgement       TEXT NOT NULL,
    PRIMARY KEY (server, seq)
);

-- The blobs that make up a point's observation, by their place in it.
CREATE TABLE parts (
    server TEXT NOT NULL,
    seq    BIGINT NOT NULL,
    place  TEXT NOT NULL,
    digest TEXT NOT NULL REFERENCES blobs (digest),
    PRIMARY KEY (server, seq, place),
    FOREIGN KEY (server, seq) REFERENCES points (server, seq)
);
CREATE INDEX parts_by_digest ON parts (digest);

-- Each release's state, derived from its points so that it is one read.
CREATE TABLE standings (
    server      TEXT NOT NULL REFERENCES servers (id),
    version     TEXT NOT NULL,
    seq         BIGINT NOT NULL,
    state       TEXT NOT NULL,
    reason      TEXT NOT NULL,
    score       BIGINT,
    grade       TEXT,
    verdict     TEXT NOT NULL,
    approved    BOOLEAN NOT NULL,
    digest      TEXT NOT NULL,
    integrity   TEXT NOT NULL,
    observed_at BIGINT NOT NULL,
    PRIMARY KEY (server, version)
);

CREATE TABLE decisions (
    id       BIGINT PRIMARY KEY,
    server   TEXT NOT NULL REFERENCES servers (id),
    kind     TEXT NOT NULL,
    subject  TEXT NOT NULL,
    version  TEXT NOT NULL,
    seq      BIGINT NOT NULL,
    author   TEXT NOT NULL,
    reason   TEXT NOT NULL,
    made_at  BIGINT NOT NULL,
    ends_at  BIGINT NOT NULL
);
CREATE INDEX decisions_by_server ON decisions (server, id);

CREATE TABLE events (
    id     BIGINT PRIMARY KEY,
    server TEXT NOT NULL,
    alert  BOOLEAN NOT NULL,
    body   TEXT NOT NULL
);

-- Ids come from here, not from a sequence: the row stays locked until commit,
-- so ids appear in order and a reader that follows them misses none.
CREATE TABLE counters (
    name  TEXT PRIMARY KEY,
    value BIGINT NOT NULL
);
