"""What `fit`, `predict`, `eval` and `report` write, and what they leave alone."""

import csv
import io
import json
import signal
import subprocess
from html.parser import HTMLParser

import numpy as np
import pytest

ANGLE = "--target dir --space angles --unit deg"


def turn(a, b):
    return np.abs((np.asarray(a) - np.asarray(b) + 180) % 360 - 180)


@pytest.mark.parametrize("command", ["fit", "predict", "eval", "report"])
def test_help_has_an_example_and_needs_no_environment(cli, command):
    assert f"\n  pattn {command} " in cli.succeeds(f"{command} --help", env={})[0].partition("Example")[2]


def test_predict_keeps_rows_in_order_across_batches(wind, winds):
    rows = winds[300:].sample(2500, replace=True, random_state=0).assign(id=[f"{i:05}" for i in range(2500)])
    wind.write("many.csv", rows)
    out = list(csv.reader(io.StringIO(wind.succeeds("predict wind.safetensors many.csv --keep id,dir")[0])))
    assert out[0] == ["id", "dir_input", "dir"]
    assert [row[0] for row in out[1:]] == list(rows["id"])
    assert turn([float(row[2]) for row in out[1:]], rows["dir"]).mean() < 10


def test_regions_answers_and_eval_agree(wind, winds):
    out = wind.predict("wind.safetensors test.csv --answers 2 --coverage 0.8 --contains dir")
    truth = winds["dir"][300:].to_numpy()
    centres, radii = out.filter(like="dir_patch").to_numpy(), out.filter(like="_radius").to_numpy()
    assert ((turn(centres, truth[:, None]) <= radii + 1e-6).any(1) == out["in_region"]).all()
    first, second = out["answer1_probability"], out["answer2_probability"]
    assert ((first >= second) & (first + second <= 1 + 1e-6)).all()
    assert turn(out["dir_answer1"], truth).mean() < 12

    scores = json.loads(wind.succeeds("eval wind.safetensors test.csv --json --coverage 0.8")[0])
    assert (scores["rows"], scores["unit"]) == (100, "deg")
    assert scores["coverage"] == pytest.approx(out["in_region"].mean())
    lines = dict(line.split()[:2] for line in wind.succeeds("eval wind.safetensors test.csv")[0].splitlines())
    assert float(lines["mean_distance"]) == pytest.approx(turn(out["dir"], truth).mean(), rel=1e-3)


def test_eval_skips_and_counts_rows_with_no_target(wind, winds):
    wind.write("gaps.csv", winds[:10].assign(dir=[10, None, 30, -999, *range(6)]))
    out, messages = wind.succeeds("eval wind.safetensors gaps.csv --json")
    assert json.loads(out)["rows"] == 8 and "skipped 2 rows" in messages


def test_a_closed_pipe_ends_predict_quietly(wind, winds):
    wind.write("many.csv", winds.sample(20_000, replace=True, random_state=0))
    command = wind.command("predict wind.safetensors many.csv --samples 20")
    with subprocess.Popen(command, cwd=wind.folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b"dir,")
        process.stdout.close()
        assert (process.wait(60), process.stderr.read()) == (0, b"")


def test_a_full_disk_is_an_error(wind):
    with open("/dev/full", "w") as full:
        command = wind.command("predict wind.safetensors test.csv")
        done = subprocess.run(command, cwd=wind.folder, stdout=full, stderr=subprocess.PIPE)
    assert done.returncode == 1 and b"No space left" in done.stderr


def test_out_is_checked_before_anything_is_read(wind):
    wind.fails(f"fit absent.csv {ANGLE} --out nowhere/m.safetensors", "nowhere")
    before = (wind.folder / "test.csv").read_bytes()
    wind.fails(f"fit test.csv {ANGLE} --out ./test.csv", "would replace")
    wind.fails("report wind.safetensors test.csv --out wind.safetensors", "would replace")
    assert (wind.folder / "test.csv").read_bytes() == before


def test_ctrl_c_keeps_the_old_model_and_the_best_new_one(cli, winds):
    cli.write("train.csv", winds.sample(20_000, replace=True, random_state=0))
    cli.write("m.safetensors", "the old model")
    command = cli.command(f"fit train.csv {ANGLE} --steps 1000000 --out m.safetensors")
    with subprocess.Popen(command, cwd=cli.folder, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.startswith("training"))
        process.send_signal(signal.SIGINT)
        assert "m.interrupted.safetensors" in process.stderr.read() and process.wait(60) == 130
    assert (cli.folder / "m.safetensors").read_text() == "the old model"
    cli.write("test.csv", winds)
    assert cli.predict("m.interrupted.safetensors test.csv")["dir"].between(0, 360).all()


def test_groups_and_validation_rows_are_not_features(cli, winds):
    cli.write("validation.csv", winds[300:].drop(columns="site"))
    cli.fit(winds[:300], f"{ANGLE} --group SITE --validation validation.csv")
    assert len(cli.predict("m.safetensors validation.csv")) == 100
    cli.refuses(winds, f"{ANGLE} --features speed,dir", "`dir` is a target")


class Markup(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), set(), []
        self.feed(page)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attrs)

    def handle_data(self, data):
        self.texts.append(data.strip())


def test_the_users_text_stays_text(cli, winds):
    target, feature = "=</text><script>&amp;", '<img src="x">, m/s'
    labels = ["=1+1", "@SUM(A1)", "-2+3", "-2.5", "plain"]
    cli.write("train.csv", winds.rename(columns={"dir": target, "speed": feature}).assign(note=labels * 80))
    fit = ["fit", "train.csv", "--target", target, "--features", feature, "--space", "euclidean"]
    cli.succeeds([*fit, "--steps", "10", "--out", "m.safetensors"])
    out = list(csv.reader(io.StringIO(cli.succeeds("predict m.safetensors train.csv --keep note")[0])))
    assert out[0] == ["note", "'" + target]
    assert [row[0] for row in out[1:6]] == ["'=1+1", "'@SUM(A1)", "'-2+3", "-2.5", "plain"]

    cli.succeeds("report m.safetensors train.csv --out report.html")
    page = Markup((cli.folder / "report.html").read_text())
    assert not page.tags & {"script", "img", "link"} and not page.attributes & {"src", "href"}
    assert page.texts.count(target) == 6 and feature in page.texts
