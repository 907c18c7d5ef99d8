//! Vectors of 64 bytes, with the instruction set chosen at run time.
//!
//! The width is the same on every processor (narrower ones use several registers), so data has one
//! layout. Code that takes a [`Lanes`] must be `#[inline(always)]`, or it is compiled without the
//! instruction set. By convention its first argument is `z`, a vector of zeros, which also proves
//! that the instruction set is there.

use std::fmt::Debug;
use std::marker::PhantomData;
use std::ops::{Add, AddAssign, BitAnd, BitOr, Deref, DerefMut, Div, Mul, Neg, Not, Sub};
use std::sync::LazyLock;

use bytemuck::{Pod, Zeroable};
use fearless_simd::prelude::{Select, Simd, SimdBase, SimdFloat, SimdMask};
use fearless_simd::{ExtractToken, Level, SimdFloatElement, f32x16, f64x8};

/// A floating-point type that kernels compute in.
pub trait Real:
    num_traits::Float + SimdFloatElement + Pod + tch::kind::Element + AddAssign + Debug + Send + Sync
{
    /// The vector type of the SIMD library.
    type Pack<S: Simd>: SimdFloat<S, Element = Self>;
    /// Numbers in a [`Block`].
    const LANES: usize = 64 / size_of::<Self>();
    /// Stored bits of the significand.
    const MANTISSA: u32;
    /// The gap between 1 and the next number.
    const EPS: f64 = 1.0 / (1u64 << Self::MANTISSA) as f64;
    /// The least normal number.
    const TINY: f64;
    /// Rounds to this type.
    fn of(value: f64) -> Self;
    /// Widens, exactly.
    fn wide(self) -> f64;
}

macro_rules! real {
    ($type:ty, $pack:ident) => {
        impl Real for $type {
            type Pack<S: Simd> = $pack<S>;
            const MANTISSA: u32 = <$type>::MANTISSA_DIGITS - 1;
            const TINY: f64 = <$type>::MIN_POSITIVE as f64;
            #[inline(always)]
            fn of(value: f64) -> Self {
                value as Self
            }
            #[inline(always)]
            fn wide(self) -> f64 {
                self as f64
            }
        }
    };
}
real!(f32, f32x16);
real!(f64, f64x8);

/// One vector's worth of numbers in memory, on its own cache line.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub struct Block<T>([u64; 8], PhantomData<T>);

// SAFETY: a block is 64 initialised bytes with no padding, and any bytes make valid floats.
unsafe impl<T: Real> Zeroable for Block<T> {}
// SAFETY: as above.
unsafe impl<T: Real> Pod for Block<T> {}

impl<T: Real> Block<T> {
    /// All lanes 0.
    pub const ZERO: Self = Self([0; 8], PhantomData);

    /// All lanes `value`.
    #[inline(always)]
    pub fn splat(value: T) -> Self {
        let mut block = Self::ZERO;
        block.fill(value);
        block
    }
}

impl<T: Real> Deref for Block<T> {
    type Target = [T];
    #[inline(always)]
    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(&self.0)
    }
}

impl<T: Real> DerefMut for Block<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.0)
    }
}

/// The block that the vector type `V` loads from.
pub type BlockOf<V> = Block<<V as Lanes>::T>;

/// Enough zeroed blocks for `count` numbers.
pub fn blocks<T: Real>(count: usize) -> Vec<Block<T>> {
    vec![Block::ZERO; count.div_ceil(T::LANES)]
}

/// The numbers of consecutive blocks.
#[inline(always)]
pub fn flat<T: Real>(blocks: &[Block<T>]) -> &[T] {
    bytemuck::cast_slice(blocks)
}

/// The numbers of consecutive blocks, to write.
#[inline(always)]
pub fn flat_mut<T: Real>(blocks: &mut [Block<T>]) -> &mut [T] {
    bytemuck::cast_slice_mut(blocks)
}

