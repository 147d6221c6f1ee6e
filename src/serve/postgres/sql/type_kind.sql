-- The same for one type.
select typinput = 'array_in' as is_array, typtype, typname, oid from pg_catalog.pg_type where oid = $1
