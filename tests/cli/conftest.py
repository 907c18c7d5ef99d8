"""Runs the binary on small tables that the tests make."""

import io
import subprocess

import numpy as np
import pandas as pd
import pytest


class Pattn:
    """The binary, run in one folder."""

    def __init__(self, binary, folder):
        self.binary, self.folder = binary, folder

    def command(self, line):
        return [self.binary, *(line.split() if isinstance(line, str) else line)]

    def run(self, line, **options):
        return subprocess.run(self.command(line), cwd=self.folder, capture_output=True, timeout=480, **options)

    def write(self, name, content):
        if isinstance(content, pd.DataFrame):
            content = content.to_csv(index=False)
        (self.folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())

    def succeeds(self, line, **options):
        """Standard output and standard error."""
        done = self.run(line, **options)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout.decode(), done.stderr.decode()

    def fails(self, line, *phrases, **options):
        done = self.run(line, **options)
        message = done.stderr.decode()
        assert done.returncode == 1 and not done.stdout, message
        assert "internal failure" not in message and "backtrace" not in message, message
        error = message[message.index("error: ") :]
        assert all(phrase in error for phrase in phrases), message

    def fit(self, table, options, steps=10):
        """Fits `table` into m.safetensors, and returns the messages."""
        self.write("train.csv", table)
        return self.succeeds(
            f"fit train.csv --out m.safetensors --steps {steps} --members 2 --particles 512  {options}"
        )[1]

    def refuses(self, table, options, *phrases):
        self.write("train.csv", table)
        self.fails(f"fit train.csv --out refused.safetensors {options}", *phrases)
        assert not (self.folder / "refused.safetensors").exists()

    def predict(self, line="m.safetensors train.csv"):
        return pd.read_csv(io.StringIO(self.succeeds(f"predict {line}")[0]))


@pytest.fixture
def cli(pattn_cli, tmp_path):
    return Pattn(pattn_cli, tmp_path)


@pytest.fixture(scope="session")
def winds():
    """A direction that each of three features turns."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "speed": rng.uniform(-2, 2, 400).round(2),
            "air pressure": rng.uniform(1000, 3000, 400).round(1),
            "site": rng.choice(["Málaga", "north, east", "hill"], 400),
        }
    )
    turn = 30 * table["speed"] + 0.03 * table["air pressure"] + 90 * (table["site"] == "hill")
    return table.assign(dir=(turn + rng.normal(-60, 4, 400)).round() % 360)


@pytest.fixture(scope="session")
def wind_model(pattn_cli, tmp_path_factory, winds):
    cli = Pattn(pattn_cli, tmp_path_factory.mktemp("wind"))
    cli.fit(winds[:300], "--target dir --space angles --unit deg --missing -999", steps=300)
    return cli.folder / "m.safetensors"


@pytest.fixture
def wind(cli, wind_model, winds):
    """A folder with wind.safetensors and test.csv."""
    (cli.folder / "wind.safetensors").symlink_to(wind_model)
    cli.write("test.csv", winds[300:])
    return cli
