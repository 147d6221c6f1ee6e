-- One row per verdict that was ever given on a pair of entities. Only the one that is_latest counts.
select
    from_key,
    to_key,
    verdict,
    decided_by,
    decided_at,
    row_number() over (
        partition by from_key, to_key
        order by decided_at desc nulls last, after_commit desc nulls last, verdict desc, source_record_id
    ) = 1 as is_latest,
    batch_id,
    source_record_id
from link_verdicts_records
