-- One row per active financing row, with what the matcher compares.
with projects_seen as (
    select canonical_key, object_name as title, address, org_name, null::text as org_inn, region_code,
        null::date as event_date
    from lmg_financing_current
    where is_active
)

-- include: _link_fields
