-- One row per rule that finds a fact in a page's text. Of an entity's facts of one type, the lowest priority wins.
-- A pattern is a regular expression that ignores case and starts at a word. Its first group, if any, is the
-- number, and its second the unit. A space in it stands for any white space; {names} are in fact_terms.
-- A match that also matches `unless` is dropped.
select *
from (
    values
    ('no_advance', 'advance_payment', 10, 'none',
        '(?:аванс{end}|предоплат{end}|выплата аванса)(?: плат{end})?(?: по (?:настоящему )?(?:контракт|договор){end})?{absent}|без (?:аванса|авансирования|предоплаты)',
        null),
    ('advance_size', 'advance_payment', 20, 'provided',
        '(?:аванс|предоплат|размер аванс){gap}{size}', 'обеспечени|неустойк|штраф|пен[яи]\s|за вычетом|\sостав'),

    ('no_bid_security', 'bid_security', 10, 'none', 'обеспечени{end} заяв{end}(?: на участие[^.;:]*?)?{absent}', null),
    ('bid_security_size', 'bid_security', 20, 'required', 'обеспечени{end} заяв{gap}{size}', 'обеспечени[а-я] исполнени'),

    ('no_contract_security', 'contract_security', 10, 'none',
        'обеспечени{end} исполнения (?:настоящего )?(?:контракта|договора){absent}', null),
    ('contract_security_size', 'contract_security', 20, 'required',
        'обеспечени{end} исполнения (?:настоящего )?(?:контракта|договора){gap}{size}', 'неустойк|штраф|гарантийных|снижен'),

    ('no_warranty_security', 'warranty_security', 10, 'none', 'обеспечени{end} гарантийных обязательств{absent}', null),
    ('warranty_security_size', 'warranty_security', 20, 'required',
        'обеспечени{end} гарантийных обязательств{gap}{size}', 'неустойк|штраф'),

    ('payment_term', 'payment_term', 10, null,
        '(?:срок оплаты|оплата\s|оплачива|(?:производит|осуществляет) оплату|окончательный расч){gap}{period}',
        'неустойк|штраф|пен[яи]\s|аванс|предоплат'),

    ('delivery_term', 'delivery_term', 10, null,
        '(?:сроки? (?:поставки|выполнения работ|оказания услуг)|поставка товар|поставляет|(?:работы|услуги) (?:выполня|оказыва|должны быть)){gap}{period}',
        'уведом|извеща|оплат|недостатк|нарушени'),

    ('warranty_term', 'warranty', 10, null,
        '(?:гарантийный срок|срок гарантии|гарантия[\s:]){gap}{period}', 'устран|продлева|банковск|независим'),

    ('no_licence', 'licence_required', 10, 'none', '(?:наличие )?лицензи{end}{absent}', null),
    ('licence', 'licence_required', 20, 'required',
        '(?:наличие|иметь|обладать|требуется|копи{end})(?: (?:у )?[а-яё]+){0,2} лицензи(?:я|и|ю|ей)(?:[\s,][^.;]*)?',
        'не\s+(?:треб|установл)|программ'),

    ('no_sro', 'sro_required', 10, 'none', 'членств{end} в (?:сро|саморегулируем{end} организаци{end}){absent}', null),
    ('sro', 'sro_required', 20, 'required',
        '(?:членом|членств{end} в|реестра членов) (?:(?-i:СРО)|саморегулируем{end} организаци{end})[^.;]*',
        'не\s+(?:треб|установл)')
) as rules (rule, fact_type, priority, value_text, pattern, unless)
