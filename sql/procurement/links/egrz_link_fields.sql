-- One row per active EGRZ record, with what the matcher compares.
with projects_seen as (
    select canonical_key, object_name as title, object_address as address, org_name, org_inn, region_code,
        expertise_date as event_date
    from egrz_current
    where is_active
)

-- include: _link_fields
