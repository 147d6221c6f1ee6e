-- One row per status of a tender, with the words in which the sources publish it.
select * from (values
    ('planned', 'planned, планируется, планирование, планируем*, запланирован*'),
    ('accepting_bids', 'accepting_bids, подача заявок, прием заявок, текущ*, актуальн*'),
    ('evaluation', 'evaluation, работа комиссии, рассмотрение заявок, подведение итогов'),
    ('failed', 'failed, не состоял*, несостоявш*'),
    ('completed', 'completed, завершен*, заключен*'),
    ('cancelled', 'cancelled, отменен*, аннулирован*')
) as tender_statuses (tender_status, words)
