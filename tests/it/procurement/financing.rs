//! Funding summaries, whose rows have no id.

use serde_json::json;

use super::{example, ingest, lake, workbook};

#[test]
fn years_across_become_roubles_by_year_and_budget_level() {
    let lake = lake();
    lake.run(&["ingest", "lmg_financing", example("inbox/lmg_financing/summary_2025-03-17.xlsx").to_str().unwrap()]);
    assert_eq!(
        lake.rows("select program, industry_code, amount_rub from financing_snapshots order by amount_rub"),
        [
            "Программа «Здравоохранение на селе»|healthcare|14800500.00",
            "Программа «Развитие образования»|education|38250125.00",
            "Программа «Развитие образования»|education|912500000.00"
        ]
    );
    assert_eq!(
        lake.rows(
            "select budget_level, sum(amount_rub) from financing_amounts where year = 2025 group by 1 order by 1"
        ),
        ["federal|300000000.00", "regional|138250125.00", "total|438250125.00"]
    );
}

#[test]
fn a_key_survives_reordering_and_changed_amounts() {
    let lake = lake();
    let sheet = |rows: [(u8, &str, &str); 3]| {
        let header =
            "№;Наименование объекта;Остаток на 01.01.2025;2025 год, млн руб., местный бюджет;Всего за 2025-2027\n";
        header.to_owned() + &rows.map(|(number, name, sum)| format!("{number};{name};7;{sum};99\n")).concat()
    };
    ingest(&lake, "lmg_financing", "a_2025-03-01.csv", sheet([(1, "Мост", "1,5"), (2, "Баня", "2"), (3, "Баня", "2")]));
    ingest(
        &lake,
        "lmg_financing",
        "b_2025-04-01.csv",
        sheet([(1, "Баня", "2"), (2, "Баня", "2"), (3, "Мост", "1,75")]),
    );
    assert_eq!(
        lake.rows("select object_name, version, amount_rub from financing_snapshots order by 1, 2"),
        ["Баня|1|4000000.00", "Мост|1|1500000.00", "Мост|2|1750000.00"]
    );
}

#[test]
fn an_unreadable_sum_is_listed() {
    let lake = lake();
    let rows = "Наименование объекта;2025 год;2026 год\nМост;уточняется;5\nБаня;1;-\n;3;4\n";
    ingest(&lake, "lmg_financing", "a_2025-03-01.csv", rows);
    assert_eq!(lake.rows("select row_number, value from problems order by 1"), ["2|уточняется", "4|"]);
}

#[test]
fn the_documented_mapping_for_another_layout_works() {
    let lake = lake();
    let manual = include_str!("../../../docs/procurement.md");
    let mapping = manual.split("```sql\n").find(|block| block.contains("include: _financing_columns")).unwrap();
    lake.view("lmg_financing_mapping", mapping.split_once("```").unwrap().0);
    let sheet = workbook(&json!([
        ["Код программы", "Код объекта", "Мероприятие", "План 2025", "Факт 2025", "План 2026"],
        ["01", "0017", "Мост", 1.125, 1, 10],
        ["01", "0018", "Мост", 2, 1, 20],
    ]));
    ingest(&lake, "lmg_financing", "plan_2025-03-01.xlsx", sheet);
    assert_eq!(lake.rows("select amount_rub from financing_snapshots order by 1"), ["11125.00", "22000.00"]);
}

#[test]
fn no_rouble_is_counted_twice() {
    let lake = lake();
    let costs = "Наименование объекта;Стоимость в ценах 2024 года;Остаток на 1 января 2025 года;Освоено до 2025 года;\
        Всего с 2025 по 2027 год;2025 год\nШкола;900;800;100;70;5\nфедеральный бюджет;90;80;10;7;4\n";
    let header = ["всего", "федеральный бюджет", "областной бюджет"]
        .map(|level| format!("Ассигнования областного бюджета / 2025 год / {level}"))
        .join(";");
    ingest(&lake, "lmg_financing", "a_2025-03-01.csv", costs);
    ingest(&lake, "lmg_financing", "b_2025-03-02.csv", format!("Наименование объекта;{header}\nМост;10;7;3\n"));
    assert_eq!(
        lake.rows("select object_name, amount_rub from financing_snapshots order by 1"),
        ["Мост|10000.00", "Школа|5000.00"]
    );
}
