-- One row per market of a publisher.

select entreposto_id as id, ceasa_id, entreposto as slug, min(entreposto_nome) as nome
from ceasa_termos
group by entreposto_id, ceasa_id, entreposto
