//! Learns to point at a spot on the sphere from its noisy coordinates.

use anyhow::Result;
use tch::nn::{self, Module, OptimizerConfig};
use tch::{Device, Kind, Tensor};

fn directions(count: i64) -> Tensor {
    let x = Tensor::randn([count, 3], (Kind::Float, Device::Cpu));
    &x / x.norm_scalaropt_dim(2.0, [-1], true)
}

fn main() -> Result<()> {
    tch::manual_seed(0);
    let (particles, store) = (directions(512), nn::VarStore::new(Device::Cpu));
    let network = nn::linear(store.root(), 3, 512, Default::default());
    let mut optimiser = nn::Adam::default().build(&store, 0.5)?;
    let logits = |target: &Tensor| network.forward(&(target + target.randn_like() * 0.1));

    for _ in 0..500 {
        let target = directions(256);
        let loss = pattn::cross_entropy(&logits(&target), &particles, &target, 0.1, None, "sphere")?;
        optimiser.backward_step(&loss.mean(None));
    }

    let target = directions(1000);
    let answers = pattn::frechet_median(&logits(&target), &particles, None, "sphere")?;
    let error = pattn::distance(&answers, &target, "sphere")?.mean(None).double_value(&[]);
    println!("mean error {:.1}°", error.to_degrees());
    Ok(())
}
