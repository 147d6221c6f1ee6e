//! The duplicate check for leads: the matcher's terms, similarity and marks, over an index that grows.
//!
//! A lead is answered as it arrives, and its answer is kept. So nothing is learnt in rounds here, and fixed
//! thresholds decide.

use foldhash::HashMap;

use super::candidates::keep_best;
use super::designators::designators;
use super::evidence::{Evidence, Rival, rounded};
use super::marks::Marks;
use super::terms::{Overlap, Term, TermKind, Vector, Vocabulary, rarity};
use super::text;
use super::value::Level;

const MAX_WORDS: usize = 60;
/// Index entries that one check reads.
const BUDGET: usize = 2000;
/// Leads that one check compares in full.
const SHORTLIST: usize = 12;
/// Titles this similar make a duplicate on their own.
const SAME_TITLE: f32 = 0.85;
/// Titles this similar make one if the organisation or the address agrees too.
const LIKE_TITLE: f32 = 0.55;
const LIKE_ADDRESS: f32 = 0.6;
const OTHER_ADDRESS: f32 = 0.3;

/// What is compared of a lead. Empty is unknown.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Lead {
    pub title: String,
    pub address: String,
    pub org_name: String,
    pub org_inn: String,
    pub region: String,
}

/// The earlier lead that a lead repeats.
#[derive(Debug, Clone, PartialEq)]
pub struct Duplicate {
    pub key: String,
    pub score: f64,
    pub evidence_json: String,
}

struct Entry {
    key: String,
    lead: Lead,
    /// Title, address and organisation. They are weighed at each check, since rarity changes as leads arrive.
    texts: [Vector; 3],
    marks: Marks,
    /// Of the title's and the address's words, to find an exact repeat even if every word is common.
    digest: u64,
}

/// The leads seen so far.
#[derive(Default)]
pub struct Duplicates {
    vocabulary: Vocabulary,
    /// In order of arrival; `None` once replaced.
    entries: Vec<Option<Entry>>,
    positions: HashMap<String, u32>,
    /// By term.
    holders: Vec<u32>,
    lists: HashMap<Term, Vec<u32>>,
    repeats: HashMap<u64, Vec<u32>>,
}

impl Entry {
    fn terms(&self) -> impl Iterator<Item = Term> {
        self.texts.iter().flat_map(|text| &text.0).map(|(term, _)| *term)
    }
}

impl Duplicates {
    /// Remembers a lead, in place of any under the same key.
    pub fn insert(&mut self, key: &str, lead: &Lead) {
        let known = self.positions.get(key).map(|&at| &mut self.entries[at as usize]);
        if known.as_ref().is_some_and(|known| known.as_ref().is_some_and(|entry| entry.lead == *lead)) {
            return;
        }
        if let Some(old) = known.and_then(Option::take) {
            old.terms().for_each(|term| self.holders[term.index()] -= 1);
        }
        let (entry, at) = (self.read(key, lead), self.entries.len() as u32);
        for term in entry.terms() {
            self.holders[term.index()] += 1;
            if term.kind() == TermKind::Word {
                self.lists.entry(term).or_default().push(at);
            }
        }
        self.repeats.entry(entry.digest).or_default().push(at);
        self.positions.insert(key.to_owned(), at);
        self.entries.push(Some(entry));
    }