/// Vector `i` of a plain row, with zeros past its end.
#[inline(always)]
pub fn read_row<V: Lanes>(z: V, row: &[V::T], i: usize) -> V {
    #[cold]
    #[inline(never)]
    fn padded<T: Real>(rest: &[T]) -> Block<T> {
        let mut block = Block::ZERO;
        block[..rest.len()].copy_from_slice(rest);
        block
    }
    match row.get(i * V::T::LANES..(i + 1) * V::T::LANES) {
        Some(whole) => z.read(whole),
        None => z.load(&padded(&row[i * V::T::LANES..])),
    }
}

/// Writes as much of vector `i` as a plain row has room for.
#[inline(always)]
pub fn write_row<V: Lanes>(vector: V, row: &mut [V::T], i: usize) {
    #[cold]
    #[inline(never)]
    fn cut<T: Real>(block: Block<T>, rest: &mut [T]) {
        rest.copy_from_slice(&block[..rest.len()]);
    }
    match row.get_mut(i * V::T::LANES..(i + 1) * V::T::LANES) {
        Some(whole) => vector.store(whole),
        None => cut(vector.block(), &mut row[i * V::T::LANES..]),
    }
}

/// [`Lanes::bits`], where the type of `z` has no name.
#[inline(always)]
pub fn bits<V: Lanes>(_z: V, mask: V::Mask) -> u64 {
    V::bits(mask)
}

/// Arithmetic with `Rhs` on the right.
pub trait Arithmetic<Rhs>:
    Sized + Add<Rhs, Output = Self> + Sub<Rhs, Output = Self> + Mul<Rhs, Output = Self> + Div<Rhs, Output = Self>
{
}

/// A vector in registers. An `f64` operand stands for itself in every lane.
pub trait Lanes: Copy + Arithmetic<Self> + Arithmetic<f64> + Neg<Output = Self> {
    /// The type of one lane.
    type T: Real;
    /// One truth value per lane.
    type Mask: Copy + BitAnd<Output = Self::Mask> + BitOr<Output = Self::Mask> + Not<Output = Self::Mask>;

    /// `value` in every lane.
    fn fill(self, value: Self::T) -> Self;
    /// Reads exactly one vector's worth of numbers.
    fn read(self, numbers: &[Self::T]) -> Self;
    /// Writes exactly one vector's worth of numbers.
    fn store(self, numbers: &mut [Self::T]);
    /// `self * a + b`.
    fn fma(self, a: Self, b: Self) -> Self;
    /// The square root.
    fn sqrt(self) -> Self;
    /// The absolute value.
    fn abs(self) -> Self;
    /// The nearest integer.
    fn round(self) -> Self;
    /// The larger; unspecified with NaN.
    fn max(self, other: Self) -> Self;
    /// The smaller; unspecified with NaN.
    fn min(self, other: Self) -> Self;
    /// This magnitude with the sign of `sign`.
    fn copysign(self, sign: Self) -> Self;
    /// `self < other`.
    fn lt(self, other: Self) -> Self::Mask;
    /// `self <= other`.
    fn le(self, other: Self) -> Self::Mask;
    /// `self` where `mask` holds, and `other` elsewhere.
    fn or_else(self, mask: Self::Mask, other: Self) -> Self;
    /// Bit `i` is set if lane `i` holds.
    fn bits(mask: Self::Mask) -> u64;
    /// The sum of the lanes.
    fn sum(self) -> f64;
    /// The largest lane.
    fn largest(self) -> Self::T;
    /// In each lane, the sum of the lanes up to it.
    fn running_sum(self) -> Self;
    /// The lanes of both in turn: the first half of them, and the second.
    fn interleave(self, other: Self) -> (Self, Self);
    /// Moves the low bits of the significand into the exponent.
    fn bits_to_exponent(self) -> Self;
    /// The biased exponent as the low bits of `base`'s significand, and the significand in [1, 2).
    fn split_exponent(self, base: Self) -> (Self, Self);

