-- From format 1 to format 2. It runs once the missing tables have been created, and before the rest of sqlite.sql.
-- The first sentence of a comment is shown as progress.

-- Changing the tables. The pragma lets that pass over the application's own views and triggers, which may need
-- functions that this connection lacks.
PRAGMA writable_schema = ON;

ALTER TABLE rm_owner ADD COLUMN beats INTEGER NOT NULL DEFAULT 0;

ALTER TABLE rm_owner ADD COLUMN stop_token INTEGER NOT NULL DEFAULT 0;

ALTER TABLE rm_dedup ADD COLUMN fingerprint INTEGER NOT NULL DEFAULT 0;

PRAGMA writable_schema = OFF;
