-- One row per batch and scope that it has a valid row of. A rejected row's scope may be what is wrong with it.
select distinct slot, scope from observations where is_valid
