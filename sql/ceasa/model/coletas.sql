-- One row per source and file content, whatever the file was called and however often it was downloaded.

with batches as (
    select
        ceasa_lotes.*,
        row_number() over (partition by coleta_id order by observed_at, created_at, batch_id) as nth
    from ceasa_lotes
)

select
    coleta_id as id,
    coleta_id as chave_unica,
    ceasa_id,
    file_name as arquivo_raw,
    file_sha256 as hash_raw,
    source_url as url_origem,
    observed_at as baixado_em,
    created_at as processado_em
from batches
where nth = 1
