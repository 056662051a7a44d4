-- From format 1 to format 2: what hirdb.sql, which runs next, cannot do by creating what is missing.

ALTER TABLE rm_owner ADD "beats" DECIMAL(19) DEFAULT 0 NOT NULL;

ALTER TABLE rm_dedup ADD "fingerprint" DECIMAL(19) DEFAULT 0 NOT NULL;

ALTER TABLE rm_queue CHANGE "forward_to" VARCHAR(4096);
