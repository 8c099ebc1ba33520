-- +goose Up

-- The servers that guards have started. All but the token and the time is a guard's own word.
CREATE TABLE launches (
    id      BIGINT PRIMARY KEY,
    nonce   TEXT NOT NULL UNIQUE,                 -- the guard's, so that a launch which is sent again counts once
    server  TEXT NOT NULL,
    version TEXT NOT NULL,
    tree    TEXT NOT NULL,                        -- as in points, or ''
    token   TEXT NOT NULL,                        -- its name
    host    TEXT NOT NULL,
    audit   BOOLEAN NOT NULL,
    made_at BIGINT NOT NULL
);
CREATE INDEX launches_by_server ON launches (server, id);
CREATE INDEX launches_by_tree ON launches (tree, id);
CREATE INDEX launches_by_time ON launches (made_at);
