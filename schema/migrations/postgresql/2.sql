-- From format 1 to format 2: what postgresql.sql, which runs next, cannot do by creating what is missing.

ALTER TABLE rm_owner ADD COLUMN beats bigint NOT NULL DEFAULT 0;

ALTER TABLE rm_dedup ADD COLUMN fingerprint bigint NOT NULL DEFAULT 0;

ALTER TABLE rm_head ADD COLUMN pruned_xid xid8;

ALTER TABLE rm_meta ADD COLUMN escapes_text boolean NOT NULL DEFAULT false;

ALTER TABLE rm_meta REPLICA IDENTITY FULL;

ALTER TABLE rm_notice REPLICA IDENTITY FULL;
