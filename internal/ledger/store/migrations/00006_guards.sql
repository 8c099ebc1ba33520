-- +goose Up

-- The releases that guards have asked about, which are kept fresh.
CREATE TABLE uses (
    server    TEXT NOT NULL,
    version   TEXT NOT NULL,
    asked_at  BIGINT NOT NULL,
    queued_at BIGINT NOT NULL DEFAULT 0,          -- when a probe was last queued on that account
    PRIMARY KEY (server, version)
);

-- The definitions that guards have withheld. All but the digest is a guard's own word.
CREATE TABLE reports (
    server    TEXT NOT NULL,
    digest    TEXT NOT NULL,
    version   TEXT NOT NULL,
    objection TEXT NOT NULL,
    token     TEXT NOT NULL,                      -- the name of the first to report it
    first_at  BIGINT NOT NULL,
    last_at   BIGINT NOT NULL,
    times     BIGINT NOT NULL,
    dismissed BOOLEAN NOT NULL DEFAULT FALSE,
    PRIMARY KEY (server, digest)
);
