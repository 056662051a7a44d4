-- From format 1 to format 2. It runs once the missing tables have been created, and before the rest of mysql.sql.
-- The first sentence of a comment is shown as progress. Each step commits, and must be safe to repeat.

-- Keeping the older release from opening the store.
UPDATE rm_meta SET oldest_reader = 2;

-- Changing the tables.
ALTER TABLE rm_owner ADD COLUMN beats BIGINT NOT NULL DEFAULT 0;

ALTER TABLE rm_owner ADD COLUMN stop_token BIGINT NOT NULL DEFAULT 0;

ALTER TABLE rm_dedup ADD COLUMN fingerprint BIGINT NOT NULL DEFAULT 0;

ALTER TABLE rm_queue MODIFY forward_to VARBINARY(4096);

ALTER TABLE rm_record ADD KEY by_queue (queue_id, message_count);
