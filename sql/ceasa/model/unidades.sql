-- One row per canonical unit.

select content_id('unidade', sigla) as id, sigla, descricao
from (values
    ('kg', 'quilograma'), ('g', 'grama'), ('l', 'litro'), ('ml', 'mililitro'),
    ('un', 'unidade'), ('dz', 'dúzia'), ('cento', 'cento'),
    ('espiga', 'espiga'), ('maco', 'maço'), ('molho', 'molho'), ('pe', 'pé')
) as unidades (sigla, descricao)
