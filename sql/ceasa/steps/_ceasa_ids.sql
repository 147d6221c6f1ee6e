-- The ids that a quote's names give. None depends on the file that the quote came in.
content_id('ceasa', ceasa) as ceasa_id,
content_id('entreposto', ceasa, entreposto) as entreposto_id,
content_id('categoria', categoria) as categoria_id,
content_id('produto', produto) as produto_id,
content_id('produto_alias', nome_original) as produto_alias_id,
case when unidade_original is not null then content_id('apresentacao', unidade_original, tamanho) end
    as apresentacao_unidade_id
