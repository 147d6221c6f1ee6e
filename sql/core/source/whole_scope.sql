-- One row per batch, for a source without scopes: even an empty batch covers all of it.
select slot, 0 as scope from batches
