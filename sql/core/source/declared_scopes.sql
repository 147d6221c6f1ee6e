-- One row per batch and scope that it has rows of.
select distinct slot, scope from observations
