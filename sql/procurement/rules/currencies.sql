-- One row per currency that the sources spell in several ways. Any other is kept as it is written.
select * from (values
    ('RUB', 'rub, rur, 643, 810, руб, рубль, рубли, российск* рубл*'),
    ('BYN', 'byn, 933, белорусск* рубл*'),
    ('USD', 'usd, 840, доллар* сша'),
    ('EUR', 'eur, 978, евро'),
    ('CNY', 'cny, 156, юань')
) as currencies (currency, words)
