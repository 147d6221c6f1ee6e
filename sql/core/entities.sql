-- One row per entity of any source, with the values of its latest record. A retired one stays, with is_active false.
select
    _id(v.key1, v.key2) as id,
    s.canonical_key,
    v.entity_kind,
    v.lead_channel,
    v.source_system,
    s.external_id,
    case when not v.is_pending then _snapshot_id(v.key1, v.key2, v.valid_from) end as current_published_snapshot_id,
    s.title as current_title,
    s.source_url as current_source_url,
    s.org_name as current_org_name,
    s.org_inn as current_org_inn,
    s.region_code as current_region_code,
    s.industry_code as current_industry_code,
    s.amount_rub as current_amount_rub,
    s.event_date as current_event_date,
    s.deadline_at as current_deadline_at,
    s.source_status,
    t.processing_status,
    t.relevance_status,
    v.first_discovered_at,
    v.last_discovered_at,
    v.is_active
from _publication v
left join _states s on s.state = v.last_state
left join entity_statuses t on t.entity_id = _id(v.key1, v.key2)
where v.is_shown
