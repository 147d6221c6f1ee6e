//! Links between a user's own sources: proposals, settings, verdicts and projects.

use crate::harness::TestLake;

const LINKS: &str = "select from_key, to_key, link_type from entity_links order by 1, 2, 3";
const PAIRS: &str = "select from_key, to_key from entity_links order by 1, 2";

const LEFT: &str = "id,name,city,phone
1,Harbour View Dental Clinic,Leith,555-0141
2,Quillfeather Books,Bath,555-0172
3,Northgate Tyre Service,York,555-0113
4,The Copper Kettle,Wells,555-0194
";
const ORDER: &str = "id,firm,town,phone
1,Marlowe Garden Supplies,Ely,555-0925
2,Harbour View Dental Clinic Ltd,Leith,555-0141
3,Quillfeather Books,Derby,555-0172
";

fn add_source(lake: &TestLake, name: &str, rows: &str) {
    let columns = rows.lines().next().unwrap().split(',').map(|column| format!("\"{column}\""));
    lake.view(
        &format!("{name}_mapping"),
        &format!("select _record, \"id\" as external_id, {} from input", Vec::from_iter(columns).join(", ")),
    );
    lake.configure(&format!("[sources.{name}]\n"));
    lake.run(&["ingest", name, &lake.file(&format!("{name}.csv"), rows), "--observed-at", "2026-01-01"]);
}

/// Two sources whose names are SQL keywords.
fn firms() -> TestLake {
    let lake = TestLake::new(&[]);
    add_source(&lake, "left", LEFT);
    add_source(&lake, "order", ORDER);
    lake
}

fn linked() -> TestLake {
    let lake = firms();
    lake.run(&["link", "add", "left", "order"]);
    lake
}

#[test]
fn any_two_sources_link_with_no_settings() {
    let lake = firms();
    assert_eq!(lake.row("select (select count(*) from entity_links) as links, (select count(*) from projects)"), "0|0");
    lake.run(&["link", "add", "left", "order"]);
    lake.run(&["link", "add", "order", "left"]).says("already");
    assert_eq!(lake.rows(LINKS), ["left:1|order:2|possible_same_project", "left:2|order:3|possible_same_project"]);
    let all = "select * from entity_links order by id";
    assert_eq!(lake.sql(all), lake.sql_with(&["--no-cache"], all));
    assert_eq!(lake.row("select count(*) from entities"), "7");
    lake.run(&["show", "order:2"]).says("left:1").says("Agrees on phone: “555-0141”.").says("Both say: ");
}

#[test]
fn links_follow_new_batches_and_retirements() {
    let lake = linked();
    assert_eq!(lake.rows(PAIRS).len(), 2);
    let later =
        lake.file("later.csv", ORDER.replace("3,Quillfeather Books,Derby,555-0172", "9,Copper Kettle,Wells,555-0194"));
    let held = lake.exits(3, &["--json", "ingest", "order", &later, "--full-refresh", "--observed-at", "2026-02-01"]);
    assert!(held.stdout.contains("held"));
    lake.run(&["batch", "accept", &lake.row("select id from source_batches where state = 'held'")]);
    assert_eq!(lake.rows(PAIRS), ["left:1|order:2", "left:4|order:9"]);
    assert_eq!(lake.sql_with(&["--as-of", "2026-01-15"], PAIRS), [["left:1", "order:2"], ["left:2", "order:3"]]);
}

#[test]
fn a_query_that_names_no_link_does_not_match() {
    let lake = linked();
    let has_matched = || {
        walkdir::WalkDir::new(lake.root())
            .into_iter()
            .any(|file| file.unwrap().path().to_string_lossy().contains("_matches"))
    };
    lake.sql("select * from entities");
    lake.sql("select * from projects");
    assert!(!has_matched());
    lake.sql(PAIRS);
    assert!(has_matched());
}

#[test]
fn columns_and_rules_can_be_chosen() {
    let lake = linked();
    lake.configure("columns = [['name', 'firm'], ['city', 'town']]\nmust_agree = ['city']\n");
    assert_eq!(lake.rows(PAIRS), ["left:1|order:2"]);
    assert!(!lake.row("select evidence_json from entity_links").contains("phone"));
}

