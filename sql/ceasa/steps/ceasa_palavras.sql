-- One row per word that publishers use in a unit's text, with the packaging or the canonical unit that it means.
-- Words are in lower case, without accents.

select unnest(string_to_array(grafias, ' ')) as palavra, embalagem, sigla
from (values
    ('caixa caixas caixeta cx cxa cxk cxm cxp cxt cxta cxtm cxto cxtp cxtu', 'caixa', null),
    ('saco sacos saca sc sco', 'saco', null),
    ('fardo frd fd', 'fardo', null),
    ('engradado engr eng eg', 'engradado', null),
    ('bandeja bandejas band bdja bdj bj', 'bandeja', null),
    ('pacote pcte pct pc pt', 'pacote', null),
    ('pregado preg pgm pgim', 'pregado', null),
    ('amarrado ama', 'amarrado', null),
    ('lata', 'lata', null),
    ('vidro vd', 'vidro', null),
    ('balde', 'balde', null),
    ('pote', 'pote', null),
    ('vaso vs', 'vaso', null),
    ('maco macos mc', 'maco', 'maco'),
    ('molho molhos mol', 'molho', 'molho'),
    ('kg kgs k quilo quilos kilo', null, 'kg'),
    ('g gr grs grama gramas', null, 'g'),
    ('l lt litro litros', null, 'l'),
    ('ml', null, 'ml'),
    ('un und uni unid unids unidade unidades um', null, 'un'),
    ('dz dzs duzia duzias', null, 'dz'),
    ('cento centos', null, 'cento'),
    ('espiga espigas', null, 'espiga'),
    ('pe pes', null, 'pe')
) as palavras (grafias, embalagem, sigla)
