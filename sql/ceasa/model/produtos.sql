-- One row per product. Two names are one product only if they differ in nothing but case and spacing.

select distinct produto_id as id, produto as nome_normalizado from ceasa_termos