    /// `value` in every lane.
    #[inline(always)]
    fn splat(self, value: f64) -> Self {
        self.fill(Self::T::of(value))
    }
    /// Reads a block.
    #[inline(always)]
    fn load(self, block: &BlockOf<Self>) -> Self {
        self.read(block)
    }
    /// Itself, in memory.
    #[inline(always)]
    fn block(self) -> BlockOf<Self> {
        let mut block = Block::ZERO;
        self.store(&mut block);
        block
    }
    /// Adds itself to a block.
    #[inline(always)]
    fn add_to(self, block: &mut BlockOf<Self>) {
        (self + self.load(block)).store(block);
    }
    /// 0, 1, 2, … in the lanes.
    #[inline(always)]
    fn lane_numbers(self) -> Self {
        let mut block = Block::ZERO;
        block.iter_mut().enumerate().for_each(|(lane, x)| *x = Self::T::of(lane as f64));
        self.load(&block)
    }
    /// The smallest lane.
    #[inline(always)]
    fn smallest(self) -> Self::T {
        -(-self).largest()
    }
    /// `self > 0`.
    #[inline(always)]
    fn positive(self) -> Self::Mask {
        self.splat(0.0).lt(self)
    }
    /// `self` where `mask` holds, and 0 elsewhere.
    #[inline(always)]
    fn only(self, mask: Self::Mask) -> Self {
        self.or_else(mask, self.splat(0.0))
    }
    /// `1 / self` for a positive number, and 0 for 0.
    #[inline(always)]
    fn inverse_or_zero(self) -> Self {
        (self.splat(1.0) / self).only(self.splat(Self::T::TINY).le(self))
    }
}

/// The [`Lanes`] of type `T` on instruction set `S`.
#[derive(Clone, Copy)]
pub struct Vector<T: Real, S: Simd>(T::Pack<S>);

impl<T: Real, S: Simd> Vector<T, S> {
    /// The vector of zeros that kernels start from.
    #[inline(always)]
    pub fn zero(simd: S) -> Self {
        Self(SimdBase::splat(simd, T::zero()))
    }
}

macro_rules! arithmetic {
    ($($trait:ident $method:ident),*) => {$(
        impl<T: Real, S: Simd> $trait for Vector<T, S> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self($trait::<T::Pack<S>>::$method(self.0, other.0))
            }
        }
        impl<T: Real, S: Simd> $trait<f64> for Vector<T, S> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: f64) -> Self {
                $trait::<Self>::$method(self, self.splat(other))
            }
        }
    )*};
}
arithmetic!(Add add, Sub sub, Mul mul, Div div);
impl<T: Real, S: Simd> Arithmetic<Self> for Vector<T, S> {}
impl<T: Real, S: Simd> Arithmetic<f64> for Vector<T, S> {}

impl<T: Real, S: Simd> Neg for Vector<T, S> {
    type Output = Self;
    #[inline(always)]
    fn neg(self) -> Self {
        Self(-self.0)
    }
}

macro_rules! lanewise {
    ($($name:ident($($argument:ident),*) => $method:ident),*) => {$(
        #[inline(always)]
        fn $name(self $(, $argument: Self)*) -> Self {
            Self(self.0.$method($($argument.0),*))
        }
    )*};
}

impl<T: Real, S: Simd> Lanes for Vector<T, S> {
    type T = T;
    type Mask = <T::Pack<S> as SimdBase<S>>::Mask;

    lanewise!(fma(a, b) => mul_add, sqrt() => sqrt, abs() => abs, round() => round_ties_even);
    lanewise!(max(other) => max, min(other) => min, copysign(sign) => copysign);

