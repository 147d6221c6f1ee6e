-- One row per spelling of a product in a source.

select distinct produto_alias_id as id, produto_id, nome_original from ceasa_termos
