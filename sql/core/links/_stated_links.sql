-- One row per link that a rule or a person states, by canonical keys. A pair's latest verdict overrules the rules
-- on whether it is one project.
with verdicts as (
    select * from link_verdicts where is_latest
),

rules as (
    select from_key, to_key, link_type, confidence, evidence_json from rule_links
    union all
    select from_key, to_key, link_type, confidence, evidence_json from own_links
)

select r.*, null as decided_at
from rules r
left join verdicts v on v.from_key = least(r.from_key, r.to_key) and v.to_key = greatest(r.from_key, r.to_key)
where v.verdict is null or r.link_type not in ('possible_same_project', 'confirmed_same_project')
union all
select
    from_key,
    to_key,
    'confirmed_same_project'::text,
    1::double,
    json_object(
        'reason', concat('Confirmed by ', decided_by, to_char(decided_at, ' on %Y-%m-%d at %H:%M UTC'), '.'),
        'rule', 'verdict',
        'decided_by', decided_by,
        'decided_at', decided_at
    ),
    decided_at
from verdicts
where verdict = 'confirm'