    /// The most similar lead that this one repeats, and of equals the earliest. It is never the lead under `key`.
    pub fn check(&mut self, key: &str, lead: &Lead) -> Option<Duplicate> {
        let new = self.read(key, lead);
        let texts = self.weighed(&new);
        let mut compared: Vec<_> = (self.shortlist(&new).into_iter())
            .filter_map(|at| self.entries[at as usize].as_ref())
            .filter(|old| old.key != key && !old.marks.conflict(&new.marks))
            .map(|old| {
                let theirs = self.weighed(old);
                (old, [0, 1, 2].map(|at| texts[at].overlap(&theirs[at], |_| 1.0)))
            })
            .collect();
        let score = |[title, address, _]: &[Overlap; 3]| rounded(title.similarity) + 0.5 * rounded(address.similarity);
        compared.sort_by(|a, b| score(&b.1).total_cmp(&score(&a.1)));
        let at = compared.iter().position(|(old, overlaps)| repeats(lead, &old.lead, overlaps))?;
        let (old, overlaps) = compared.remove(at);
        let similarity = rounded(overlaps[0].similarity);
        let rival = compared
            .first()
            .map(|(old, [title, ..])| Rival { key: old.key.clone(), similarity: rounded(title.similarity) });
        let mut evidence = Evidence { similarity: Some(similarity), rival, ..Evidence::default() };
        compare_fields(&mut evidence, [lead, &old.lead], &overlaps);
        let theirs = self.weighed(old);
        let weight = |run: &str| (0..2).find_map(|at| self.vocabulary.shared_weight(run, &texts[at], &theirs[at]));
        evidence.share_words([lead.title.as_str(), &lead.address].into_iter(), weight);
        let score = (f64::from(similarity) * 1000.0).round() / 1000.0;
        Some(Duplicate { key: old.key.clone(), score, evidence_json: evidence.json() })
    }

    fn read(&mut self, key: &str, lead: &Lead) -> Entry {
        let organisation = format!("{} {}", lead.org_inn, lead.org_name);
        let terms = [&lead.title, &lead.address, &organisation].map(|text| self.vocabulary.read(text, MAX_WORDS));
        self.holders.resize(self.vocabulary.len(), 0);
        let ids: Vec<u8> = terms[..2].iter().flatten().flat_map(|term| term.index().to_le_bytes()).collect();
        let marks = designators(&format!("{}; {}", lead.title, lead.address));
        // A region is a code or a name, and only codes are sure to be spelt alike.
        let region = lead.region.trim().parse::<u8>().map(|code| code.to_string()).unwrap_or_default();
        Entry {
            key: key.to_owned(),
            lead: lead.clone(),
            texts: terms.map(|terms| Vector::counted(terms.into_iter().map(|term| (term, 1.0)).collect())),
            marks: Marks::read([("", marks.as_str()), ("region", &region)]),
            digest: xxhash_rust::xxh3::xxh3_64(&ids),
        }
    }

    fn rarity(&self, term: Term) -> f32 {
        rarity(self.holders[term.index()].max(1) as usize, self.positions.len().max(3))
    }

    fn weighed(&self, entry: &Entry) -> [Vector; 3] {
        let mut texts = entry.texts.clone();
        texts.iter_mut().for_each(|text| text.weigh(|term| self.rarity(term)));
        texts
    }

    /// The leads that share most of this one's rarest words, in order of arrival.
    fn shortlist(&self, new: &Entry) -> Vec<u32> {
        let mut lists: Vec<_> = new.terms().filter_map(|term| Some((self.lists.get(&term)?, term))).collect();
        lists.sort_unstable_by_key(|(list, term)| (list.len(), *term));
        let (mut scores, mut left) = (HashMap::<u32, f32>::default(), BUDGET);
        for (list, term) in lists {
            let (latest, weight) = (&list[list.len().saturating_sub(left)..], self.rarity(term).powi(2));
            latest.iter().for_each(|at| *scores.entry(*at).or_default() += weight);
            left -= latest.len();
        }
        let is_current = |at: &u32| self.entries[*at as usize].is_some();
        let mut found: Vec<_> = scores.into_iter().collect();
        keep_best(&mut found, 8 * SHORTLIST);
        found.retain(|(at, _)| is_current(at));
        keep_best(&mut found, SHORTLIST);
        let repeats = self.repeats.get(&new.digest).into_iter().flatten().copied().filter(is_current).take(3);
        let mut found: Vec<u32> = found.into_iter().map(|(at, _)| at).chain(repeats).collect();
        found.sort_unstable();
        found.dedup();
        found
    }
}

fn known(leads: [&Lead; 2], field: fn(&Lead) -> &str) -> Option<[&str; 2]> {
    Some(leads.map(|lead| field(lead).trim())).filter(|values| values.iter().all(|value| !value.is_empty()))
}

