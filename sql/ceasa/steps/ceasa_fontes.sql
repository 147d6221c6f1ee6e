-- One row per source of the pack, with its publisher. A file of `ceasa_csv` may name another.

select * from (values
    ('ceasa_pr', 'ceasa-pr', 'CEASA-PR', 'PR', 'https://www.ceasa.pr.gov.br'),
    ('ceasa_rj', 'ceasa-rj', 'CEASA-RJ', 'RJ', 'https://www.rj.gov.br/ceasa'),
    ('ceasa_rs', 'ceasa-rs', 'CEASA-RS', 'RS', 'https://ceasa.rs.gov.br'),
    ('prohort', 'prohort', 'Prohort', null, 'https://portaldeinformacoes.conab.gov.br'),
    ('ceagesp', 'ceagesp', 'CEAGESP', 'SP', 'https://ceagesp.gov.br/cotacoes/'),
    ('ceasa_csv', 'outras', 'Outras', null, null)
) as fontes (source_system, slug, nome, uf, url_origem)
