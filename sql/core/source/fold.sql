-- History: one row per version. It folds the observations of some batches into `earlier`, its own result for all the
-- batches before them. So the same SQL serves a rebuild, where `earlier` is empty, and a daily refresh.
--
-- A key is the two halves of the entity's id. `record` points to a line of a batch; `state` points to the mapped row
-- that the line gave.
with events as (
    -- An entity's last version so far enters as a single sighting that remembers how it began.
    select
        e.key1, e.key2, e.last_seen_at as seen_at, true as is_valid, -1 as position, null as rank,
        0 as content, e.last_record as record, e.last_state as state, e.material, e.scope,
        coalesce(e.valid_to, c.due) as due,
        e.version, e.valid_from, e.first_record, e.first_state, e.first_discovered_at
    from (select scope, due from calendar where slot = -1) c
    right join earlier e on e.scope = c.scope
    where e.is_last
    union all
    select
        o.key1, o.key2, c.observed_at, o.is_valid, c.position, o.rank,
        o.content, o.record, o.state, o.material, o.scope,
        c.due,
        null, null, null, null, null
    from calendar c
    join observations o on o.slot = c.slot and o.scope = c.scope
),

-- Of an entity's events at one time, one stands: a valid row over a rejected one, then the later commit, then the
-- source's order column, then the content's hash, which does not depend on the order of rows.
standing as (
    select * exclude (position, rank, content, next_at)
    from (
        select
            *,
            lead(seen_at) over (
                partition by key1, key2 order by seen_at, is_valid, position, rank nulls first, content, record desc
            ) as next_at
        from events
    )
    where next_at is distinct from seen_at
),

-- A rejected row keeps alive what was last shown, but does not bring back an entity that is retired: 0 is no hash.
shown as (
    select
        key1, key2, seen_at, scope, due,
        version, valid_from, first_record, first_state, first_discovered_at,
        last_value(case when is_valid then material when was_due < seen_at then 0 end) ignore nulls over so_far
            as material,
        last_value(case when is_valid then record end) ignore nulls over so_far as last_record,
        last_value(case when is_valid then state end) ignore nulls over so_far as last_state,
        last_value(case when is_valid then seen_at end) ignore nulls over so_far as last_seen_at
    from (select *, lag(due) over (partition by key1, key2 order by seen_at) as was_due from standing)
    window so_far as (partition by key1, key2 order by seen_at rows between unbounded preceding and current row)
),

-- A version opens and closes where the material fields change, or where a full dump lacked the entity.
edges as (
    select
        *,
        (lag(material) over w <> material or lag(due) over w < seen_at) is true or lag(seen_at) over w is null as opens,
        (due < lead(seen_at) over w) is true or (due is not null and lead(seen_at) over w is null) as is_retired,
        (lead(material) over w = material) is not true as changes,
        lead(seen_at) over w as next_at
    from shown
    where material <> 0
    window w as (partition by key1, key2 order by seen_at)
),

runs as (
    select
        key1, key2, seen_at, material, scope, last_record, last_state, last_seen_at, is_retired,
        is_retired or changes as closes,
        next_at is null as is_last,
        case when is_retired then due else next_at end as valid_to,
        first_value(coalesce(version, 1)) over so_far as first_version,
        first_value(coalesce(first_discovered_at, seen_at)) over so_far as first_discovered_at,
        last_value(case when opens then coalesce(valid_from, seen_at) end) ignore nulls over so_far as valid_from,
        last_value(case when opens then coalesce(first_record, last_record) end) ignore nulls over so_far
            as first_record,
        last_value(case when opens then coalesce(first_state, last_state) end) ignore nulls over so_far as first_state
    from edges
    where opens or is_retired or changes
    window so_far as (partition by key1, key2 order by seen_at rows between unbounded preceding and current row)
)

select
    key1, key2,
    first_version - 1 + cast(row_number() over (partition by key1, key2 order by seen_at) as bigint) as version,
    valid_from, valid_to, is_last, is_retired, material, scope,
    first_record, first_state, first_discovered_at,
    last_record, last_state, last_seen_at
from runs
where closes
union all
select * from earlier where not is_last
