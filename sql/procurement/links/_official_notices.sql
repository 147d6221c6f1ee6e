-- One row per tender with a number from the state system: 19 digits under 44-FZ, 11 under 223-FZ, 18 under decree 615.
-- Commercial numbers are free-form, and two sites reuse them. A number that many tenders bear is a placeholder.
with tenders as (
    select canonical_key, 'kontur' as source_system, notification_number from kontur_current
    union all
    select canonical_key, 'seldon', notification_number from seldon_current
    union all
    select canonical_key, 'eis', notification_number from eis_current
),

numbered as (
    select canonical_key, source_system, btrim(notification_number, '№ ') as number from tenders
),

counted as (
    select *, count(*) over (partition by number) as holders
    from numbered
    where regexp_like(number, '^(\d{18,19}|3\d{10})$') and btrim(number, left(number, 1)) <> ''
)

select canonical_key, source_system, number from counted where holders <= 20
