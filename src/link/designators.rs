//! What tells a Russian construction project from its siblings: its town, stage, building, number and plot.

use std::sync::LazyLock;

use regex::Regex;

use super::{russian, text};

/// Later text is not searched.
const MAX_TOKENS: usize = 600;

/// The start of a word that numbers a project's parts, and its label.
const PARTS: &[(&str, &str)] = &[
    ("этап", "stage"),
    ("очеред", "phase"),
    ("корп", "building"),
    ("литер", "letter"),
    ("секци", "section"),
    ("позици", "position"),
];
const ORDINALS: &[&str] = &["перв", "втор", "трет", "четверт", "пят", "шест", "седьм", "восьм", "девят", "десят"];
const ROMAN: &[&str] = &["i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix", "x", "xi", "xii"];
/// Words before a settlement's name. Those of one letter count only with a full stop, `г` excepted.
const SETTLEMENTS: &str = "г гор город города городе город-курорт с село села селе п пос поселок поселка поселке пгт \
    рп д дер деревня деревни деревне ст-ца станица станицы станице х хутор хутора хуторе аул ауле";
/// Stems that begin the names of many settlements, so that the next word is needed too.
const EPITHETS: &str = "нижн верхн нов стар велик больш мал красн бел набережн горяч минеральн";
const STREETS: &str = "ул улица улице пер переулок пр пр-т пр-кт просп проспект проспекте шоссе бульвар";

/// What may follow an ordinal's digits.
const ENDINGS: &str = "й я ый ой ий ая ия го ого м му ом ому е";

/// A number, a plot's number, a word, or a sign. A `\b` here would make it many times slower on Cyrillic.
static TOKEN: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"[0-9]+(?:[.:][0-9]+)*|\p{L}+(?:-\p{L}+)*|[^\s«»\x22']").ok());

struct Token {
    folded: String,
    capital: bool,
}

struct Tokens(Vec<Token>);

fn among(list: &str, word: &str) -> bool {
    // Most words are in no list, which one search shows.
    list.contains(word) && list.split(' ').any(|listed| listed == word)
}

/// The tokens of a text. A number takes its ending with it, as in `2-й`.
fn split(text: &str) -> impl Iterator<Item = &str> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let token = TOKEN.as_ref()?.find_at(text, end)?;
        end = token.end();
        if token.as_str().starts_with(|first: char| first.is_ascii_digit()) {
            let rest = text[end..].strip_prefix('-').unwrap_or(&text[end..]);
            let ending = rest.split(|letter| !text::is_in_word(letter)).next().unwrap_or_default();
            if among(ENDINGS, &ending.to_lowercase()) {
                end = text.len() - rest.len() + ending.len();
            }
        }
        Some(&text[token.start()..end])
    })
}

/// The marks in a text, as `label=value;…`, for a column that must agree.
pub fn designators(text: &str) -> String {
    let token =
        |raw: &str| Token { folded: text::fold(raw).trim().to_owned(), capital: raw.starts_with(char::is_uppercase) };
    let tokens = Tokens(split(text).take(MAX_TOKENS).map(token).collect());
    let (mut marks, mut used) = (Vec::new(), 0);
    for at in 0..tokens.0.len() {
        let word = tokens.word(at);
        if let Some(label) = tokens.part(at) {
            marks.extend(tokens.part_numbers(at, &mut used).into_iter().map(|number| format!("{label}={number}")));
        } else if word == "№" && at >= used {
            marks.extend(tokens.numbered_thing(at));
            used = at + 2;
        } else if word.matches(':').count() == 3 {
            marks.push(format!("plot={}", text::numbers(word).collect::<Vec<_>>().join(":")));
        } else if among(STREETS, word) {
            marks.extend(tokens.house(at));
        } else if among(SETTLEMENTS, word) {
            marks.extend(tokens.settlement(at).map(|name| format!("town={name}")));
        }
    }
    marks.sort_unstable();
    marks.dedup();
    marks.join(";")
}

/// The stemmer leaves `Саратове` longer than `Саратов`, and keeps a vowel that other forms drop.
fn name_stem(name: &str) -> String {
    let stem = |part: &str| (0..3).fold(part.replace("орел", "орл"), |stem, _| russian::stem(&stem));
    name.split('-').map(stem).collect::<Vec<_>>().join("-")
}

