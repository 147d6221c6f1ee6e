//! The matcher and its helpers as SQL functions. `docs/linking.md` is their manual.
//!
//! Matching needs both tables whole, so it is an aggregate whose one value is a list, which a view unnests.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, Float64Array, RecordBatch, StringArray, StructArray, new_empty_array,
};
use datafusion::arrow::compute::concat;
use datafusion::arrow::datatypes::{DataType, Field, Fields};
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::common::{Result, ScalarValue, exec_datafusion_err, exec_err, plan_err};
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, ColumnarValue, ScalarUDF, Volatility, create_udaf, create_udf,
};
use rayon::prelude::*;
use serde_json::{Map, Value};

use super::{Record, Settings, Table, designators, groups, match_tables};

/// The most columns that one side can have, since each is tried against each of the other's.
const MAX_COLUMNS: usize = 256;

/// The functions of this module, to register with a session.
#[derive(Clone)]
pub struct Functions {
    pub scalars: Vec<Arc<ScalarUDF>>,
    pub aggregates: Vec<Arc<AggregateUDF>>,
}

/// `designators`, `match_records` and `connected_groups`.
pub fn functions() -> Functions {
    static ALL: LazyLock<Functions> = LazyLock::new(|| Functions {
        scalars: vec![Arc::new(designators_udf())],
        aggregates: vec![Arc::new(match_records()), Arc::new(connected_groups())],
    });
    ALL.clone()
}

fn designators_udf() -> ScalarUDF {
    let run = |args: &[ColumnarValue]| {
        let texts = ColumnarValue::values_to_arrays(args)?;
        let marks: StringArray = texts[0].as_string::<i32>().iter().map(|text| text.map(designators)).collect();
        Ok(ColumnarValue::Array(Arc::new(marks)))
    };
    create_udf("designators", vec![DataType::Utf8], DataType::Utf8, Volatility::Immutable, Arc::new(run))
}

/// The rows of an aggregate's text arguments, without those that hold a null.
type Rows<'a> = Vec<Vec<&'a str>>;
type Finish = Box<dyn Fn(Rows) -> Result<Vec<ArrayRef>> + Send + Sync>;

/// Keeps every row of its first arguments, and hands them all to `finish`.
struct Gather {
    /// By argument.
    chunks: Vec<Vec<ArrayRef>>,
    bytes: usize,
    output: Fields,
    finish: Finish,
}

/// An aggregate of `arity` texts, of which the first `gathered` are kept, that gives a list of `output` structs.
fn gathering(
    name: &str,
    [arity, gathered]: [usize; 2],
    output: Fields,
    finish: fn(&AccumulatorArgs) -> Result<Finish>,
) -> AggregateUDF {
    let returns = Arc::new(DataType::new_list(DataType::Struct(output.clone()), true));
    let state = Arc::new(vec![DataType::new_large_list(DataType::LargeUtf8, true); gathered]);
    let accumulator = move |args: AccumulatorArgs| -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Gather {
            chunks: vec![Vec::new(); gathered],
            bytes: 0,
            output: output.clone(),
            finish: finish(&args)?,
        }))
    };
    create_udaf(name, vec![DataType::LargeUtf8; arity], returns, Volatility::Immutable, Arc::new(accumulator), state)
}

impl Gather {
    fn keep(&mut self, argument: usize, chunk: ArrayRef) {
        self.bytes += chunk.to_data().get_slice_memory_size().unwrap_or_default();
        self.chunks[argument].push(chunk);
    }
}

impl Accumulator for Gather {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        (0..self.chunks.len()).for_each(|argument| self.keep(argument, Arc::clone(&values[argument])));
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let none = new_empty_array(&DataType::LargeUtf8);
        let list = |chunks: &mut Vec<ArrayRef>| {
            let chunks = std::mem::take(chunks);
            let all: Vec<&dyn Array> = chunks.iter().chain([&none]).map(AsRef::as_ref).collect();
            Ok(SingleRowListArrayBuilder::new(concat(&all)?).build_large_list_scalar())
        };
        self.bytes = 0;
        self.chunks.iter_mut().map(list).collect()
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        for (argument, lists) in states.iter().enumerate() {
            lists.as_list::<i64>().iter().flatten().for_each(|chunk| self.keep(argument, chunk));
        }
        Ok(())
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let mut columns: Vec<_> =
            self.chunks.iter().map(|chunks| chunks.iter().flat_map(|chunk| chunk.as_string::<i64>())).collect();
        let row = || columns.iter_mut().map(Iterator::next).collect::<Option<Vec<_>>>();
        let rows = std::iter::from_fn(row).filter_map(|row| row.into_iter().collect()).collect();
        let items = StructArray::try_new(self.output.clone(), (self.finish)(rows)?, None)?;
        Ok(SingleRowListArrayBuilder::new(Arc::new(items)).build_list_scalar())
    }

    fn size(&self) -> usize {
        size_of_val(self) + self.bytes
    }
}

