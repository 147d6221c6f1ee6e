-- One row per distinct thing that a document says, by fact_rules. Its quotes are in evidences.
select
    fact_id as id,
    entity_id,
    snapshot_id,
    document_id,
    fact_type,
    value_text,
    value_number,
    unit,
    min(priority) as priority,
    min(position) as first_position,
    created_at
from _document_matches
group by fact_id, entity_id, snapshot_id, document_id, fact_type, value_text, value_number, unit, created_at
