-- JDBC's getTypeInfo: the types that are no table's row type.
select typname, oid from pg_catalog.pg_type where typrelid = 0
