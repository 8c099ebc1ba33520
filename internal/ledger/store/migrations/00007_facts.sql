-- +goose Up

-- What has been learnt besides evidence and decisions. No row is ever changed.
CREATE TABLE facts (
    id     BIGINT PRIMARY KEY,
    server TEXT NOT NULL,
    target TEXT NOT NULL,                         -- the other server that it names, or ''
    body   TEXT NOT NULL
);
CREATE INDEX facts_by_server ON facts (server);
CREATE INDEX facts_by_target ON facts (target);

-- The packages of each tree, by their server ids.
CREATE TABLE installed (
    tree    TEXT NOT NULL,
    package TEXT NOT NULL,
    version TEXT NOT NULL,
    PRIMARY KEY (tree, package, version)
);
CREATE INDEX installed_by_package ON installed (package, version);

ALTER TABLE points ADD COLUMN tree TEXT NOT NULL DEFAULT '';
CREATE INDEX points_by_tree ON points (tree);

ALTER TABLE points ADD COLUMN doubted BOOLEAN NOT NULL DEFAULT FALSE;
UPDATE points SET doubted = TRUE WHERE EXISTS (
    SELECT 1 FROM standings t WHERE t.server = points.server AND t.version = points.version AND t.doubted);

-- How far the ledger has turned an older release's rows into facts.
ALTER TABLE servers ADD COLUMN upgrade_stage BIGINT NOT NULL DEFAULT 0;
CREATE INDEX servers_by_stage ON servers (upgrade_stage);

DROP TABLE bans;
DROP TABLE standings;

-- A cache of each release's standing, which may be emptied at any time. The columns
-- beside the body are copies from it, to search by.
CREATE TABLE standings (
    server      TEXT NOT NULL REFERENCES servers (id),
    version     TEXT NOT NULL,
    observed_at BIGINT NOT NULL,
    doubted     BOOLEAN NOT NULL,
    denied      BOOLEAN NOT NULL,
    unanswered  BOOLEAN NOT NULL,
    body        TEXT NOT NULL,
    PRIMARY KEY (server, version)
);
CREATE INDEX standings_by_time ON standings (doubted, observed_at);
CREATE INDEX standings_unanswered ON standings (unanswered);
