-- One row per active investment lead, with what the matcher compares.
with projects_seen as (
    select canonical_key, title, address, org_name, org_inn, region_code, null::date as event_date
    from investment_current
    where is_active
)

-- include: _link_fields
