//! The operators by name, with their parameters.

use super::operator::Operator;

/// The name of the uniform noise that a random operator gets after its own tensors.
pub const NOISE: &str = "noise";

/// An operator as PyTorch knows it.
pub struct Entry {
    pub operator: &'static dyn Operator,
    pub schema: String,
    pub name: String,
    /// The names of its tensor, string and other parameters, each in order.
    pub tensors: Vec<String>,
    pub words: Vec<String>,
    pub numbers: Vec<String>,
}

impl Entry {
    fn new(operator: &'static dyn Operator, schema: String) -> Self {
        let (name, rest) = schema.split_once('(').expect("a schema has parameters");
        let [mut tensors, mut words, mut numbers] = [const { Vec::new() }; 3];
        for parameter in rest.split_once(") ->").expect("a schema has results").0.split(", ") {
            let (kind, rest) = parameter.split_once(' ').expect("a parameter has a type");
            let list = match kind {
                "Tensor" | "Tensor?" => &mut tensors,
                "str" => &mut words,
                _ => &mut numbers,
            };
            list.push(rest.split_once('=').map_or(rest, |(name, _)| name).to_owned());
        }
        tensors.push(NOISE.to_owned());
        Self { operator, name: name.to_owned(), tensors, words, numbers, schema }
    }
}

/// The `operators` and their fused twins.
pub fn entries(operators: &[&'static dyn Operator]) -> Vec<Entry> {
    let mut entries = Vec::new();
    for &operator in operators {
        let schema = operator.schema();
        entries.push(Entry::new(operator, schema.to_owned()));
        if schema.contains("Tensor logits, Tensor particles") {
            let fused = schema.replace("Tensor logits", "Tensor query, Tensor keys, Tensor? bias");
            entries.push(Entry::new(operator, format!("fused_{}", fused.replace(") ->", ", str score='dot') ->"))));
        }
    }
    entries
}

/// Defines the Rust function that calls an operator, and for `name / twin` its fused twin too.
macro_rules! function {
    ($(#[$doc:meta])* $name:ident($($parameter:ident: $type:ty),*) -> $result:ty) => {
        $(#[$doc])*
        #[allow(clippy::too_many_arguments, reason = "the same arguments as in Python")]
        pub fn $name($($parameter: $type),*) -> anyhow::Result<$result> {
            $crate::kernel::dispatch::Results::of(stringify!($name), &[$($parameter.into()),*])
        }
    };
    ($(#[$doc:meta])* $name:ident / $twin:ident(logits, $($parameter:ident: $type:ty),*) -> $result:ty) => {
        $crate::ops::registry::function!($(#[$doc])* $name(logits: &tch::Tensor, $($parameter: $type),*) -> $result);
        $crate::ops::registry::function! {
            #[doc = concat!("[`", stringify!($name), "`] without storing the logits.")]
            ///
            /// For `query [..., D]`, `keys [N, D]` and `bias [N]` they are `query · key + bias` if `score` is
            /// `"dot"`, and `bias − ‖query − key‖` if it is `"distance"`.
            $twin(
                query: &tch::Tensor, keys: &tch::Tensor, bias: Option<&tch::Tensor>, $($parameter: $type,)* score: &str
            ) -> $result
        }
    };
}
pub(crate) use function;
