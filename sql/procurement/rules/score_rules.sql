-- One row per scoring rule: its points, and the reason that a reader is given. `score_matches` says when it applies.
--
-- These rules suit a builder of public works. Copy both views into the lake's sql/ to make them yours.
select * from (values
    ('target_industry', 30, 'The object is in a target industry'),
    ('large_amount', 25, 'The amount is 100 million roubles or more'),
    ('medium_amount', 10, 'The amount is 10 to 100 million roubles'),
    ('small_amount', -10, 'The amount is under 1 million roubles'),
    ('open_for_bids', 15, 'The tender was planned or open for bids when it was last seen'),
    ('tender_closed', -60, 'The tender is over, or was past its deadline when it was last seen'),
    ('early_signal', 15, 'The project is known ahead of any tender'),
    ('rejected_project', -60, 'The expert conclusion is negative'),
    ('known_buyer', 5, 'The organisation has a valid INN'),
    ('retired', -60, 'The source no longer lists it'),
    ('advance_paid', 10, 'The documents provide for an advance payment'),
    ('no_advance', -5, 'The documents rule out an advance payment'),
    ('high_security', -10, 'The documents ask for a contract security of 20% or more'),
    ('licence_required', -5, 'The documents require a licence or membership of an SRO')
) as score_rules (rule, points, reason)
