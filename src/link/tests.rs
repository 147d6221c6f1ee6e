//! The matcher as a whole, on invented tables.

use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use super::*;

fn table(columns: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> Table {
    let record = |(at, cells)| Record { key: format!("k{at}"), cells };
    Table {
        columns: columns.iter().map(|&name| name.into()).collect(),
        records: rows.into_iter().enumerate().map(record).collect(),
    }
}

fn word(random: &mut StdRng) -> String {
    (0..random.random_range(5..9)).map(|_| random.random_range('a'..='z')).collect()
}

/// Firms, of which the first `shared` are in both tables under one key, with a letter lost.
fn firms(count: usize, shared: usize) -> [Table; 2] {
    let mut random = StdRng::seed_from_u64(7);
    let mut firm =
        || vec![format!("{} {} Ltd", word(&mut random), word(&mut random)), format!("{} Road", word(&mut random))];
    let left: Vec<_> = (0..count).map(|_| firm()).collect();
    let right: Vec<_> = (0..count)
        .map(|at| if at < shared { vec![left[at][0][1..].into(), left[at][1].clone()] } else { firm() })
        .collect();
    [table(&["name", "street"], left), table(&["firm", "address"], right)]
}

/// How many links join records of one key, and how many do not.
fn right_and_wrong(tables: [Table; 2], settings: &Settings) -> (usize, usize) {
    let links = match_tables(tables, settings);
    let right = links.iter().filter(|link| link.keys[0] == link.keys[1]).count();
    (right, links.len() - right)
}

#[test]
fn partners_are_found_however_many_there_are() {
    for (count, shared) in [(200, 200), (200, 10), (200, 0), (3, 1), (1, 1), (1, 0), (0, 0)] {
        assert_eq!(right_and_wrong(firms(count, shared), &Settings::default()), (shared, 0), "{shared} of {count}");
    }
}

#[test]
fn row_order_changes_nothing() {
    let mut tables = firms(150, 60);
    // Ties are where order would show.
    let twins: Vec<_> =
        tables[1].records[..20].iter().map(|twin| Record { key: format!("{}b", twin.key), ..twin.clone() }).collect();
    tables[1].records.extend(twins);
    let expected = match_tables(tables.clone(), &Settings::default());
    assert!(expected.len() >= 40);
    for seed in 0..3 {
        tables.iter_mut().for_each(|table| table.records.shuffle(&mut StdRng::seed_from_u64(seed)));
        assert_eq!(match_tables(tables.clone(), &Settings::default()), expected);
    }
}

#[test]
fn dates_and_amounts_alone_can_decide() {
    let mut random = StdRng::seed_from_u64(3);
    let mut payment = || {
        (
            random.random_range(1..13),
            random.random_range(1..27),
            random.random_range(100..90_000),
            random.random_range(10..40),
        )
    };
    let paid: Vec<(u32, u32, u32, u32)> = (0..300).map(|_| payment()).collect();
    let left = paid.iter().map(|(month, day, sum, till)| {
        vec![format!("2026-{month:02}-{day:02}"), format!("{sum}.50"), till.to_string()]
    });
    let right = paid.iter().map(|(month, day, sum, till)| {
        vec![format!("{:02}.{month:02}.2026", day + sum % 3), format!("{sum}.5"), till.to_string()]
    });
    let tables = [table(&["day", "amount", "till"], left), table(&["posted", "total", "terminal"], right)];
    assert_eq!(right_and_wrong(tables, &Settings::default()), (300, 0));
}

#[test]
fn a_value_that_thousands_share_makes_no_pairs() {
    let mut tables = firms(30, 30);
    for (side, table) in tables.iter_mut().enumerate() {
        let stock =
            |at| Record { key: format!("stock{side}-{at}"), cells: vec!["Repairs".into(), "0000000000".into()] };
        table.records.extend((0..2000).map(stock));
    }
    assert_eq!(
        fitting::Model::new(tables.clone(), &Settings::default())
            .keys()
            .filter(|keys| keys[0].starts_with('s') && keys[1].starts_with('s'))
            .count(),
        0
    );
    assert_eq!(right_and_wrong(tables, &Settings::default()), (30, 0));
}

#[test]
fn a_sources_own_ids_are_not_compared() {
    let mut tables = firms(40, 0);
    for table in &mut tables {
        table.columns.push("id".into());
        table.records.iter_mut().for_each(|record| record.cells.push(record.key.clone()));
    }
    assert_eq!(right_and_wrong(tables.clone(), &Settings::default()), (0, 0));
    let by_id = Settings { weights: [("id".into(), 20.0)].into(), ..Settings::default() };
    assert_eq!(right_and_wrong(tables, &by_id), (40, 0));
}

#[test]
fn an_empty_column_changes_nothing() {
    let mut tables = firms(60, 30);
    tables.iter_mut().for_each(|table| table.columns.truncate(1));
    let expected = match_tables(tables.clone(), &Settings { threshold: 0.01, ..Settings::default() });
    for table in &mut tables {
        table.columns.push("note".into());
        table.records.iter_mut().for_each(|record| record.cells[1].clear());
    }
    assert!(expected.len() >= 30);
    assert_eq!(match_tables(tables, &Settings { threshold: 0.01, ..Settings::default() }), expected);
}

#[test]
fn evidence_names_agreement_conflict_and_the_rival() {
    let mut tables = firms(50, 50);
    tables[1].records[0].cells[1] = "Elsewhere".into();
    let links = match_tables(tables.clone(), &Settings { threshold: 0.1, ..Settings::default() });
    let evidence = Evidence::parse(&links[0].evidence_json);
    assert_eq!(links[0].keys, ["k0", "k0"]);
    assert_eq!(
        (evidence.conflicted[1].field.as_str(), evidence.conflicted[1].to.as_str()),
        ("street / address", "Elsewhere")
    );
    assert_eq!(evidence.shared_words[0], tables[0].records[0].cells[0].split(' ').nth(1).unwrap());
    assert!(evidence.rival.unwrap().similarity < evidence.similarity.unwrap());
    assert_eq!(Evidence::parse(&links[1].evidence_json).agreed[0].field, "street / address");
}

#[test]
fn any_text_can_be_read() {
    let pieces = [
        "г.",
        "№",
        " ",
        "этап",
        "1",
        "-",
        ".",
        ":",
        "İ",
        "ﬁ",
        "й",
        "\u{301}",
        "ул",
        "Ёж",
        "=",
        ";",
        "2026-01-01",
        "½",
        "и",
        ",",
    ];
    let mut random = StdRng::seed_from_u64(1);
    let mut text =
        || (0..random.random_range(0..12)).map(|_| pieces[random.random_range(0..pieces.len())]).collect::<String>();
    let texts: Vec<String> = (0..400).map(|_| text()).collect();
    let side = || table(&["text", "marks"], texts.iter().map(|text| vec![text.clone(), designators(text)]));
    let links = match_tables([side(), side()], &Settings { must_agree: vec!["marks".into()], ..Settings::default() });
    assert!(links.len() > 100 && links.iter().all(|link| (0.5..=1.0).contains(&link.confidence)));
}
