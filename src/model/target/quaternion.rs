//! Between unit quaternions (w, x, y, z) and rotation matrices by rows.

/// The rotation that `q` stands for.
pub fn matrix(q: &[f64]) -> [f64; 9] {
    let (w, x, y, z) = (q[0], q[1], q[2], q[3]);
    let half = [
        [0.5 - y * y - z * z, x * y - w * z, x * z + w * y],
        [x * y + w * z, 0.5 - x * x - z * z, y * z - w * x],
        [x * z - w * y, y * z + w * x, 0.5 - x * x - y * y],
    ];
    std::array::from_fn(|i| 2.0 * half[i / 3][i % 3])
}

/// A multiple of the quaternion of `m`, and never a short one.
pub fn direction(m: &[f64]) -> [f64; 4] {
    // The rows of 4 q qᵀ. The one with the largest diagonal entry loses least to rounding.
    let rows = [
        [1.0 + m[0] + m[4] + m[8], m[7] - m[5], m[2] - m[6], m[3] - m[1]],
        [m[7] - m[5], 1.0 + m[0] - m[4] - m[8], m[1] + m[3], m[2] + m[6]],
        [m[2] - m[6], m[1] + m[3], 1.0 - m[0] + m[4] - m[8], m[5] + m[7]],
        [m[3] - m[1], m[2] + m[6], m[5] + m[7], 1.0 - m[0] - m[4] + m[8]],
    ];
    rows[(1..4).fold(0, |best, i| if rows[i][i] > rows[best][best] { i } else { best })]
}