#[test]
fn a_threshold_cuts_by_confidence() {
    let lake = linked();
    let best = lake.row("select max(confidence) from entity_links");
    lake.configure(&format!("threshold = {best}\n"));
    assert_eq!(lake.rows("select confidence from entity_links"), [best]);
}

#[test]
fn wrong_settings_are_named() {
    for (setting, fault) in [
        ("weights = { nmae = 2 }", "`nmae` is not among the columns"),
        ("treshold = 0.4", "treshold"),
        ("threshold = 70", "at most 1"),
    ] {
        let lake = linked();
        lake.configure(setting);
        lake.exits(1, &["sql", PAIRS]).says("links.left-order").says(fault);
    }
}

#[test]
fn wrong_commands_change_nothing() {
    let lake = firms();
    lake.exits(2, &["link", "add", "left", "right"]).says("no source `right`");
    lake.exits(2, &["link", "add", "left", "left"]).says("itself");
    lake.exits(2, &["link", "add", "left", "link_verdicts"]).says("no entities");
    lake.exits(1, &["link", "confirm", "left:1", "order:7' or '1'='1"]).says("no entity");
    lake.exits(2, &["link", "reject", "left:1", "left:1"]).says("two entities");
    assert_eq!(
        lake.row("select (select count(*) from entity_links) as links, (select count(*) from link_verdicts)"),
        "0|0"
    );
}

#[test]
fn the_latest_verdict_wins_and_survives_a_rebuild() {
    let lake = linked();
    lake.run(&["link", "confirm", "left:2", "order:3"]);
    lake.run(&["link", "reject", "order:3", "left:2"]);
    lake.run(&["link", "reject", "left:1", "order:2"]);
    lake.run(&["link", "confirm", "order:2", "left:1", "--by", "night shift"]);
    lake.run(&["rebuild"]);
    assert_eq!(lake.rows(LINKS), ["left:1|order:2|confirmed_same_project"]);
    lake.run(&["show", "left:1"]).says("Confirmed by night shift on 20");
    assert_eq!(lake.row("select count(*), count(decided_at), count(decided_by) from link_verdicts"), "4|4|4");

    let rejection = lake.row("select batch_id from link_verdicts where is_latest and verdict = 'reject'");
    lake.run(&["batch", "retract", &rejection]);
    assert_eq!(lake.rows(PAIRS), ["left:1|order:2", "left:2|order:3"]);
}

#[test]
fn projects_follow_confirmed_chains_and_show_contradictions() {
    let lake = linked();
    let members = "select canonical_key, member_count, is_contradicted from projects order by 1";
    assert!(lake.rows(members).is_empty());
    for [from, to] in [["left:1", "order:2"], ["order:2", "left:3"], ["left:4", "order:1"]] {
        lake.run(&["link", "confirm", from, to]);
    }
    lake.run(&["link", "reject", "left:3", "left:1"]);
    let expected = ["left:1|3|true", "left:3|3|true", "left:4|2|false", "order:1|2|false", "order:2|3|true"];
    assert_eq!(lake.rows(members), expected);
    let contradictions = lake.row("select distinct contradictions_json from projects where is_contradicted");
    assert!(contradictions.starts_with(r#"[{"from_key":"left:1","to_key":"left:3""#), "{contradictions}");
}

#[test]
fn a_lake_adds_rules_of_its_own() {
    let lake = firms();
    lake.view(
        "own_links",
        "select a.canonical_key as from_key, b.canonical_key as to_key, 'same_counterparty' as link_type,
            1.0 as confidence, json_object('reason', 'One phone.') as evidence_json
        from left_current a join order_current b on a.phone = b.phone",
    );
    assert_eq!(lake.rows(LINKS), ["left:1|order:2|same_counterparty", "left:2|order:3|same_counterparty"]);
    lake.run(&["show", "left:1"]).says("One phone.");
}
