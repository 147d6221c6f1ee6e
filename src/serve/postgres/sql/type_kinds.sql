-- JDBC's cache of what kind each type is.
select typinput = 'array_in' as is_array, typtype, typname, oid from pg_catalog.pg_type order by oid desc
