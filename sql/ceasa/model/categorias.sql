-- One row per group of products, as the publishers name them.

select distinct categoria_id as id, categoria as slug from ceasa_termos
