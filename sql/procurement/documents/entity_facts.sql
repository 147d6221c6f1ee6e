-- One row per entity and type of fact, from the documents that it has now: the newest, then by priority and page.
-- needs: document_log else _no_entity_facts
-- cached
with ranked as (
    select
        facts.*,
        row_number() over (
            partition by facts.entity_id, facts.fact_type
            order by documents.attached_at desc, facts.priority, facts.first_position, facts.id
        ) as preference
    from extracted_facts as facts
    inner join documents on documents.id = facts.document_id
    where documents.replaced_at is null
)

select entity_id, id as fact_id, fact_type, value_text, value_number, unit
from ranked
where preference = 1
