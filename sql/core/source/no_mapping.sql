-- The mapping of no source at all, which gives the views of an empty lake their columns.
select _record, '' as external_id from input