fn repeats(new: &Lead, old: &Lead, [title, address, organisation]: &[Overlap; 3]) -> bool {
    let both = |field| known([new, old], field);
    let same_inn = both(|lead| &lead.org_inn).map(|[a, b]| a == b);
    let like_address = address.similarity >= LIKE_ADDRESS;
    let other_address = both(|lead| &lead.address).is_some() && address.similarity < OTHER_ADDRESS;
    let other_region = both(|lead| &lead.region).is_some_and(|regions| {
        let [a, b] = regions.map(text::words);
        regions.iter().all(|region| !region.contains(char::is_numeric)) && !a.iter().any(|word| b.contains(word))
    });
    let other_number = [title, address].iter().any(|text| text.other_numbers > 0.01);
    if other_address || other_number || ((same_inn == Some(false) || other_region) && !like_address) {
        return false;
    }
    let supported = like_address || same_inn.unwrap_or(organisation.similarity >= SAME_TITLE);
    title.similarity >= if supported { LIKE_TITLE } else { SAME_TITLE }
}

fn compare_fields(evidence: &mut Evidence, leads: [&Lead; 2], [title, address, _]: &[Overlap; 3]) {
    let mut compare = |name: &str, field, similarity: f32| {
        let Some(values) = known(leads, field) else { return };
        let unequal = if similarity >= LIKE_TITLE { Level::Near } else { Level::Different };
        evidence.compared(name, if values[0] == values[1] { Level::Equal } else { unequal }, values);
    };
    compare("title", |lead| &lead.title, title.similarity);
    compare("address", |lead| &lead.address, address.similarity);
    compare("org_inn", |lead| &lead.org_inn, 0.0);
    compare("region", |lead| &lead.region, 0.0);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lead(title: &str, address: &str, org_inn: &str) -> Lead {
        Lead { title: title.into(), address: address.into(), org_inn: org_inn.into(), ..Lead::default() }
    }

    fn index() -> Duplicates {
        let mut index = Duplicates::default();
        index.insert("fok", &lead("Строительство ФОК «Волна», 1 этап", "г. Тверь, ул. Речная, д. 4", "111"));
        index.insert("store", &lead("Строительство склада", "", "222"));
        index
    }

    #[test]
    fn a_reworded_lead_is_a_duplicate() {
        let again = lead("Физкультурно-оздоровительный комплекс Волна (первый этап)", "Тверь, Речная улица, 4", "");
        let found = index().check("new", &again).unwrap();
        assert_eq!(found.key, "fok");
        assert!(Evidence::parse(&found.evidence_json).shared_words.contains(&"Волна".to_owned()));
    }

    #[test]
    fn near_misses_are_not() {
        for other in [
            lead("Строительство ФОК «Волна», 2 этап", "г. Тверь, ул. Речная, д. 4", "111"),
            lead("Строительство ФОК «Волна», 1 этап", "г. Ржев, ул. Речная, д. 4", "111"),
            lead("Котельная", "г. Тверь, ул. Речная, д. 4", "111"),
            lead("Строительство склада", "", "333"),
            Lead::default(),
        ] {
            assert_eq!(index().check("new", &other), None, "{other:?}");
        }
    }

    #[test]
    fn a_lead_does_not_repeat_itself_or_what_was_replaced() {
        let (mut index, store) = (index(), lead("Строительство склада", "", "222"));
        assert_eq!(index.check("store", &store), None);
        assert_eq!(index.check("new", &store).unwrap().key, "store");
        index.insert("store", &lead("Теплицы", "", "222"));
        assert_eq!(index.check("new", &store), None);
    }

    #[test]
    fn an_old_repeat_is_found_when_all_its_words_are_common() {
        let mut index = Duplicates::default();
        index.insert("first", &lead("grain store", "", ""));
        (0..BUDGET + 10).for_each(|n| index.insert(&n.to_string(), &lead(&format!("grain store {n}"), "", "")));
        assert_eq!(index.check("new", &lead("Grain store", "", "")).unwrap().key, "first");
    }
}
