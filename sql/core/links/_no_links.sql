-- The columns that every maker of links gives. The keys are canonical keys.
-- empty
select
    ''::text as from_key,
    ''::text as to_key,
    ''::text as link_type,
    0::double as confidence,
    ''::text as evidence_json
where false
