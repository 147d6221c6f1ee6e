-- One row per developer, technical customer and planner in each version of an EGRZ record.
--
-- A number whose check digit is wrong is kept, and flagged.
with cells as (
    select snapshot_id, entity_id, 'developer' as role, developer_info as info from egrz_history
    union all
    select snapshot_id, entity_id, 'technical_customer', technical_customer_info from egrz_history
    union all
    select snapshot_id, entity_id, 'planner', planner_info from egrz_history
),

texts as (
    select snapshot_id, entity_id, role, unnest(string_to_array(info, '<%>')) as party from cells
),

parties as (
    select
        snapshot_id,
        entity_id,
        role,
        null_if_any(text_before(party, '(ОГРН', '(ИНН'), 'Нет данных', 'Не требуется') as name,
        digits_after(party, 'ИНН:') as inn,
        digits_after(party, 'КПП:') as kpp,
        coalesce(digits_after(party, 'ОГРН:'), digits_after(party, 'ОГРНИП:')) as ogrn
    from texts
)

select *, is_valid_inn(inn) as is_inn_valid, is_valid_ogrn(ogrn) as is_ogrn_valid
from parties
where name is not null
