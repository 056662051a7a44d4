-- From format 1 to format 2: what sqlite.sql, which runs next, cannot do by creating what is missing.

ALTER TABLE rm_owner ADD COLUMN beats INTEGER NOT NULL DEFAULT 0;

ALTER TABLE rm_dedup ADD COLUMN fingerprint INTEGER NOT NULL DEFAULT 0;
