//! History against a naive model of its rules, over random mixes of full, partial, late, repeated and retracted
//! batches. `PROPTEST_CASES` and `PROPTEST_RNG_SEED` search further.

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use varve::output::rows;
use varve::{AsOf, Intake, Lake, Original, Progress, QueryOptions, Status};

const MAPPING: &str = r#"
    select _record, "id" as external_id, "name" as title, "region" as region, "note" as note,
        case when "note" = '9' then 'a bad value' end as _reject
    from input"#;

const VERSIONS: &str = "
    select concat_ws(' ', external_id, version, title, region, note, to_char(valid_from, '%-d'), to_char(valid_to, '%-d')) as line
    from shop_snapshots";

const ENTITIES: &str = "
    select concat_ws(' ', e.external_id, e.current_title, c.note, e.is_active, to_char(e.first_discovered_at, '%-d'),
        to_char(e.last_discovered_at, '%-d')) as line
    from entities e join shop_current c on c.entity_id = e.id";

/// `note` is not material, and its value [`REJECTED`] rejects the row.
#[derive(Debug, Clone, Copy, PartialEq)]
struct Row {
    name: u8,
    region: u8,
    note: u8,
}

const REJECTED: u8 = 9;

#[derive(Debug, Clone)]
struct Dump {
    day: u32,
    full: bool,
    rows: BTreeMap<u8, Row>,
}

#[derive(Debug, Clone)]
enum Step {
    Ingest(Dump),
    /// An earlier dump's rows again, on its own day or on another.
    Repeat(prop::sample::Index, Option<u32>),
    Retract(prop::sample::Index),
}

#[derive(Debug)]
struct Version {
    first: Row,
    from: u32,
    to: Option<u32>,
}

#[derive(Debug, Default)]
struct Entity {
    versions: Vec<Version>,
    /// Its last valid row, and the day of that.
    latest: Option<(Row, u32)>,
    scope: u8,
}

/// Replays the dumps day by day. They come in the order of their commits.
fn history(dumps: &[(String, Dump)], scoped: bool) -> BTreeMap<u8, Entity> {
    let scope = |row: &Row| if scoped { row.region } else { 0 };
    let mut entities = BTreeMap::<u8, Entity>::new();
    for day in dumps.iter().map(|(_, dump)| dump.day).collect::<BTreeSet<_>>() {
        let (mut seen, mut covered) = (Vec::<(u8, Row)>::new(), BTreeSet::new());
        for (_, dump) in dumps.iter().filter(|(_, dump)| dump.day == day) {
            let valid = dump.rows.values().filter(|row| row.note != REJECTED);
            let scopes: BTreeSet<_> = valid.map(scope).chain((!scoped).then_some(0)).collect();
            if dump.full {
                seen.retain(|(_, row)| !scopes.contains(&scope(row)));
                covered.extend(scopes.clone());
            }
            seen.extend(dump.rows.clone().into_iter().filter(|(_, row)| scopes.contains(&scope(row))));
        }
        seen.sort_by_key(|(_, row)| row.note != REJECTED);
        let seen: BTreeMap<_, _> = seen.into_iter().collect();
        for (_, entity) in entities.iter_mut().filter(|(key, e)| !seen.contains_key(key) && covered.contains(&e.scope))
        {
            entity.versions.last_mut().map(|version| version.to.get_or_insert(day));
        }
        for (key, row) in seen {
            let entity = entities.entry(key).or_default();
            entity.scope = scope(&row);
            if row.note == REJECTED {
                continue;
            }
            entity.latest = Some((row, day));
            match entity.versions.last_mut().filter(|version| version.to.is_none()) {
                Some(open) if (open.first.name, open.first.region) == (row.name, row.region) => continue,
                Some(open) => open.to = Some(day),
                None => {}
            }
            entity.versions.push(Version { first: row, from: day, to: None });
        }
    }
    entities
}

/// The rows that [`VERSIONS`] and [`ENTITIES`] should give.
fn expected(entities: &BTreeMap<u8, Entity>) -> [Vec<String>; 2] {
    let (mut versions, mut current) = (Vec::new(), Vec::new());
    for (key, entity) in entities {
        for (index, Version { first: Row { name, region, note }, from, to }) in entity.versions.iter().enumerate() {
            let to = to.map(|day| format!(" {day}")).unwrap_or_default();
            versions.push(format!("{key} {} {name} {region} {note} {from}{to}", index + 1));
        }
        if let (Some((row, day)), Some(first), Some(last)) =
            (entity.latest, entity.versions.first(), entity.versions.last())
        {
            current.push(format!("{key} {} {} {} {} {day}", row.name, row.note, last.to.is_none(), first.from));
        }
    }
    [versions, current]
}

fn noon(day: u32) -> chrono::DateTime<chrono::Utc> {
    format!("2026-01-{day:02}T12:00:00Z").parse().unwrap()
}

