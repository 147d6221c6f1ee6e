-- One row per version of an entity, valid from valid_from up to but not at valid_to, with its first record's values.
select
    _snapshot_id(v.key1, v.key2, v.valid_from) as id,
    _id(v.key1, v.key2) as entity_id,
    v.version,
    json_object(
        'title', s.title, 'source_url', s.source_url, 'org_name', s.org_name, 'org_inn', s.org_inn,
        'region_code', s.region_code, 'industry_code', s.industry_code, 'amount_rub', s.amount_rub,
        'event_date', s.event_date, 'deadline_at', s.deadline_at, 'source_status', s.source_status
    ) as common_data_json,
    _id(v.material) as material_change_hash,
    case
        when v.is_retired then 'retired'
        when v.is_pending then 'pending'
        when v.is_shown then 'published'
        else 'superseded'
    end as publication_state,
    v.valid_from as snapshot_at,
    b.created_at,
    v.valid_from,
    v.valid_to,
    _record_id(b.batch_id, v.first_record) as source_record_id,
    v.source_system
from _publication v
left join _batches b on b.slot = _slot(v.first_record)
left join _states s on s.state = v.first_state
