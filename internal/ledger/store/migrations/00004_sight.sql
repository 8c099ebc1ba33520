-- +goose Up

-- What is known of a server besides its probes: its registry's word, and its outages.
ALTER TABLE servers ADD COLUMN notes TEXT NOT NULL DEFAULT '{}';

-- Set when the clock has been put back since the release was probed.
ALTER TABLE standings ADD COLUMN doubted BOOLEAN NOT NULL DEFAULT FALSE;
CREATE INDEX standings_by_time ON standings (doubted, observed_at);

ALTER TABLE jobs ADD COLUMN watch TEXT NOT NULL DEFAULT '';           -- the watch that asked for it
ALTER TABLE jobs ADD COLUMN not_before BIGINT NOT NULL DEFAULT 0;
ALTER TABLE jobs ADD COLUMN interruptions BIGINT NOT NULL DEFAULT 0;  -- attempts whose process died