impl Tokens {
    /// Empty past either end, which a wrapped subtraction is.
    fn word(&self, at: usize) -> &str {
        self.0.get(at).map_or("", |token| &token.folded)
    }

    fn name(&self, at: usize) -> Option<&str> {
        self.0
            .get(at)
            .filter(|token| token.capital && token.folded.chars().count() > 1)
            .map(|token| token.folded.as_str())
    }

    fn skip(&self, mut at: usize, words: &str) -> usize {
        while among(words, self.word(at)) {
            at += 1;
        }
        at
    }

    fn part(&self, at: usize) -> Option<&'static str> {
        let is_form = |start: &str| self.word(at).strip_prefix(start).is_some_and(|end| end.chars().count() <= 4);
        PARTS.iter().find(|(start, _)| is_form(start)).map(|(_, label)| *label)
    }

    /// `2`, `2.1`, `2-й`, `II` or `второй`, as digits.
    fn number(&self, at: usize) -> Option<String> {
        let word = self.word(at);
        let digits = word.split(|letter: char| !letter.is_ascii_digit() && letter != '.').next()?;
        if !digits.is_empty() && digits != "." {
            let small = text::numbers(digits).all(|number| number.len() <= 3);
            return small.then(|| text::numbers(digits).collect::<Vec<_>>().join("."));
        }
        let is_ordinal = |start: &&str| {
            word.strip_prefix(start).is_some_and(|end| among("ыи ои ии ая ья ого ьего ьеи ом ьем ую ью", end))
        };
        let position = ROMAN.iter().position(|roman| *roman == word).or_else(|| ORDINALS.iter().position(is_ordinal));
        position.map(|position| (position + 1).to_string())
    }

    /// The numbers from `at` on, as in `1, 2 и 4-6`, and the position after them.
    fn list(&self, mut at: usize) -> (Vec<String>, usize) {
        let mut numbers = Vec::from_iter(self.number(at));
        while let (Some(last), true, Some(next)) =
            (numbers.last(), among(", и - –", self.word(at + 1)), self.number(at + 2))
        {
            if let (true, Ok(from), Ok(to)) = (among("- –", self.word(at + 1)), last.parse::<u8>(), next.parse::<u8>())
            {
                numbers.extend((from..to).skip(1).take(20).map(|between| between.to_string()));
            }
            numbers.push(next);
            at += 2;
        }
        let end = at + usize::from(!numbers.is_empty());
        (numbers, end)
    }

    /// The numbers before or after a word such as `этап`. Tokens before `used` belong to an earlier mark.
    fn part_numbers(&self, at: usize, used: &mut usize) -> Vec<String> {
        let mut start = at.wrapping_sub(1);
        let mut numbers = Vec::new();
        if at > *used && self.number(start).is_some() {
            // A comma joins numbers only before a plural: in `д. 5, 2 этап` it does not.
            let joiners = if self.word(at).ends_with(['ы', 'в']) { ", и - –" } else { "и - –" };
            while start >= *used + 2 && among(joiners, self.word(start - 1)) && self.number(start - 2).is_some() {
                start -= 2;
            }
            numbers = self.list(start).0;
        }
        let first = self.skip(at + 1, if self.word(at) == "корп" { ". №" } else { "№ строительства" });
        let (mut after, mut end) = self.list(first);
        let counts_something = among("мест места м км этажеи квартир", self.word(end));
        if counts_something || (self.part(end).is_some() && (after.len() > 1 || !numbers.is_empty())) {
            after.pop();
            end = end.saturating_sub(1);
        }
        *used = end.max(at + 1);
        numbers.extend(after);
        numbers
    }

    /// `школа № 5`, labelled by what is numbered.
    fn numbered_thing(&self, at: usize) -> Option<String> {
        let thing = text::words(self.word(at.wrapping_sub(1))).pop()?;
        let number = Some(self.word(at + 1)).filter(|digits| digits.len() <= 4)?.parse::<u16>().ok()?;
        Some(format!("{thing} №={number}"))
    }

    /// `ул. Ленина, д. 5`, labelled by the street, since a site on a corner has two addresses.
    fn house(&self, at: usize) -> Option<String> {
        let first = self.skip(at + 1, ".");
        let last = (first..first + 3).take_while(|&at| self.name(at).is_some() && self.part(at).is_none()).last()?;
        let at = self.skip(last + 1, ", д дом . № зд");
        let number = self.word(at).parse::<u16>().ok().filter(|number| *number < 1000)?;
        let numbers_a_part = self.part(at + 1).is_some() && self.number(self.skip(at + 2, ". №")).is_none();
        (!numbers_a_part).then(|| format!("{} house={number}", name_stem(self.word(last))))
    }

    fn settlement(&self, at: usize) -> Option<String> {
        let (word, stop) = (self.word(at), self.word(at + 1) == ".");
        let is_letter = word.chars().count() == 1;
        let ends_sentence = stop && word.chars().count() > 3;
        let before = self.word(at.wrapping_sub(1));
        let is_year = word == "г" && before.len() == 4 && before.parse::<u16>().is_ok();
        // `им. А. С. Пушкина` and `ул. Г. Тукая` hold initials.
        let is_initial = is_letter && self.0[at].capital && (before == "." || before == "имени");
        if ends_sentence || is_year || is_initial || (is_letter && !stop && word != "г") {
            return None;
        }
        let at = at + 1 + usize::from(stop);
        let name = name_stem(self.name(at)?);
        let is_district = |next: &&str| ["ского", "скои", "цкого", "цкои"].iter().any(|end| next.ends_with(end));
        let rest = self.name(at + 1).filter(|next| among(EPITHETS, &name) && !is_district(next));
        Some(rest.map_or(name.clone(), |rest| format!("{name} {}", name_stem(rest))))
    }
}

