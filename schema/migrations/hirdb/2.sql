-- From format 1 to format 2. It runs once the missing tables have been created, and before the rest of hirdb.sql.
-- The first sentence of a comment is shown as progress. Each step commits, and must be safe to repeat.

-- Keeping the older release from opening the store.
UPDATE rm_meta SET "oldest_reader" = 2;

-- Changing the tables.
ALTER TABLE rm_owner ADD "beats" DECIMAL(19) DEFAULT 0 NOT NULL;

ALTER TABLE rm_owner ADD "stop_token" DECIMAL(19) DEFAULT 0 NOT NULL;

ALTER TABLE rm_dedup ADD "fingerprint" DECIMAL(19) DEFAULT 0 NOT NULL;

ALTER TABLE rm_queue CHANGE "forward_to" VARCHAR(4096);

CREATE INDEX rm_record_by_queue ON rm_record ("queue_id");
