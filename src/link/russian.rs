//! Russian word forms, abbreviations and filler. All words here are folded: lower case, `й` as `и`, `ё` as `е`.

use rust_stemmers::{Algorithm, Stemmer};

/// Prepositions, the labels of an address's parts, and legal forms: one source writes them and another does not.
const FILLER: &str = "в во на по и с со для из к от до о об при г гор город города городе ул улица улице улицы д дом \
    дома пос п пгт поселок поселке поселка село селе села дер деревня деревне деревни обл область области р н рн \
    раион раиона раионе краи края крае респ республика республики республике рф россия россииская россиискои \
    федерация федерации адрес адресу почтовыи расположенныи расположенная расположенное расположенного \
    расположеннои объект объекта объекту выполнение работ ооо оао зао пао ао";

const ABBREVIATIONS: &[(&str, &str)] = &[
    ("азс", "автозаправочная станция"),
    ("бмк", "блочно модульная котельная"),
    ("взу", "водозаборныи узел"),
    ("дк", "культуры"),
    ("доу", "детскии сад"),
    ("дс", "детскии сад"),
    ("дши", "детская школа искусств"),
    ("дюсш", "детско юношеская спортивная школа"),
    ("жк", "жилои комплекс"),
    ("кап", "капитальныи"),
    ("капремонт", "капитальныи ремонт"),
    ("капремонта", "капитальныи ремонт"),
    ("капремонту", "капитальныи ремонт"),
    ("кнс", "канализационная насосная станция"),
    ("корп", "корпус"),
    ("кос", "канализационные очистные сооружения"),
    ("лэп", "линия электропередачи"),
    ("мжд", "многоквартирныи жилои"),
    ("мкд", "многоквартирныи"),
    ("мкр", "микрораион"),
    ("мкрн", "микрораион"),
    ("наб", "набережная"),
    ("оош", "основная общеобразовательная школа"),
    ("пер", "переулок"),
    ("пр", "проспект"),
    ("просп", "проспект"),
    ("псд", "проектно сметная документация"),
    ("смр", "строительно монтажные"),
    ("сош", "средняя общеобразовательная школа"),
    ("тц", "торговыи центр"),
    ("фап", "фельдшерско акушерскии пункт"),
    ("фок", "физкультурно оздоровительныи комплекс"),
    ("црб", "центральная раионная больница"),
    ("ш", "шоссе"),
];

/// The stem that a folded word's forms share.
pub(super) fn stem(word: &str) -> String {
    // The stemmer knows adjectives by a final `й`, which folding has turned into `и`.
    let spelt = match word.strip_suffix('и') {
        Some(start) if start.ends_with(['ы', 'о', 'е']) || start.ends_with("ки") || start.ends_with("ши") => {
            format!("{start}й")
        }
        _ => word.to_owned(),
    };
    let stem = Stemmer::create(Algorithm::Russian).stem(&spelt).replace('й', "и");
    // `участок` and `участка`: other forms drop the last vowel.
    let shortened = |(full, short): &(&str, &str)| {
        Some(format!("{}{short}", stem.strip_suffix(full).filter(|start| start.len() > 4)?))
    };
    [("ок", "к"), ("ец", "ц")].iter().find_map(shortened).unwrap_or(stem)
}

/// The stems that a folded word stands for.
pub(super) fn stems(word: &str) -> Vec<String> {
    if FILLER.split(' ').any(|filler| filler == word) {
        return Vec::new();
    }
    let full = ABBREVIATIONS.iter().find(|(short, _)| *short == word).map_or(word, |(_, full)| full);
    full.split(' ').map(stem).collect()
}

#[cfg(test)]
mod tests {
    use crate::link::text::words;

    #[test]
    fn forms_and_abbreviations_read_alike() {
        for (one, other) in [
            ("Капитальный ремонт СОШ", "капремонту средней общеобразовательной школы"),
            ("ФАП в с. Берёзовка", "фельдшерско-акушерского пункта, село Березовка"),
            ("детский сад, жилой дом", "детского сада жилого дома"),
            ("реконструкция линии", "реконструкции линий"),
        ] {
            assert_eq!(words(one), words(other));
        }
    }
}