#[cfg(test)]
mod tests {
    use super::designators;

    #[test]
    fn stages_are_read_in_every_spelling() {
        for text in
            ["Этап 2", "2 этап", "2-й этап", "II этап", "второго этапа", "этап строительства №2", "2 этап 150 мест"]
        {
            assert_eq!(designators(text), "stage=2", "{text}");
        }
        for (text, marks) in [
            ("этапы 1, 3-5", "stage=1;stage=3;stage=4;stage=5"),
            ("1 и 2 этапы", "stage=1;stage=2"),
            ("1 этап 2 очередь", "phase=2;stage=1"),
            ("корпус 4 этап 2.1", "building=4;stage=2.1"),
            ("корпус 4, 2 этап", "building=4;stage=2"),
            ("СОШ № 5 этап 2", "stage=2;школ №=5"),
            ("Школа № 05", "школ №=5"),
            ("1-ой очереди, 3Й этап", "phase=1;stage=3"),
            ("ул. Мира, д. 7, 3 этап", "stage=3;мир house=7"),
            ("лечебный корпус на 2026 год", ""),
        ] {
            assert_eq!(designators(text), marks, "{text}");
        }
    }

    #[test]
    fn a_town_is_one_mark_in_every_case() {
        for (one, other) in [
            ("г.Саратов", "в городе Саратове"),
            ("Г. КАЗАНЬ", "в г. Казани"),
            ("г. Нижний Тагил", "в г. Нижнем Тагиле"),
            ("г. Ростов-на-Дону", "в г. Ростове-на-Дону"),
            ("г. Каменск-Уральский", "в г. Каменске-Уральском"),
            ("г Орёл", "в г. Орле"),
            ("с. Новое", "в селе Новом Тульской области"),
        ] {
            assert!(designators(one).starts_with("town="), "{one}");
            assert_eq!(designators(one), designators(other));
        }
        assert_ne!(designators("г. Нижний Тагил"), designators("г. Нижний Новгород"));
    }

    #[test]
    fn years_initials_and_prepositions_are_not_towns() {
        assert_eq!(designators("в 2026 г. Ремонт школы им. А.С. Пушкина с Пристроем"), "");
    }

    #[test]
    fn a_plot_ignores_leading_zeros() {
        assert_eq!(designators("участок 16:50:010203:77."), designators("КН 16:50:0010203:77"));
    }
}
