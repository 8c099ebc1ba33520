-- +goose Up

-- The text of packages' own files, each once, under its digest. No row is ever deleted.
CREATE TABLE texts (
    digest TEXT PRIMARY KEY,
    base   TEXT NOT NULL,                         -- the text that is data's dictionary, or ''
    data   BYTEA NOT NULL                         -- one Zstandard frame
);
