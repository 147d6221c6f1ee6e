-- JDBC's getImportedKeys and getExportedKeys. A view has none.
select
    cast(null as text) as pktable_cat,
    cast(null as text) as pktable_schem,
    cast(null as text) as pktable_name,
    cast(null as text) as pkcolumn_name,
    cast(null as text) as fktable_cat,
    cast(null as text) as fktable_schem,
    cast(null as text) as fktable_name,
    cast(null as text) as fkcolumn_name,
    cast(null as smallint) as key_seq,
    cast(null as smallint) as update_rule,
    cast(null as smallint) as delete_rule,
    cast(null as text) as fk_name,
    cast(null as text) as pk_name,
    cast(null as smallint) as deferrability
where false