impl std::fmt::Debug for Gather {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{} bytes of gathered rows", self.bytes)
    }
}

fn text_field(name: &str) -> Field {
    Field::new(name, DataType::Utf8, true)
}

fn texts<'a>(values: impl Iterator<Item = &'a str>) -> ArrayRef {
    Arc::new(StringArray::from_iter_values(values))
}

/// `match_records(side, key, record_json, settings_json)`.
fn match_records() -> AggregateUDF {
    let confidence = Field::new("confidence", DataType::Float64, true);
    let output = vec![text_field("from_key"), text_field("to_key"), confidence, text_field("evidence_json")];
    gathering("match_records", [4, 3], output.into(), |args| {
        let settings = settings(args)?;
        Ok(Box::new(move |rows| {
            if let Some(row) = rows.iter().find(|row| !["from", "to"].contains(&row[0])) {
                return exec_err!("match_records: the side is 'from' or 'to', not {:?}", row[0]);
            }
            let tables = [table(&rows, "from")?, table(&rows, "to")?];
            drop(rows);
            let links = match_tables(tables, &settings);
            let confidences = links.iter().map(|link| (f64::from(link.confidence) * 1000.0).round() / 1000.0);
            Ok(vec![
                texts(links.iter().map(|link| link.keys[0].as_str())),
                texts(links.iter().map(|link| link.keys[1].as_str())),
                Arc::new(Float64Array::from_iter_values(confidences)),
                texts(links.iter().map(|link| link.evidence_json.as_str())),
            ])
        }))
    })
}

fn settings(args: &AccumulatorArgs) -> Result<Settings> {
    let no_rows = RecordBatch::new_empty(Arc::new(args.schema.clone()));
    let Some(Ok(ColumnarValue::Scalar(json))) = args.exprs.last().map(|expr| expr.evaluate(&no_rows)) else {
        return plan_err!("match_records: the settings must be a constant, such as '{{}}'");
    };
    let settings = serde_json::from_str::<Settings>(json.try_as_str().flatten().unwrap_or("{}"));
    match settings.map_err(|error| error.to_string()).and_then(|settings| settings.fault().map_or(Ok(settings), Err)) {
        Ok(settings) => Ok(settings),
        Err(fault) => plan_err!("match_records: {fault}"),
    }
}

/// One side's rows. Its columns are every name that a record has, in alphabetical order.
fn table(rows: &Rows, side: &str) -> Result<Table> {
    let parse = |row: &Vec<&str>| {
        let object = serde_json::from_str::<Map<String, Value>>(row[2]);
        object
            .map_err(|error| exec_datafusion_err!("match_records: the record of {} is no JSON object: {error}", row[1]))
    };
    let own = || rows.par_iter().filter(|row| row[0] == side);
    let merge = |mut names: Vec<String>, more: Vec<String>| {
        if names != more {
            names.extend(more);
            names.sort_unstable();
            names.dedup();
        }
        match names.len() {
            ..=MAX_COLUMNS => Ok(names),
            _ => exec_err!("match_records: a side has over {MAX_COLUMNS} columns; name those to compare in `columns`"),
        }
    };
    let names = |row| {
        let mut names: Vec<String> = parse(row)?.into_iter().map(|(name, _)| name).collect();
        names.sort_unstable();
        Ok(names)
    };
    let columns = own().map(names).try_reduce(Vec::new, merge)?;
    let record = |row: &Vec<&str>| {
        let mut object = parse(row)?;
        let cell = |name| match object.get_mut(name).map(Value::take) {
            None | Some(Value::Null) => String::new(),
            Some(Value::String(text)) => text,
            Some(other) => other.to_string(),
        };
        Ok(Record { key: row[1].to_owned(), cells: columns.iter().map(String::as_str).map(cell).collect() })
    };
    Ok(Table { records: own().map(record).collect::<Result<_>>()?, columns })
}

/// `connected_groups(key, key)`.
fn connected_groups() -> AggregateUDF {
    gathering("connected_groups", [2, 2], vec![text_field("member"), text_field("least_member")].into(), |_| {
        Ok(Box::new(|rows| {
            let members = groups::least_members(rows.iter().map(|row| [row[0], row[1]]));
            Ok(vec![texts(members.iter().map(|(member, _)| *member)), texts(members.iter().map(|(_, least)| *least))])
        }))
    })
}
