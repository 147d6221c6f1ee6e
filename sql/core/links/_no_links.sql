-- The columns that every maker of links gives. The keys are canonical keys.
-- empty
select '' as from_key, '' as to_key, '' as link_type, 0::double as confidence, '' as evidence_json where false
