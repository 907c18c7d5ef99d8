//! The median heuristic.

use tch::{Kind, Tensor};

/// The most points whose distances are taken.
const MOST: i64 = 1024;

/// The median distance between the rows of `points` that differ and have `mass`, or 1 if there is none.
pub fn median_distance(points: &Tensor, mass: &Tensor) -> Tensor {
    let (mut points, mut empty) = (points.detach(), mass.le(0.0));
    if points.size()[0] > MOST {
        // Multiples of the golden ratio spread over the rows, and fall into step with no pattern in them.
        let order = Tensor::arange(points.size()[0], (Kind::Double, points.device())) * 0.618_033_988_749_895;
        let (_, chosen) = (order.frac() + &empty).topk(MOST, 0, false, false);
        (points, empty) = (points.index_select(0, &chosen), empty.index_select(0, &chosen));
    }
    let distances = points.to_kind(Kind::Double).masked_fill(&empty.unsqueeze(1), f64::NAN).contiguous().pdist(2.0);
    let distances = distances.masked_fill(&distances.eq(0.0), f64::NAN);
    ((distances.nanmedian() - (-distances).nanmedian()) / 2.0).nan_to_num(1.0, None, None)
}
