-- +goose Up

-- How a package came into its tree: a line with NAME@VERSION for each step, or '' if that is not known.
ALTER TABLE installed ADD COLUMN path TEXT NOT NULL DEFAULT '';
