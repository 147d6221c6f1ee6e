-- One row per source of funding, with the words that name it in a column's header.
--
-- A level outranks a total, because a level's column can stand under a group called «Всего».
select * from (values
    ('federal', 'федеральн*, фб'),
    ('regional', 'областн*, краев*, республиканск*, окружн*, региональн*, бюджет* субъект*, бюджет* области, об, рб, кб'),
    ('local', 'местн*, муниципальн*, мб'),
    ('extra_budgetary', 'внебюджетн*, вбс, ви'),
    ('total', '; всего, итого'),
    ('other', 'иные, иных, прочие, прочих;; в том числе, в т ч')
) as budget_levels (budget_level, words)
