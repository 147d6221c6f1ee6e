-- One row per entity whose organisation has a valid INN, to the first entity that was seen with that INN. A customer
-- with n entities so has n - 1 links, where all its pairs would be a square.
with known as (
    select
        canonical_key,
        current_org_inn as inn,
        first_value(canonical_key) over (partition by current_org_inn order by first_discovered_at, canonical_key)
            as first_key
    from entity_states
    where is_valid_inn(current_org_inn) and btrim(current_org_inn, '0') <> ''
)

select
    canonical_key as from_key,
    first_key as to_key,
    'same_counterparty'::text as link_type,
    1::double as confidence,
    json_object('reason', 'Both name the organisation with INN ' || inn || '.', 'rule', 'inn', 'value', inn) as evidence_json
from known
where canonical_key <> first_key
