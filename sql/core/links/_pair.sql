-- One row per link that the matcher proposes between two sources. It is planned and cached once for each pair that
-- [links] declares: `from_records` and `to_records` have a `canonical_key` and a `record` of JSON.
with records as (
    select 'from' as side, canonical_key, record from from_records
    union all
    select 'to' as side, canonical_key, record from to_records
),

matched as (
    select match_records(side, canonical_key, record, $settings) as links from records
),

links as (
    select unnest(links) as link from matched
)

select
    link['from_key']::text as from_key,
    link['to_key']::text as to_key,
    'possible_same_project'::text as link_type,
    link['confidence'] as confidence,
    link['evidence_json']::text as evidence_json
from links
