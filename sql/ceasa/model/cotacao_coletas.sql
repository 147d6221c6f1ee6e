-- One row per quote and collection in which it was seen, with the row of the file where it first stands.
-- cached

select cotacao_id, coleta_id, min(row_number) as linha
from ceasa_lotes
join ceasa_linhas on ceasa_linhas.batch_id = ceasa_lotes.batch_id
group by cotacao_id, coleta_id
