-- One row per changed material field of an entity. A retirement and a return are changes of is_active.
select * from _every_changes
