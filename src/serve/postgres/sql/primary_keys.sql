-- JDBC's getPrimaryKeys. A view has none.
select
    cast(null as text) as table_cat,
    cast(null as text) as table_schem,
    cast(null as text) as table_name,
    cast(null as text) as column_name,
    cast(null as smallint) as key_seq,
    cast(null as text) as pk_name
where false
