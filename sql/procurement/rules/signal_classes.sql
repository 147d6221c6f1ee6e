-- One row per class of an EGRZ record, with the words of its result, subject and kind of work that put it there.
--
-- They are read in that order and the first match wins, so a rejected project is never new construction.
select * from (values
    ('rejected', 'отрицательное'),
    ('surveys_only', 'заключение результаты инженерных изысканий'),
    ('new_construction', 'строительство'),
    ('reconstruction', 'реконструкция'),
    ('major_repair', 'капитальный ремонт'),
    ('demolition', 'снос'),
    ('heritage', 'сохранение объекта')
) as signal_classes (signal_class, words)