    #[inline(always)]
    fn fill(self, value: T) -> Self {
        Self(SimdBase::splat(self.0.token(), value))
    }
    #[inline(always)]
    fn read(self, numbers: &[T]) -> Self {
        Self(SimdBase::from_slice(self.0.token(), numbers))
    }
    #[inline(always)]
    fn store(self, numbers: &mut [T]) {
        self.0.store_slice(numbers);
    }
    #[inline(always)]
    fn lt(self, other: Self) -> Self::Mask {
        self.0.simd_lt(other.0)
    }
    #[inline(always)]
    fn le(self, other: Self) -> Self::Mask {
        self.0.simd_le(other.0)
    }
    #[inline(always)]
    fn or_else(self, mask: Self::Mask, other: Self) -> Self {
        Self(mask.select(self.0, other.0))
    }
    #[inline(always)]
    fn bits(mask: Self::Mask) -> u64 {
        mask.to_bitmask()
    }
    #[inline(always)]
    fn sum(self) -> f64 {
        self.0.reduce_sum().wide()
    }
    #[inline(always)]
    fn largest(self) -> T {
        self.0.reduce_max()
    }
    #[inline(always)]
    fn running_sum(self) -> Self {
        let sum = self + Self(self.0.shift_elements_right::<1>(T::zero()));
        let sum = sum + Self(sum.0.shift_elements_right::<2>(T::zero()));
        let sum = sum + Self(sum.0.shift_elements_right::<4>(T::zero()));
        sum + Self(sum.0.shift_elements_right::<8>(T::zero()))
    }
    #[inline(always)]
    fn interleave(self, other: Self) -> (Self, Self) {
        let (low, high) = self.0.interleave(other.0);
        (Self(low), Self(high))
    }
    #[inline(always)]
    fn bits_to_exponent(self) -> Self {
        Self(SimdFloat::from_bits(self.bit_pattern() << T::MANTISSA))
    }
    #[inline(always)]
    fn split_exponent(self, base: Self) -> (Self, Self) {
        let exponent = (self.bit_pattern() >> T::MANTISSA) | base.bit_pattern();
        let fraction = self.bit_pattern() & !self.splat(f64::INFINITY).bit_pattern();
        (Self(SimdFloat::from_bits(exponent)), Self(SimdFloat::from_bits(fraction | self.splat(1.0).bit_pattern())))
    }
}

impl<T: Real, S: Simd> Vector<T, S> {
    #[inline(always)]
    fn bit_pattern(self) -> <T::Pack<S> as SimdFloat<S>>::Bits {
        fearless_simd::Bytes::bitcast(self.0)
    }
}

/// The instruction sets that kernels are compiled for.
#[derive(Clone, Copy)]
pub enum Instructions {
    #[cfg(target_arch = "x86_64")]
    Avx512(fearless_simd::Avx512),
    #[cfg(target_arch = "x86_64")]
    Avx2(fearless_simd::Avx2),
    #[cfg(target_arch = "x86_64")]
    Baseline(fearless_simd::Sse2),
    #[cfg(target_arch = "aarch64")]
    Baseline(fearless_simd::Neon),
}

/// The best set that this processor has. `ATEN_CPU_CAPABILITY` lowers it, as it does for PyTorch.
pub static INSTRUCTIONS: LazyLock<Instructions> = LazyLock::new(|| {
    let level = Level::new();
    #[cfg(target_arch = "x86_64")]
    let best = match (std::env::var("ATEN_CPU_CAPABILITY").as_deref(), level.as_avx512(), level.as_avx2()) {
        (Ok("default"), ..) | (_, _, None) => Instructions::Baseline(level.as_sse2().expect("x86-64 has SSE2")),
        (Ok("avx2"), _, Some(avx2)) | (_, None, Some(avx2)) => Instructions::Avx2(avx2),
        (_, Some(avx512), _) => Instructions::Avx512(avx512),
    };
    #[cfg(target_arch = "aarch64")]
    let best = Instructions::Baseline(level.as_neon().expect("AArch64 has Neon"));
    best
});

/// `simd!(T, |z| body)` runs `body` on the best instruction set, with `z` a [`Lanes`] of zeros of type `T`.
macro_rules! simd {
    ($type:ty, |$z:ident| $body:expr) => {
        match *$crate::kernel::simd::INSTRUCTIONS {
            #[cfg(target_arch = "x86_64")]
            $crate::kernel::simd::Instructions::Avx512(set) => simd!(@with set, $type, $z, $body),
            #[cfg(target_arch = "x86_64")]
            $crate::kernel::simd::Instructions::Avx2(set) => simd!(@with set, $type, $z, $body),
            $crate::kernel::simd::Instructions::Baseline(set) => simd!(@with set, $type, $z, $body),
        }
    };
    (@with $set:ident, $type:ty, $z:ident, $body:expr) => {
        fearless_simd::Simd::vectorize(
            $set,
            #[inline(always)]
            || {
                let $z = $crate::kernel::simd::Vector::<$type, _>::zero($set);
                $body
            },
        )
    };
}
pub(crate) use simd;
