-- +goose Up

-- What a decision was about, in words and findings, and who has undone it.
ALTER TABLE decisions ADD COLUMN about TEXT NOT NULL DEFAULT '""';
ALTER TABLE decisions ADD COLUMN accepts TEXT NOT NULL DEFAULT 'null';
ALTER TABLE decisions ADD COLUMN revoked TEXT NOT NULL DEFAULT 'null';

-- The denials in force, under every id that each is known to reach.
CREATE TABLE bans (
    server   TEXT NOT NULL,
    version  TEXT NOT NULL,                       -- '' for every release
    decision BIGINT NOT NULL REFERENCES decisions (id),
    PRIMARY KEY (server, version, decision)
);

ALTER TABLE standings ADD COLUMN place BIGINT NOT NULL DEFAULT 0;          -- in the order of releases
ALTER TABLE standings ADD COLUMN target TEXT NOT NULL DEFAULT '';          -- what a registry name resolves to
ALTER TABLE standings ADD COLUMN target_version TEXT NOT NULL DEFAULT '';
ALTER TABLE standings ADD COLUMN rests_on BIGINT NOT NULL DEFAULT 0;       -- the approval that covers it
ALTER TABLE standings ADD COLUMN rests_on_version TEXT NOT NULL DEFAULT '';
ALTER TABLE standings ADD COLUMN headline TEXT NOT NULL DEFAULT '""';
ALTER TABLE standings ADD COLUMN released_at BIGINT NOT NULL DEFAULT 0;
ALTER TABLE standings ADD COLUMN waiting_since BIGINT NOT NULL DEFAULT 0;
CREATE INDEX standings_by_target ON standings (target);

ALTER TABLE servers ADD COLUMN hidden BOOLEAN NOT NULL DEFAULT FALSE;
CREATE INDEX watches_by_server ON watches (server);

CREATE TABLE tokens (
    name       TEXT PRIMARY KEY,
    hash       TEXT NOT NULL UNIQUE,
    role       TEXT NOT NULL,
    created_at BIGINT NOT NULL
);

CREATE TABLE sessions (
    hash    TEXT PRIMARY KEY,
    token   TEXT NOT NULL,                        -- the hash of the token that signed in
    name    TEXT NOT NULL,
    ends_at BIGINT NOT NULL
);
