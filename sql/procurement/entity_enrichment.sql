-- One row per entity: the names of its region and industry, its organisation in one spelling, and its signal class.
--
-- A number whose check digit is wrong is kept, and flagged.
with conclusions as (
    select
        snapshot_id,
        coalesce(
            digits_after(text_before(developer_info, '<%>'), 'ОГРН:'),
            digits_after(text_before(developer_info, '<%>'), 'ОГРНИП:')
        ) as org_ogrn,
        coalesce(
            match_words(
                concat_ws(' ', expertise_result_type, expertise_document_type, work_type, object_name),
                (select array_agg([words, signal_class]) from signal_classes)
            ),
            'other'
        ) as signal_class
    from egrz_history
),

named as (
    select
        *,
        match_words(current_org_name, (select array_agg([words, legal_form]) from legal_forms)) as legal_form,
        drop_words(current_org_name, (select array_agg([words, legal_form]) from legal_forms)) as bare_name
    from entities
)

select
    named.id as entity_id,
    named.canonical_key,
    named.current_region_code as region_code,
    regions.region_name,
    named.current_industry_code as industry_code,
    industries.industry_name,
    named.current_org_name as org_name,
    named.legal_form,
    nullif(concat_ws(' ', named.legal_form, named.bare_name), '') as org_name_normalised,
    named.current_org_inn as org_inn,
    is_valid_inn(named.current_org_inn) as is_inn_valid,
    conclusions.org_ogrn,
    is_valid_ogrn(conclusions.org_ogrn) as is_ogrn_valid,
    conclusions.signal_class
from named
left join regions on regions.region_code = named.current_region_code
left join industries on industries.industry_code = named.current_industry_code
left join conclusions on conclusions.snapshot_id = named.current_published_snapshot_id
