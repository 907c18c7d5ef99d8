//! The logits of a fused operator on a GPU, made a tile of rows at a time by libtorch's matrix product.

use anyhow::Result;
use tch::{Kind, Tensor};

use super::Tile;
use super::back::Parts;
use crate::kernel::cuda::{Address, Gpu, Program, Rows, Teams, source};
use crate::ops::call::Call;
use crate::ops::measure::Score;
use crate::ops::operator::Backward;

pub struct Head {
    gpu: Gpu,
    kind: Kind,
    /// The factors of the products: in half precision if both came so, and centred for the distance score.
    query: Tensor,
    keys: Tensor,
    pub bias: Tensor,
    /// For the distance score: the queries and keys as given, and the squared lengths of the centred ones.
    exact: Option<[Tensor; 4]>,
}

/// `Scores` in `head.cu`.
#[repr(C)]
struct Arguments<'a> {
    all: Rows,
    width: i64,
    exact: [Address<'a>; 4],
    tile: Address<'a>,
    slopes: Address<'a>,
}

/// `a · b`, summed and returned in `kind`.
fn product(a: &Tensor, b: &Tensor, kind: Kind) -> Result<Tensor> {
    let widens = a.kind() != kind && a.kind() == b.kind() && a.device().is_cuda();
    Ok(if widens { a.f_mm_dtype(b, kind)? } else { a.to_kind(kind).f_mm(&b.to_kind(kind))? })
}

impl Head {
    pub fn new(gpu: Gpu, call: &Call, score: Score, rows: i64) -> Self {
        let (kind, count) = (call.kind(), call.sizes("keys")[0]);
        let bias =
            if call.has("bias") { call.real("bias").contiguous() } else { Tensor::zeros(count, (kind, gpu.device)) };
        let (query, keys) = (call.tensor("query").reshape([rows, -1]), call.tensor("keys").shallow_clone());
        if score == Score::Dot && kind == Kind::Float && query.kind() == keys.kind() {
            return Self { gpu, kind, query, keys, bias, exact: None };
        }
        let [query, keys] = [query, keys].map(|given| given.to_kind(kind).contiguous());
        if score == Score::Dot {
            return Self { gpu, kind, query, keys, bias, exact: None };
        }
        // Distances ignore a shift, and products near the origin lose fewer digits.
        let centre = keys.mean_dim(0, false, None).nan_to_num(0.0, 0.0, 0.0);
        let centred = [&query - &centre, &keys - &centre];
        let [query_lengths, key_lengths] = centred.each_ref().map(|x| x.linalg_norm(2.0, -1, false, None).square());
        let exact = Some([query, keys, query_lengths, key_lengths]);
        let [query, keys] = centred;
        Self { gpu, kind, query, keys, bias, exact }
    }

    /// The type of the logits' gradient. In float16 the small masses of a long row would underflow.
    pub fn slope_kind(&self) -> Kind {
        if self.keys.kind() == Kind::BFloat16 { Kind::BFloat16 } else { self.kind }
    }

    /// Launches a kernel of `head.cu`, if the score is the distance.
    fn launch(&self, name: &'static str, teams: Teams, start: i64, tile: &Tensor, slopes: Address) -> Result<()> {
        let Some([query, keys, query_lengths, key_lengths]) = &self.exact else { return Ok(()) };
        let width = keys.size()[1];
        let exact =
            [Address::at(query, start * width), keys.into(), Address::at(query_lengths, start), key_lengths.into()];
        let arguments = Arguments { all: teams.all, width, exact, tile: tile.into(), slopes };
        // SAFETY: the tile and the slopes have an element for each key and each of some queries from `start`.
        unsafe { self.gpu.launch(&Program::new(self.kind).with(&[source!("head.cu")]), name, teams, &arguments) }
    }

    /// The logits of some rows, less the bias.
    pub fn scores(&self, start: i64, rows: i64) -> Result<Tensor> {
        let tile = product(&self.query.narrow(0, start, rows), &self.keys.tr(), self.kind)?;
        self.launch("distances", Teams::split(self.gpu, rows, self.keys.size()[0]), start, &tile, Address::default())?;
        Ok(tile)
    }

    /// Starts the gradients that `back` wants.
    pub fn gradients(&self, back: &Backward) -> Gradients<'_> {
        // A query or key that is not finite has zero slopes, which must not turn into NaN.
        let finite = |x: &Tensor| x.nan_to_num(0.0, 0.0, 0.0).to_kind(self.slope_kind());
        Gradients {
            head: self,
            query: back.wants("query").then(|| (finite(&self.keys), Parts::default())),
            keys: back.wants("keys").then(|| (finite(&self.query), Parts::default())),
            bias: back.wants("bias").then(Parts::default),
            columns: Parts::default(),
        }
    }
}

/// The gradients so far. Those of the queries and keys each come with the other factor of the product.
pub struct Gradients<'a> {
    head: &'a Head,
    query: Option<(Tensor, Parts)>,
    keys: Option<(Tensor, Parts)>,
    bias: Option<Parts>,
    /// For the distance score, the sums of the columns of slope / distance.
    columns: Parts,
}

impl Gradients<'_> {
    /// Takes the `slopes` for a tile's logits, and may change them.
    pub fn add(&mut self, tile: &Tile, slopes: &Tensor) -> Result<()> {
        let (head, kind, distance) = (self.head, self.head.kind, self.head.exact.is_some());
        self.bias.iter_mut().for_each(|bias| bias.add(slopes.sum_dim_intlist(0, false, kind)));
        head.launch("factors", Teams::each(slopes.numel() as i64), tile.start, &tile.logits, slopes.into())?;
        if let Some((keys, parts)) = &mut self.query {
            let mut part = product(slopes, keys, kind)?;
            if distance {
                let query = head.query.narrow(0, tile.start, tile.rows).nan_to_num(0.0, 0.0, 0.0);
                part -= slopes.sum_dim_intlist(1, true, None) * query;
            }
            parts.push(part);
        }
        if let Some((query, parts)) = &mut self.keys {
            parts.add(product(&slopes.tr(), &query.narrow(0, tile.start, tile.rows), kind)?);
            if distance {
                self.columns.add(slopes.sum_dim_intlist(0, false, None));
            }
        }
        Ok(())
    }

    pub fn finish(self, back: &mut Backward) {
        let mut keys = self.keys.and_then(|keys| keys.1.whole());
        if let (Some(keys), Some(columns)) = (&mut keys, self.columns.whole()) {
            *keys -= columns.unsqueeze(1) * self.head.keys.nan_to_num(0.0, 0.0, 0.0);
        }
        let (query, bias) = (self.query.and_then(|query| query.1.whole()), self.bias.and_then(Parts::whole));
        for (name, gradient) in [("query", query), ("keys", keys), ("bias", bias)] {
            gradient.into_iter().for_each(|gradient| back.set(name, gradient));
        }
    }
}
