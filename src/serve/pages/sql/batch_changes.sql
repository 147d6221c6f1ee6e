-- One row per accepted batch, with what it did to its source's entities.
select source_system, observed_at, new, changed, retired, returned from batch_changes
