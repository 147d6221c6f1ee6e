-- One row per version of a tender, from any source. A column that a source does not publish is null.
with tenders as (
    select 'kontur' as source_system, * from kontur_history
    union all by name
    select 'seldon' as source_system, * from seldon_history
    union all by name
    select 'eis' as source_system, * from eis_history
)

select
    *,
    match_words(source_status, (select array_agg([words, tender_status]) from tender_statuses)) as tender_status,
    cardinality(json_values(lots_json, '*.lot')) as lot_count
from tenders
