//! Text that holds several queries.

use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};

/// The queries of a text.
#[derive(Debug, PartialEq)]
pub struct Script<'a> {
    pub queries: Vec<&'a str>,
    /// Whether the last one has its `;`.
    pub is_ended: bool,
}

/// Parts a text at each `;` that is not quoted or in a comment.
pub fn split(text: &str) -> Script<'_> {
    let tokens = |text| Tokenizer::new(&GenericDialect, text).tokenize().ok();
    let is_blank = |text| tokens(text).is_some_and(|tokens| tokens.iter().all(|t| matches!(t, Token::Whitespace(_))));
    let (mut queries, mut start) = (Vec::new(), 0);
    for (at, _) in text.match_indices(';') {
        if tokens(&text[start..=at]).is_some_and(|tokens| tokens.last() == Some(&Token::SemiColon)) {
            queries.push(&text[start..at]);
            start = at + 1;
        }
    }
    queries.push(&text[start..]);
    queries.retain(|query| !is_blank(query));
    Script { queries, is_ended: is_blank(&text[start..]) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_bare_semicolon_ends_a_query() {
        let queries = vec!["select ';' -- a; b\n", " select \"x;\""];
        assert_eq!(split("select ';' -- a; b\n;; select \"x;\"; -- end"), Script { queries, is_ended: true });
        assert_eq!(split("select 'a;"), Script { queries: vec!["select 'a;"], is_ended: false });
    }
}
