//! Files that hold a JSON header and tensors: safetensors with a version and a checksum, written atomically.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use safetensors::tensor::{Dtype, SafeTensors, TensorView};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tch::{Device, Kind, Tensor};
use tempfile::NamedTempFile;

/// The one key of the safetensors metadata. With several, their order would differ between runs.
const HEADER: &str = "pattn";
const CHECKSUM: &str = "checksum";
const KINDS: [(Kind, Dtype); 3] = [(Kind::Float, Dtype::F32), (Kind::Double, Dtype::F64), (Kind::Int64, Dtype::I64)];

/// A kind of file.
pub struct Format {
    /// What such a file holds, such as `model`.
    pub name: &'static str,
    /// The version that is written, and the newest that is read.
    pub version: u64,
}

#[derive(Serialize, Deserialize)]
struct Header<T> {
    format: String,
    version: u64,
    content: T,
}

/// The tensors of a file, by name.
#[derive(Default)]
pub struct Tensors(BTreeMap<String, Tensor>);

impl Tensors {
    /// Adds a tensor of float32, float64 or int64.
    pub fn put(&mut self, name: impl Into<String>, tensor: &Tensor) {
        self.0.insert(name.into(), tensor.detach().to_device(Device::Cpu).contiguous());
    }

    /// The tensor called `name`, unchecked.
    pub fn get(&self, name: &str) -> Option<&Tensor> {
        self.0.get(name)
    }

    /// The tensor called `name`, if it is finite and has this kind and shape. A size of −1 matches any.
    pub fn expect(&self, name: &str, kind: Kind, shape: &[i64]) -> Result<Tensor> {
        let tensor = self.get(name).with_context(|| format!("the tensor `{name}` is missing"))?;
        let (found, sizes) = (tensor.kind(), tensor.size());
        let fits = sizes.len() == shape.len() && sizes.iter().zip(shape).all(|(size, want)| *want < 0 || size == want);
        ensure!(fits && found == kind, "`{name}` expected {kind:?} {shape:?}, got {found:?} {sizes:?}");
        ensure!(bool::try_from(tensor.isfinite().all())?, "`{name}` holds numbers that are not finite");
        Ok(tensor.shallow_clone())
    }
}

impl IntoIterator for Tensors {
    type Item = (String, Tensor);
    type IntoIter = std::collections::btree_map::IntoIter<String, Tensor>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

/// The CRC-32 of the header, then of each tensor's name and bytes in the order of their names.
fn checksum(header: &str, views: &BTreeMap<String, TensorView>) -> [u8; 4] {
    let mut sum = crc32fast::Hasher::new();
    sum.update(header.as_bytes());
    for (name, view) in views {
        sum.update(name.as_bytes());
        sum.update(view.data());
    }
    sum.finalize().to_le_bytes()
}

impl Format {
    /// The bytes of a file.
    pub fn encode(&self, content: &impl Serialize, tensors: &Tensors) -> Result<Vec<u8>> {
        let header = serde_json::to_string(&Header { format: self.name.into(), version: self.version, content })?;
        let bytes = tensors.0.values().map(|tensor| {
            let mut bytes = vec![0; tensor.numel() * tensor.kind().elt_size_in_bytes()];
            tensor.copy_data_u8(&mut bytes, tensor.numel());
            bytes
        });
        let (bytes, mut views) = (bytes.collect::<Vec<_>>(), BTreeMap::new());
        for ((name, tensor), bytes) in tensors.0.iter().zip(&bytes) {
            let (_, dtype) = KINDS.iter().find(|(kind, _)| *kind == tensor.kind()).context("unsupported dtype")?;
            let shape = tensor.size().into_iter().map(|size| size as usize).collect();
            views.insert(name.clone(), TensorView::new(*dtype, shape, bytes)?);
        }
        let sum = checksum(&header, &views);
        views.insert(CHECKSUM.into(), TensorView::new(Dtype::U8, vec![sum.len()], &sum)?);
        Ok(safetensors::serialize(views, Some(HashMap::from([(HEADER.into(), header)])))?)
    }

    /// The header and the tensors of a file's bytes.
    pub fn decode<T: DeserializeOwned>(&self, bytes: &[u8]) -> Result<(T, Tensors)> {
        let name = self.name;
        let (_, metadata) = SafeTensors::read_metadata(bytes)
            .map_err(|error| anyhow::anyhow!("not a pattn {name}, or one that is damaged or cut short ({error})"))?;
        let text = metadata.metadata().as_ref().and_then(|entries| entries.get(HEADER));
        let text = text.with_context(|| format!("not a pattn {name}: another program wrote this safetensors file"))?;
        let header: Header<Value> = serde_json::from_str(text).with_context(|| format!("the {name} is damaged"))?;
        ensure!(header.format == name, "expected a pattn {name}, got a pattn {}", header.format);
        ensure!(
            header.version <= self.version,
            "the {name} has format version {}, but this pattn reads only up to version {}; upgrade pattn",
            header.version,
            self.version
        );
        let mut views: BTreeMap<_, _> = SafeTensors::deserialize(bytes)?.tensors().into_iter().collect();
        let intact = views.remove(CHECKSUM).is_some_and(|stored| stored.data() == checksum(text, &views));
        ensure!(intact, "the {name} is damaged: its checksum does not match");
        let mut tensors = Tensors::default();
        for (key, view) in views {
            let Some((kind, _)) = KINDS.iter().find(|(_, dtype)| *dtype == view.dtype()) else {
                bail!("the {name} is damaged: `{key}` has the dtype {}", view.dtype());
            };
            let shape = view.shape().iter().map(|&size| i64::try_from(size)).collect::<Result<Vec<_>, _>>()?;
            tensors.0.insert(key, Tensor::f_from_data_size(view.data(), &shape, *kind)?);
        }
        let content = serde_json::from_value(header.content).with_context(|| format!("the {name} is damaged"))?;
        Ok((content, tensors))
    }
}

/// What `parse` makes of the bytes of a regular file.
pub fn load<T>(path: &Path, parse: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
    let load = || {
        ensure!(fs::metadata(path)?.is_file(), "expected a regular file");
        parse(&fs::read(path)?)
    };
    load().with_context(|| format!("cannot load {}", path.display()))
}

/// A new file to rename over `path`, and where `path` leads.
fn beside(path: &Path) -> Result<(NamedTempFile, PathBuf)> {
    ensure!(!path.as_os_str().as_encoded_bytes().ends_with(b"/"), "expected the name of a file, got a folder");
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let permissions = match fs::metadata(&path) {
        Ok(old) if !old.is_file() => bail!("it exists, and is not a regular file"),
        Ok(old) if old.permissions().readonly() => bail!("it is read-only"),
        Ok(old) => old.permissions(),
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Permissions::from_mode(0o666),
        Err(error) => return Err(error.into()),
    };
    let folder = path.parent().context("it has no folder")?;
    ensure!(folder.is_dir(), "the folder {} does not exist", folder.display());
    Ok((tempfile::Builder::new().prefix(".pattn").permissions(permissions).tempfile_in(folder)?, path))
}

/// Says now why a file could not be written at `path` later.
pub fn check_writable(path: &Path) -> Result<()> {
    beside(path).map(drop).with_context(|| format!("cannot write {}", path.display()))
}

/// Writes a file. Whatever goes wrong, `path` holds either its old contents or all of the new.
pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || -> Result<()> {
        let (mut file, path) = beside(path)?;
        file.as_file_mut().write_all(bytes)?;
        file.as_file().sync_all()?;
        Ok(file.persist(path).map(drop).map_err(|failure| failure.error)?)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
