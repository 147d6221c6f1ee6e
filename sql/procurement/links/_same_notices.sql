-- One row per two tenders of different sources that bear one official notice number.
-- needs: kontur, seldon else _no_links
select
    a.canonical_key as from_key,
    b.canonical_key as to_key,
    'confirmed_same_project'::text as link_type,
    1::double as confidence,
    json_object('reason', 'Both bear the official notice number ' || a.number || '.', 'rule', 'notice_number', 'value', a.number)
        as evidence_json
from _official_notices a
join _official_notices b on a.number = b.number and a.source_system < b.source_system
