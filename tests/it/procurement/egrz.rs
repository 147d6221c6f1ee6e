//! The EGRZ register in its three formats.

use serde_json::{Map, Value, json};

use super::{example, example_text, ingest, lake, workbook};

const DUMP: &str = "inbox/egrz/egrz_2025-03-03.csv";
/// The OData names of the CSV's columns, in their order.
const JSON_NAMES: &str = "Key ExpertiseNumber ExpertiseConclusionDate ExpertiseResultType ExpertiseType \
    ExpertiseDocumentType SubjectRf SubjectRfCode ExpertiseObjectNameAndAddress ExpertiseOrganizatioInfo \
    ExpertiseOrganizatioINN ExpertiseOrganizatioKPP ExpertiseOrganizatioOGRN ExpertiseOrganizatioAddress \
    DeveloperOrganizationInfo TechnicalCustomerOrganizationInfo PlannerOrganizationInfo PreviousExpretiseResults \
    EconomyEfficiencyInfo EfficiencyOrderNumber EfficiencyOrderNumberDate IsTpr Tpr ExpertiseDate WorkType";

/// The dump's rows, header first, with each date and the flag as another format would hold them.
fn retyped(date: fn(String) -> Value, no: &Value) -> Vec<Vec<Value>> {
    let dump = example_text(DUMP);
    let reader = simd_csv::ReaderBuilder::new().delimiter(b';').has_headers(false).from_reader(dump.as_bytes());
    let cell = |cell: &[u8]| match str::from_utf8(cell).unwrap() {
        "" => Value::Null,
        "Нет" => no.clone(),
        text if text.len() <= 2 => json!(text.parse::<u8>().unwrap()),
        text => chrono::NaiveDate::parse_from_str(text, "%d.%m.%Y").map_or(json!(text), |day| date(day.to_string())),
    };
    reader.into_byte_records().map(|record| record.unwrap().iter().map(cell).collect()).collect()
}

#[test]
fn csv_xlsx_and_odata_give_the_same_versions() {
    let lake = lake();
    let object = |row: &Vec<Value>| JSON_NAMES.split(' ').map(String::from).zip(row.clone()).collect::<Map<_, _>>();
    let records: Vec<_> =
        retyped(|day| json!(day + "T00:00:00+03:00"), &json!(false))[1..].iter().map(object).collect();
    let sheet = workbook(&json!(retyped(|day| json!({"date": day}), &json!("Нет"))));
    ingest(&lake, "egrz", "a_2025-03-03.csv", example_text(DUMP) + "Дата и время генерации файла: 03.03.2025 10:00\n");
    ingest(&lake, "egrz", "b_2025-03-04.xlsx", sheet);
    ingest(&lake, "egrz", "c_2025-03-05.json", json!({"@odata.count": 9, "value": records}).to_string());
    assert_eq!(
        lake.row("select count(*), max(version), (select count(*) from egrz_records) seen from egrz_snapshots"),
        "9|1|27"
    );
}

/// Scenario 2: a project that only the register knows.
#[test]
fn a_conclusion_stands_alone_with_light_enrichment() {
    let lake = lake();
    ingest(&lake, "egrz", "egrz_2025-03-03.csv", example_text(DUMP));
    assert_eq!(
        lake.row(
            "select entity_kind, lead_channel, processing_status, relevance_status, region_name, industry_code,
                org_name_normalised, is_inn_valid, is_ogrn_valid, signal_class
            from entities join entity_enrichment on entity_id = id where current_title like '%школа%'"
        ),
        "egrz_record|egrz|no_documents|relevant|Тверская область|education|мку стройзаказ озерного лога|true|true|new_construction"
    );
    assert_eq!(lake.row("select (select count(*) from tender_snapshots) t, (select count(*) from documents) d"), "0|0");
    assert_eq!(
        lake.rows(
            "select role, count(*) from egrz_parties join egrz_snapshots using (snapshot_id)
            where object_name like '%школа%' or work_type = 'Снос' group by 1 order by 1"
        ),
        ["developer|1", "planner|3"]
    );
}

/// Scenario 5: files that are full dumps.
#[test]
fn a_full_dump_supersedes_and_retires_and_keeps_its_lineage() {
    let lake = lake();
    for name in [DUMP, "inbox/egrz/egrz_2025-03-04.csv"] {
        lake.run(&["ingest", "egrz", example(name).to_str().unwrap(), "--full-refresh"]);
    }
    assert_eq!(
        lake.rows(
            "select s.publication_state, b.file_name, count(*) from entity_snapshots s
            join source_records r on r.id = s.source_record_id
            join source_batches b on b.id = r.batch_id
            group by 1, 2 order by 1, 2"
        ),
        [
            "published|egrz_2025-03-03.csv|7",
            "published|egrz_2025-03-04.csv|2",
            "retired|egrz_2025-03-03.csv|1",
            "superseded|egrz_2025-03-03.csv|1"
        ]
    );
    assert_eq!(
        lake.row("select current_title, relevance_status from entities where not is_active"),
        "Здание старой котельной|not_relevant"
    );
}
