//! `arg_min(value, rank)`: of the values that are not null, the one with the lowest rank.
//!
//! DataFusion's `first_value(value order by rank)` builds a scalar per group, which an assembly pays for every
//! entity and column. This keeps the arrays that it is given, and per group only the place of the best row.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int64Array, new_null_array};
use datafusion::arrow::compute::{interleave, nullif};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Int64Type};
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::format_state_name;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, Signature, Volatility,
};

pub(super) fn udaf() -> AggregateUDF {
    AggregateUDF::new_from_impl(ArgMin(Signature::user_defined(Volatility::Immutable)))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct ArgMin(Signature);

impl AggregateUDFImpl for ArgMin {
    fn name(&self) -> &str {
        "arg_min"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn coerce_types(&self, arguments: &[DataType]) -> Result<Vec<DataType>> {
        match arguments {
            [value, rank] if rank.is_integer() => Ok(vec![value.clone(), DataType::Int64]),
            _ => plan_err!("call it as arg_min(value, rank), with a whole number for the rank"),
        }
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(arguments[0].clone())
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let field = |part, kind| Arc::new(Field::new(format_state_name(call.name, part), kind, true));
        Ok(vec![field("value", call.return_field.data_type().clone()), field("rank", DataType::Int64)])
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Best::new(call.return_field.data_type())))
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(Best::new(call.return_field.data_type())))
    }
}

/// An index into [`Best::arrays`], and a row of that array.
type Place = (usize, usize);

/// The place of a group that has no value yet.
const NOWHERE: Place = (0, 0);

#[derive(Debug)]
struct Best {
    /// One null, then the arrays that hold some group's best value.
    arrays: Vec<ArrayRef>,
    array_bytes: usize,
    places: Vec<Place>,
    ranks: Vec<i64>,
}

impl Best {
    fn new(kind: &DataType) -> Self {
        Self { arrays: vec![new_null_array(kind, 1)], array_bytes: 0, places: Vec::new(), ranks: Vec::new() }
    }

    fn keep(&mut self, array: ArrayRef) {
        // Views share their buffers with other batches, which Arrow's own figure would count again and again.
        self.array_bytes += match array.as_string_view_opt() {
            Some(texts) => size_of::<u128>() * texts.len() + texts.total_buffer_bytes_used(),
            None => array.get_array_memory_size(),
        };
        self.arrays.push(array);
    }

    fn values(&self, places: &[Place]) -> Result<ArrayRef> {
        let values = interleave(&self.arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>(), places)?;
        Ok(values.as_string_view_opt().map_or_else(|| Arc::clone(&values), |texts| Arc::new(texts.gc())))
    }
}

impl GroupsAccumulator for Best {
    fn update_batch(
        &mut self,
        arguments: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.places.resize(group_count, NOWHERE);
        self.ranks.resize(group_count, 0);
        let arguments = self.convert_to_state(arguments, filter)?;
        let (nulls, mut is_used) = (arguments[0].logical_nulls(), false);
        for (row, (&group, rank)) in groups.iter().zip(arguments[1].as_primitive::<Int64Type>()).enumerate() {
            if let Some(rank) = rank
                && nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row))
                && (self.places[group] == NOWHERE || rank < self.ranks[group])
            {
                (self.places[group], self.ranks[group], is_used) = ((self.arrays.len(), row), rank, true);
            }
        }
        if is_used {
            self.keep(Arc::clone(&arguments[0]));
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], group_count: usize) -> Result<()> {
        GroupsAccumulator::update_batch(self, states, groups, None, group_count)
    }

    /// A row is its own state. One that the filter drops loses its rank.
    fn convert_to_state(&self, arguments: &[ArrayRef], filter: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        let Some(filter) = filter else { return Ok(arguments.to_vec()) };
        let dropped: BooleanArray = filter.iter().map(|is_kept| Some(is_kept != Some(true))).collect();
        Ok(vec![Arc::clone(&arguments[0]), nullif(&arguments[1], &dropped)?])
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        let (places, ranks) = (emit.take_needed(&mut self.places), emit.take_needed(&mut self.ranks));
        let emitted = self.values(&places)?;
        // Letting go of an array means copying what is left of it, so it waits until no more is left than was taken.
        if self.places.len() <= places.len() {
            let left = self.values(&self.places)?;
            self.arrays.truncate(1);
            self.array_bytes = 0;
            self.keep(left);
            for (row, place) in self.places.iter_mut().enumerate().filter(|(_, place)| **place != NOWHERE) {
                *place = (1, row);
            }
        }
        Ok(vec![emitted, Arc::new(Int64Array::from(ranks))])
    }

    fn evaluate(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        Ok(GroupsAccumulator::state(self, emit)?.swap_remove(0))
    }

    fn size(&self) -> usize {
        self.array_bytes + self.places.capacity() * size_of::<Place>() + self.ranks.capacity() * size_of::<i64>()
    }
}

/// Without `group by` there is one group.
impl Accumulator for Best {
    fn update_batch(&mut self, arguments: &[ArrayRef]) -> Result<()> {
        GroupsAccumulator::update_batch(self, arguments, &vec![0; arguments[0].len()], None, 1)
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        Accumulator::update_batch(self, states)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![Accumulator::evaluate(self)?, self.ranks.first().copied().into()])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let (array, row) = self.places.first().copied().unwrap_or(NOWHERE);
        ScalarValue::try_from_array(&self.arrays[array], row)
    }

    fn size(&self) -> usize {
        GroupsAccumulator::size(self)
    }
}
