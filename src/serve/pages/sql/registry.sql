-- One row per entity, as the registry lists it.
select
    id,
    canonical_key,
    entity_kind,
    lead_channel,
    source_system,
    current_title as title,
    current_org_name as org_name,
    current_org_inn as org_inn,
    current_region_code as region_code,
    current_industry_code as industry_code,
    current_amount_rub as amount_rub,
    cast(current_event_date as date) as event_date,
    current_deadline_at as deadline_at,
    current_source_url as source_url,
    source_status,
    processing_status,
    relevance_status,
    case when is_active then 'active' else 'retired' end as presence,
    first_discovered_at,
    last_discovered_at,
    replace(lower(concat_ws(' ', canonical_key, current_title, current_org_name, current_org_inn)), 'ё', 'е')
        as search_text
from entities
