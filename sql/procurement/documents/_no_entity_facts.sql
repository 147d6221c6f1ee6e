-- No rows, in the shape of entity_facts: a lake without documents need not plan their views.
select '' as entity_id, '' as fact_id, '' as fact_type, '' as value_text, cast(0 as decimal(18, 2)) as value_number, '' as unit
where false
