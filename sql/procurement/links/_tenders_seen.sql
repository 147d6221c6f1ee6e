-- With no place of delivery, a tender's region is its buyer's, and buyers in Moscow build everywhere.
projects_seen as (
    select
        canonical_key,
        title,
        delivery_place as address,
        org_name,
        org_inn,
        case when delivery_place is not null or region_code <> '77' then region_code end as region_code,
        event_date
    from tenders
    where is_active
)
