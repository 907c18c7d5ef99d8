"""Model files, the binary's view of them, and the model as a module."""

import copy
import io
import json
import resource
import subprocess
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors
import safetensors.numpy
import torch
from tasks import apart, winds

import pattn

KEPT = Path(__file__).with_name("version1")


def run(binary, *arguments, **options):
    return subprocess.run([binary, *arguments], capture_output=True, text=True, **options)


def printed(binary, *arguments):
    return pd.read_csv(io.StringIO(run(binary, *arguments, check=True).stdout), float_precision="round_trip")


def as_tensor(model, table):
    places = {label: place for place, label in enumerate(model.labels("site"))}
    table = table.assign(site=[np.nan if pd.isna(site) else places.get(site, -1) for site in table["site"]])
    return torch.from_numpy(table[model.columns].to_numpy(float).copy())


@pytest.fixture
def rows():
    X, _ = winds(40, seed=1)
    X.loc[0, "speed"], X.loc[1, "site"], X.loc[2, "site"], X.loc[3, "before"] = None, None, "moon", None
    return X


def test_python_and_the_binary_read_each_others_models(vane, rows, pattn_cli, tmp_path):
    model, table = tmp_path / "model.safetensors", tmp_path / "table.csv"
    rows.to_csv(table, index=False)
    vane.save(model)
    assert printed(pattn_cli, "predict", model, table)["direction"].tolist() == vane.predict(rows).tolist()

    pd.concat(winds(200), axis=1).to_csv(tmp_path / "train.csv", index=False)
    options = "--target direction --space angles --unit deg --steps 20 --particles 64"
    run(pattn_cli, "fit", tmp_path / "train.csv", *options.split(), "--out", model, check=True)
    loaded = pattn.load(model).predict(rows)
    assert printed(pattn_cli, "predict", model, table)["direction"].tolist() == loaded[:, 0].tolist()
    fitted = pattn.Regressor("angles", "deg", steps=20, particles=64).fit(*winds(200))
    assert fitted.predict(rows).tolist() == loaded[:, 0].tolist()


def test_a_file_of_version_1_keeps_its_outputs():
    model, expected = pattn.load(KEPT / "model.safetensors"), pd.read_csv(KEPT / "expected.csv")
    assert apart(model.predict(expected), expected["prediction"]).max() < 1e-2
    assert model.region(expected).radii[:, 0] == pytest.approx(expected["radius"], rel=0.02)


def test_the_module_gives_the_predictions_and_exports(vane, rows, tmp_path):
    model, expected = copy.deepcopy(vane.model_), vane.predict(rows)
    x = as_tensor(model, rows)
    assert isinstance(model, torch.nn.Module)
    assert model.logits(x).exp().numpy() == pytest.approx(vane.measure(rows).masses, abs=1e-4)
    versions = [model, torch.export.export(model, (x,)).module()]
    if hasattr(torch.jit, "script"):
        torch.jit.script(model).save(tmp_path / "scripted.pt")
        versions.append(torch.jit.load(tmp_path / "scripted.pt"))
    for version in versions:
        assert np.median(apart(version(x), expected)) < 1e-3
    assert model.half().readout.particles.dtype == torch.float64


def test_the_module_passes_gradients_to_its_input():
    X = np.random.default_rng(0).uniform(-1, 1, (400, 2))
    model = pattn.Regressor(readout="mean", steps=150, members=1, particles=256).fit(X, 3 * X[:, 0]).model_
    x = torch.tensor(X[:50] / 2, requires_grad=True)
    model(x).sum().backward()
    assert x.grad.mean(0).tolist() == pytest.approx([3, 0], abs=0.3)


def rewritten(change):
    """The kept file after `change(header, tensors)`, with the checksum that docs/model-format.md describes."""
    with safetensors.safe_open(KEPT / "model.safetensors", "np") as file:
        header = json.loads(file.metadata()["pattn"])
    tensors = safetensors.numpy.load_file(KEPT / "model.safetensors")
    del tensors["checksum"]
    change(header, tensors)
    text = json.dumps(header)
    total = zlib.crc32(text.encode() + b"".join(name.encode() + tensors[name].tobytes() for name in sorted(tensors)))
    tensors["checksum"] = np.frombuffer(total.to_bytes(4, "little"), np.uint8)
    return safetensors.numpy.save(tensors, {"pattn": text})


def whole():
    return (KEPT / "model.safetensors").read_bytes()


FAULTS = {
    "empty": (lambda: b"", "not a pattn model"),
    "text": (lambda: b"speed,direction\n1,2\n", "not a pattn model"),
    "truncated": (lambda: whole()[:-100], "cut short"),
    "flipped bit": (lambda: whole()[:-99] + bytes([whole()[-99] ^ 1]) + whole()[-98:], "checksum"),
    "changed header": (lambda: whole().replace(b"coast", b"boast"), "checksum"),
    "huge header": (lambda: (2**60).to_bytes(8, "little") + whole()[8:], "not a pattn model"),
    "foreign": (lambda: safetensors.numpy.save({"weight": np.ones(3)}), "another program"),
    "other kind": (lambda: rewritten(lambda h, _: h.update(format="map")), "got a pattn map"),
    "newer": (lambda: rewritten(lambda h, _: h.update(version=2)), "version 2.*upgrade"),
    "no tensor": (lambda: rewritten(lambda _, t: t.pop("prior")), "`prior` is missing"),
    "wrong shape": (lambda: rewritten(lambda _, t: t.update(prior=t["prior"][1:])), "`prior` expected"),
    "NaN": (lambda: rewritten(lambda _, t: t.update(prior=t["prior"] * np.nan)), "not finite"),
    "huge width": (lambda: rewritten(lambda h, _: h["content"]["settings"].update(width=10**12)), "`width` expected"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_file_names_its_fault(fault, tmp_path):
    contents, message = FAULTS[fault]
    (tmp_path / "bad.safetensors").write_bytes(contents())
    with pytest.raises(RuntimeError, match=f"bad.safetensors.*{message}"):
        pattn.load(tmp_path / "bad.safetensors")


def test_a_failed_write_leaves_the_old_model(vane, tmp_path):
    path = tmp_path / "model.safetensors"
    path.write_bytes(whole())
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(RuntimeError, match="cannot write"):
            vane.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_bytes() == whole() and list(tmp_path.iterdir()) == [path]


def test_saving_follows_a_link_and_keeps_permissions(vane, rows, tmp_path):
    path, link = tmp_path / "model.safetensors", tmp_path / "latest"
    path.touch(0o600)
    link.symlink_to(path)
    vane.save(link)
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o600
    assert np.array_equal(pattn.load(path).predict(rows), vane.predict(rows))
