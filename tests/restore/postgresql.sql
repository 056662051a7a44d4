-- The objects of the current schema, with their grants, a line for each.
WITH relations AS (SELECT * FROM pg_class WHERE relnamespace = current_schema()::regnamespace)
SELECT concat_ws(' ', relname, relkind, relpersistence, relreplident, reloptions,
                 (SELECT array_agg(item::text ORDER BY item::text) FROM unnest(relacl) item),
                 CASE relkind WHEN 'i' THEN pg_get_indexdef(oid) WHEN 'v' THEN md5(pg_get_viewdef(oid)) END)
FROM relations
UNION ALL
SELECT concat_ws(' ', relname, row_number() OVER (PARTITION BY relname ORDER BY attnum), attname,
                 format_type(atttypid, atttypmod), attnotnull, attstorage, attidentity, attcollation::regcollation, attacl,
                 (SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE adrelid = r.oid AND adnum = attnum))
FROM relations r JOIN pg_attribute ON attrelid = r.oid WHERE attnum > 0 AND NOT attisdropped AND relkind <> 'i'
UNION ALL
SELECT concat_ws(' ', oid::regprocedure, prosecdef, provolatile, proconfig, md5(prosrc),
                 (SELECT array_agg(item::text ORDER BY item::text) FROM unnest(proacl) item))
FROM pg_proc WHERE pronamespace = current_schema()::regnamespace
ORDER BY 1;
