-- The setting max_index_keys, which JDBC asks for before it looks for foreign keys. This is Postgres's own default.
select '32' as setting
