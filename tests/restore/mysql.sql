-- The objects of the current database, with their grants, a line for each.
SELECT CONCAT_WS(' ', table_name, table_type, engine) FROM information_schema.tables WHERE table_schema = DATABASE()
ORDER BY 1;

-- What MySQL says of a view's columns changes when a table under it is made anew.
SELECT CONCAT_WS(' ', table_name, ordinal_position, column_name, column_type, is_nullable, column_default, extra)
FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name <> 'rm_waiting' ORDER BY 1;

SELECT CONCAT_WS(' ', table_name, index_name, seq_in_index, column_name, non_unique) FROM information_schema.statistics
WHERE table_schema = DATABASE() ORDER BY 1;

-- A client strips the comments from a routine, so its body is left out.
SELECT CONCAT_WS(' ', routine_name, routine_type, security_type, sql_mode) FROM information_schema.routines
WHERE routine_schema = DATABASE() ORDER BY 1;

SELECT CONCAT_WS(' ', specific_name, ordinal_position, parameter_name, dtd_identifier) FROM information_schema.parameters
WHERE specific_schema = DATABASE() ORDER BY 1;

SELECT CONCAT_WS(' ', table_name, user, table_priv, column_priv) FROM mysql.tables_priv WHERE db = DATABASE() ORDER BY 1;

SELECT CONCAT_WS(' ', routine_name, user, proc_priv) FROM mysql.procs_priv WHERE db = DATABASE() ORDER BY 1;
