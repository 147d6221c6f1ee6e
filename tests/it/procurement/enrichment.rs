//! Investment leads, and the rule tables that enrich and score every entity.

use serde_json::json;

use super::{ingest, lake};

#[test]
fn a_region_comes_from_its_name_an_address_or_an_inn() {
    let lake = lake();
    let leads = [
        (json!({"region": "Респ. Алтай"}), "04"),
        (json!({"region": "Алтайский край"}), "22"),
        (json!({"region": 4}), "04"),
        (json!({"region": "Ямало-Ненецкий АО"}), "89"),
        (json!({"address": "г. Киров, Калужская обл."}), "40"),
        (json!({"address": "г. Томск, Московский тракт, 1"}), "70"),
        (json!({"address": "Москва, Ленинградское шоссе, 5", "organization": {"inn": "5000000060"}}), "77"),
        (json!({"address": "по месту работ", "organization": {"inn": "9700000001"}}), "77"),
        (json!({"address": "ул. Московская"}), ""),
    ];
    let line =
        |(id, (lead, _)): (usize, &(serde_json::Value, _))| format!("{{\"id\":{id},{}\n", &lead.to_string()[1..]);
    ingest(&lake, "investment", "leads_2025-03-01.jsonl", leads.iter().enumerate().map(line).collect::<String>());
    assert_eq!(lake.rows("select current_region_code from entities order by external_id"), leads.map(|(_, code)| code));
}

#[test]
fn every_region_is_found_by_its_own_name() {
    let lost = "select region_name from regions
        where match_words(region_name, (select array_agg([words, region_code]) from regions)) is distinct from region_code";
    assert_eq!(lake().rows(lost), [""; 0]);
}

#[test]
fn a_lead_keeps_its_other_fields_and_a_wrong_inn() {
    let lake = lake();
    let lead = r#"{"id": "a", "stage": "идея", "organization": {"name": "Ёлка, ООО", "inn": "7700000071", "size": 5}, "amount_rub": 1e6}"#;
    let resaved = r#"{"organization": {"size": 5.0, "inn": "7700000071", "name": "Ёлка, ООО"}, "amount_rub": "1 000 000,00", "id": "a", "stage": "идея"}"#;
    ingest(&lake, "investment", "a_2025-03-01.json", lead);
    ingest(&lake, "investment", "b_2025-03-02.json", resaved);
    assert_eq!(
        lake.row("select amount_rub, other_fields_json, duplicate, erp_state from investment_snapshots"),
        r#"1000000.00|{"organization":{"size":5},"stage":"идея"}||"#
    );
    assert_eq!(
        lake.row("select org_name_normalised, org_inn, is_inn_valid from entity_enrichment"),
        "ооо елка|7700000071|false"
    );
}

#[test]
fn edited_rules_apply_at_the_next_query_and_make_no_version() {
    let lake = lake();
    ingest(&lake, "investment", "a_2025-03-01.json", r#"{"id": "a", "title": "Пасека"}"#);
    let state = "select current_industry_code, relevance_status, (select count(*) from entity_snapshots) from entities";
    assert_eq!(lake.row(state), "|not_relevant|1");
    lake.view(
        "industries",
        "select 'bees' as industry_code, '' as industry_name, '' as okpd2_prefixes, 'пасек*' as words",
    );
    lake.view("score_rules", "select 'early_signal' as rule, 70 as points, 'Early is all' as reason");
    assert_eq!(lake.row(state), "bees|relevant|1");
    assert_eq!(lake.row("select rule, points, reason from score_breakdowns"), "early_signal|70|Early is all");
}
