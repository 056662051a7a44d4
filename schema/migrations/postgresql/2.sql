-- From format 1 to format 2. It runs once the missing tables have been created, and before the rest of postgresql.sql.
-- The first sentence of a comment is shown as progress.

-- Keeping the older release from opening the store.
UPDATE rm_meta SET oldest_reader = 2;

-- Changing the tables.
ALTER TABLE rm_owner ADD COLUMN beats bigint NOT NULL DEFAULT 0;

ALTER TABLE rm_owner ADD COLUMN stop_token bigint NOT NULL DEFAULT 0;

ALTER TABLE rm_dedup ADD COLUMN fingerprint bigint NOT NULL DEFAULT 0;

ALTER TABLE rm_head ADD COLUMN pruned_xid xid8;

ALTER TABLE rm_meta ADD COLUMN escapes_text boolean NOT NULL DEFAULT false;

DROP FUNCTION IF EXISTS rm_poll;

ALTER TABLE rm_meta REPLICA IDENTITY FULL;

ALTER TABLE rm_notice REPLICA IDENTITY FULL;
