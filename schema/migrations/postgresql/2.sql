-- From format 1 to format 2: what postgresql.sql, which runs next, cannot do by creating what is missing.

ALTER TABLE rm_owner ADD COLUMN IF NOT EXISTS beats bigint NOT NULL DEFAULT 0;

ALTER TABLE rm_dedup ADD COLUMN IF NOT EXISTS fingerprint bigint NOT NULL DEFAULT 0;
