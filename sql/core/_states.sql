-- One row per mapped state of any entity, with the fields that all sources share.
-- deferred: state bigint, canonical_key, external_id, title, source_url, org_name, org_inn, region_code, industry_code, amount_rub decimal(18,2), event_date date, deadline_at timestamp, source_status
select * from _every_common
