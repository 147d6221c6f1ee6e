-- One row per fact in the documents of entity $1, with its first quote.
select
    facts.document_id,
    fact_type,
    value_text,
    value_number,
    unit,
    first_value(quote order by page, start_offset) as quote,
    min(page) as page
from extracted_facts as facts
inner join evidences on evidences.fact_id = facts.id
where entity_id = $1
group by facts.document_id, fact_type, value_text, value_number, unit
order by fact_type, page
