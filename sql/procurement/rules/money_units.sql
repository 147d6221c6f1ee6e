-- One row per unit of a funding workbook: how many roubles it is, and the words that state it.
select * from (values
    ('1000000000', 'млрд руб*, миллиард* руб*'),
    ('1000000', 'млн руб*, миллион* руб*'),
    ('1000', 'тыс руб*, тысяч* руб*, тыс р'),
    ('1', '; руб, рублей, рублях, рубли')
) as money_units (roubles, words)
