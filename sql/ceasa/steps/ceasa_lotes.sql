-- One row per accepted batch of the pack, with its collection and its publisher.

with named as (
    select batch_id, min(ceasa) as slug from ceasa_csv_records group by batch_id having min(ceasa) = max(ceasa)
)

select
    batches.id as batch_id,
    content_id('coleta', batches.source_system, batches.file_sha256) as coleta_id,
    content_id('ceasa', coalesce(named.slug, ceasa_fontes.slug)) as ceasa_id,
    batches.file_name,
    batches.file_sha256,
    batches.source_url,
    batches.observed_at,
    batches.created_at
from source_batches as batches
join ceasa_fontes on ceasa_fontes.source_system = batches.source_system
left join named on named.batch_id = batches.id
where batches.state = 'accepted'
