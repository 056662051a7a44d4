-- The objects of the file, a line for each.
SELECT type, name, CASE type WHEN 'table' THEN '' ELSE sql END FROM sqlite_master WHERE name <> 'sqlite_sequence' ORDER BY name;

SELECT t.name, c.* FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.type = 'table' AND t.name <> 'sqlite_sequence'
ORDER BY t.name, cid;
