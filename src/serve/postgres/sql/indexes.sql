-- JDBC's getIndexInfo. A view has none.
select
    cast(null as text) as table_cat,
    cast(null as text) as table_schem,
    cast(null as text) as table_name,
    cast(null as boolean) as non_unique,
    cast(null as text) as index_qualifier,
    cast(null as text) as index_name,
    cast(null as smallint) as type,
    cast(null as smallint) as ordinal_position,
    cast(null as text) as column_name,
    cast(null as text) as asc_or_desc,
    cast(null as bigint) as cardinality,
    cast(null as bigint) as pages,
    cast(null as text) as filter_condition
where false
