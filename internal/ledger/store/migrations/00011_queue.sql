-- +goose Up

-- The questions that guards were refused, once for each token. The hosts are the guards' own word.
CREATE TABLE refusals (
    id            TEXT PRIMARY KEY,               -- a digest of the question and the token
    server        TEXT NOT NULL,
    version       TEXT NOT NULL,
    version_range TEXT NOT NULL,
    token         TEXT NOT NULL,                  -- its name
    hosts         TEXT NOT NULL,
    audit         BOOLEAN NOT NULL,               -- only guards that audit have asked
    first_at      BIGINT NOT NULL,
    last_at       BIGINT NOT NULL,
    times         BIGINT NOT NULL,
    last_decision BIGINT NOT NULL,                -- the latest from before it was last asked
    announced     BOOLEAN NOT NULL
);
CREATE INDEX refusals_unannounced ON refusals (announced);
CREATE INDEX refusals_by_token ON refusals (token);

-- The other releases that a definition was reported in, besides the first.
CREATE TABLE report_versions (
    server  TEXT NOT NULL,
    digest  TEXT NOT NULL,
    version TEXT NOT NULL,
    PRIMARY KEY (server, digest, version)
);

ALTER TABLE reports ADD COLUMN audit BOOLEAN NOT NULL DEFAULT FALSE;  -- only guards that audit have reported it
ALTER TABLE reports ADD COLUMN severity TEXT NOT NULL DEFAULT '';     -- as the daemon judged it, or '' if it did not
ALTER TABLE reports ADD COLUMN verdict TEXT NOT NULL DEFAULT '';

-- How the last probe with a watch's arguments ended.
ALTER TABLE watches ADD COLUMN last_probe TEXT NOT NULL DEFAULT 'null';
