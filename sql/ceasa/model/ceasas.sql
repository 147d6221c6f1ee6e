-- One row per publisher that has a collection or a quote.

with named as (
    select ceasa as slug, ceasa_nome as nome, uf from ceasa_termos
    union all
    select slug, nome, uf from ceasa_fontes where content_id('ceasa', slug) in (select ceasa_id from coletas)
),

publishers as (
    select slug, min(nome) as nome, min(uf) as uf from named group by slug
)

select
    content_id('ceasa', publishers.slug) as id,
    estados.id as estado_id,
    publishers.slug,
    publishers.nome,
    ceasa_fontes.url_origem
from publishers
left join estados on estados.uf = publishers.uf
left join ceasa_fontes on ceasa_fontes.slug = publishers.slug
