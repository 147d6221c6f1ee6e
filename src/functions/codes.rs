//! Check digits of Russian taxpayer (INN) and registration (OGRN, OGRNIP) numbers.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BooleanArray};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;

use super::function::{Call, Function};

pub(super) const FUNCTIONS: &[Function] = &[
    Function {
        usage: "is_valid_inn(text)",
        arity: 1..=1,
        returns: |_| DataType::Boolean,
        run: |call| check(call, is_inn),
    },
    Function {
        usage: "is_valid_ogrn(text)",
        arity: 1..=1,
        returns: |_| DataType::Boolean,
        run: |call| check(call, is_ogrn),
    },
];

/// All zeros pass every check, and are what people type for "none".
fn check(call: &Call, is_valid: fn(&[u8]) -> bool) -> Result<ArrayRef> {
    let is_number = |code: &[u8]| code.iter().all(u8::is_ascii_digit) && code.iter().any(|&digit| digit != b'0');
    let texts = call.text(0)?;
    let verdicts = texts.iter().map(|text| text.map(str::as_bytes).map(|code| is_number(code) && is_valid(code)));
    Ok(Arc::new(verdicts.collect::<BooleanArray>()))
}

fn value(digit: &u8) -> u64 {
    (digit - b'0').into()
}

fn is_inn(code: &[u8]) -> bool {
    const WEIGHTS: [u64; 11] = [3, 7, 2, 4, 10, 3, 5, 9, 4, 6, 8];
    let holds = |at: usize| {
        let sum: u64 =
            WEIGHTS[WEIGHTS.len() - at..].iter().zip(code).map(|(weight, digit)| weight * value(digit)).sum();
        sum % 11 % 10 == value(&code[at])
    };
    match code.len() {
        10 => holds(9),
        12 => holds(10) && holds(11),
        _ => false,
    }
}

fn is_ogrn(code: &[u8]) -> bool {
    let (modulus, body, last) = match (code.len(), code) {
        (13, [body @ .., last]) => (11, body, last),
        (15, [body @ .., last]) => (13, body, last),
        _ => return false,
    };
    body.iter().fold(0, |number, digit| number * 10 + value(digit)) % modulus % 10 == value(last)
}
