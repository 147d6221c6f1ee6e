-- One row per link.
select id, from_entity_id, to_entity_id, link_type, confidence, evidence_json from entity_links
