-- From format 1 to format 2: what mysql.sql, which runs next, cannot do by creating what is missing.

ALTER TABLE rm_owner ADD COLUMN beats BIGINT NOT NULL DEFAULT 0;

ALTER TABLE rm_dedup ADD COLUMN fingerprint BIGINT NOT NULL DEFAULT 0;

ALTER TABLE rm_queue MODIFY forward_to VARBINARY(4096);

ALTER TABLE rm_record ADD KEY by_queue (queue_id, message_count);

DROP FUNCTION IF EXISTS rm_send_body;
