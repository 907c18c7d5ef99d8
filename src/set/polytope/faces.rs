//! An intersection of half-spaces, and the nearest point in it.

use ndarray::{Array1, Array2};

/// Below this sine, a normal counts as a combination of others.
const DEPENDENT: f64 = 1e-11;

/// `{z : normals · z ≤ limits}`, with rows of length 1.
pub struct Faces {
    pub normals: Array2<f64>,
    pub limits: Array1<f64>,
}

pub fn length(v: &Array1<f64>) -> f64 {
    v.dot(v).sqrt()
}

/// A face that the point is held on. Together they are the QR factors of their normals.
struct Held {
    face: usize,
    multiplier: f64,
    q: Array1<f64>,
    r: Vec<f64>,
}

impl Faces {
    /// Moves `z` to the nearest point within `limits`, by the dual method of Goldfarb and Idnani (1983).
    /// If there is none, returns faces that contradict each other.
    pub fn project(&self, limits: &Array1<f64>, z: &mut Array1<f64>) -> Result<(), Vec<usize>> {
        let (mut held, start) = (Vec::new(), length(z));
        // The method is finite; the cap only keeps rounding from making it cycle.
        for _ in 0..20 * (limits.len() + z.len()) {
            let (excess, size) = (self.normals.dot(z) - limits, start + length(z));
            let violated = (0..limits.len()).filter(|&i| excess[i] > 1e-14 * (size + limits[i].abs()));
            let Some(face) = violated.max_by(|&i, &j| excess[i].total_cmp(&excess[j])) else { break };
            self.hold(face, limits[face], &mut held, z)?;
        }
        Ok(())
    }

    /// Moves `z` onto `face`, letting go of the faces that no longer push.
    fn hold(&self, face: usize, limit: f64, held: &mut Vec<Held>, z: &mut Array1<f64>) -> Result<(), Vec<usize>> {
        let mut multiplier = 0.0;
        loop {
            let new = self.factor(face, multiplier, held);
            let (sine, mut shares) = (new.r[held.len()], new.r[..held.len()].to_vec());
            for (i, Held { r, .. }) in held.iter().enumerate().rev() {
                shares[i] /= r[i];
                (0..i).for_each(|j| shares[j] -= shares[i] * r[j]);
            }
            let full = (sine > DEPENDENT).then(|| (self.normals.row(face).dot(z) - limit) / (sine * sine));
            let ratios =
                (0..held.len()).filter(|&i| shares[i] > DEPENDENT).map(|i| (held[i].multiplier / shares[i], i));
            let release =
                ratios.min_by(|a, b| a.0.total_cmp(&b.0)).filter(|ratio| full.is_none_or(|full| ratio.0 < full));
            let Some(step) = release.map(|ratio| ratio.0).or(full) else {
                let against = held.iter().zip(shares).filter(|(_, share)| *share < -1e-9);
                return Err(against.map(|(held, _)| held.face).chain([face]).collect());
            };
            if full.is_some() {
                z.scaled_add(-step * sine, &new.q);
            }
            held.iter_mut().zip(shares).for_each(|(held, share)| held.multiplier -= step * share);
            multiplier += step;
            let Some((_, index)) = release else {
                held.push(Held { multiplier, ..new });
                return Ok(());
            };
            for later in held.split_off(index).into_iter().skip(1) {
                held.push(self.factor(later.face, later.multiplier, held));
            }
        }
    }

    /// One more column of the QR factors. Gram-Schmidt needs its second pass for nearly parallel faces.
    fn factor(&self, face: usize, multiplier: f64, held: &[Held]) -> Held {
        let (mut rest, mut r) = (self.normals.row(face).to_owned(), vec![0.0; held.len()]);
        for _ in 0..2 {
            for (Held { q, .. }, r) in held.iter().zip(&mut r) {
                let along = q.dot(&rest);
                rest.scaled_add(-along, q);
                *r += along;
            }
        }
        r.push(length(&rest));
        Held { face, multiplier, q: &rest / length(&rest), r }
    }
}