async fn lines(lake: &Lake, query: &str, options: QueryOptions) -> Vec<String> {
    let found: Vec<BTreeMap<String, String>> = rows(&lake.query(query, options).await.unwrap()).unwrap();
    let mut lines: Vec<_> = found.into_iter().flat_map(BTreeMap::into_values).collect();
    lines.sort();
    lines
}

async fn compare(lake: &Lake, dumps: &[(String, Dump)], scoped: bool, options: QueryOptions) {
    let found = [lines(lake, VERSIONS, options).await, lines(lake, ENTITIES, options).await];
    assert_eq!(found, expected(&history(dumps, scoped)), "{options:?}");
}

/// Gives the batch's id. A hold is overruled, so that the model need not foresee it.
async fn ingest(lake: &Lake, dump: &Dump) -> String {
    let lines = dump.rows.iter().map(|(key, Row { name, region, note })| format!("{key},{name},{region},{note}\n"));
    let csv = format!("id,name,region,note\n{}", lines.collect::<String>());
    let mut intake = Intake::new("shop", vec![Original::bytes("shop.csv", csv)]);
    (intake.observed_at, intake.full_refresh) = (Some(noon(dump.day)), Some(dump.full));
    let batch = lake.ingest(vec![intake], &Progress::default()).await.unwrap().remove(0).batch;
    if batch.status == Status::Held {
        lake.accept(&batch.id).await.unwrap();
    }
    batch.id.clone()
}

async fn play(scoped: bool, steps: Vec<(Step, bool)>, as_of: u32) {
    let folder = tempfile::tempdir().unwrap();
    let scope = if scoped { "scope = ['region']" } else { "" };
    std::fs::write(folder.path().join("varve.toml"), format!("[sources.shop]\nnot_material = ['note']\n{scope}"))
        .unwrap();
    std::fs::create_dir(folder.path().join("sql")).unwrap();
    std::fs::write(folder.path().join("sql/shop_mapping.sql"), MAPPING).unwrap();
    let lake = Lake::open(folder.path().to_str().unwrap()).await.unwrap();

    let (mut sent, mut applied) = (Vec::<Dump>::new(), Vec::<(String, Dump)>::new());
    for (step, is_queried) in steps {
        let dump = match step {
            Step::Ingest(dump) => Some(dump),
            Step::Repeat(which, day) if !sent.is_empty() => {
                Some(Dump { day: day.unwrap_or(which.get(&sent).day), ..which.get(&sent).clone() })
            }
            Step::Retract(which) if !applied.is_empty() => {
                lake.retract(&applied.remove(which.index(applied.len())).0).await.unwrap();
                None
            }
            _ => None,
        };
        if let Some(dump) = dump {
            let id = ingest(&lake, &dump).await;
            // The same rows at the same time change nothing, unless other options make them replace their batch.
            let is_same = |known: &Dump| (known.day, &known.rows) == (dump.day, &dump.rows);
            if !applied.iter().any(|(_, known)| is_same(known) && known.full == dump.full) {
                applied.retain(|(_, known)| !is_same(known));
                applied.push((id, dump.clone()));
            }
            sent.push(dump);
        }
        if is_queried {
            compare(&lake, &applied, scoped, QueryOptions::default()).await;
            lake.sweep_cache().await.unwrap();
        }
    }
    compare(&lake, &applied, scoped, QueryOptions::default()).await;
    compare(&lake, &applied, scoped, QueryOptions { no_cache: true, as_of: None }).await;
    applied.retain(|(_, dump)| dump.day <= as_of);
    compare(&lake, &applied, scoped, QueryOptions { no_cache: false, as_of: Some(AsOf::Instant(noon(as_of))) }).await;
}

const DAYS: std::ops::Range<u32> = 1..8;

fn step() -> impl Strategy<Value = Step> {
    let usually = |usual: u8, rare: u8| prop_oneof![5 => Just(usual), 1 => Just(rare)];
    let note = prop_oneof![6 => 0..2u8, 1 => Just(REJECTED)];
    let row = (usually(0, 1), usually(0, 1), note).prop_map(|(name, region, note)| Row { name, region, note });
    let dump = (DAYS, any::<bool>(), prop::collection::btree_map(0..6u8, row, 0..6));
    prop_oneof![
        5 => dump.prop_map(|(day, full, rows)| Step::Ingest(Dump { day, full, rows })),
        2 => (any::<prop::sample::Index>(), prop::option::of(DAYS)).prop_map(|(which, day)| Step::Repeat(which, day)),
        1 => any::<prop::sample::Index>().prop_map(Step::Retract),
    ]
}

fn config() -> Config {
    let fixed = Config { cases: 12, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    proptest::test_runner::contextualize_config(Config { max_shrink_iters: 40, ..fixed })
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn the_views_equal_the_model(
        scoped in any::<bool>(),
        steps in prop::collection::vec((step(), prop::bool::weighted(0.4)), 1..11),
        as_of in DAYS,
    ) {
        let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build().unwrap();
        runtime.block_on(play(scoped, steps, as_of));
    }
}
