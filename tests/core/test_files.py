import itertools
import os
import stat
import subprocess
import sys
import threading
import warnings

import pandas as pd
import pytest
import threadpoolctl

import bayescal as bc
from bayescal.core.file_kinds import Kind, kind_of
from bayescal.core.results import result_tree
from bayescal.core.threads import one_blas_thread, warning_filters_kept
from bayescal.io import write_table
from bayescal.plots import style

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and limits")


@pytest.fixture(scope="module")
def X():
    return bc.datasets.simulate(40, 12).spectra


@pytest.fixture(scope="module")
def model(X):
    return bc.PLSR(random_state=0).fit(X, "nitrogen")


@pytest.fixture(scope="module")
def writers(X, model):
    """For each kind of file, what writes it."""
    return {
        Kind.MODEL: model.save,
        Kind.RESULT: result_tree("Title", {}).save,
        Kind.SPECTRA: lambda path: write_table(X.to_pandas(), path),
        Kind.TABLE: lambda path: write_table(pd.DataFrame({"id": ["a"], "fat": [1]}), path),
        Kind.PREDICTIONS: lambda path: bc.write_predictions(model.predictive(X), path),
    }


@pytest.mark.parametrize("name", ["file.csv", "file.xlsx", "file.tsv.gz"])
def test_a_file_is_replaced_only_by_its_own_kind(writers, tmp_path, name):
    path = tmp_path / name
    for old in writers if name == "file.csv" else list(writers)[2:]:
        path.unlink(missing_ok=True)
        writers[old](path)
        assert kind_of(path) == old
        before = path.read_bytes()
        for new in set(list(writers)[1:] + [Kind.MODEL] * (name == "file.csv")) - {old}:
            with pytest.raises(ValueError, match=f"is {old}, not {new}"):
                writers[new](path)
        assert path.read_bytes() == before
    writers[old](path)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("name", ["certificate.pdf", "index.html", "settings.json", "cube.nc"])
def test_other_people_s_files_are_never_replaced(X, model, tmp_path, name):
    path = tmp_path / name
    write = {
        ".pdf": lambda: style.save_figure(style.panels()[0], path),
        ".html": lambda: bc.report.Page("Title").write(path),
        ".json": lambda: bc.write_predictions(model.predictive(X), path),
        ".nc": lambda: model.save(path),
    }[path.suffix]
    write()
    write()
    X.to_netcdf(path) if name == "cube.nc" else path.write_text('{"mine": 1}')
    with pytest.raises(ValueError, match="will not be replaced"):
        write()


def test_a_damaged_model_is_mended_by_saving_again(model, tmp_path):
    model.save(path := tmp_path / "m.nc")
    path.write_bytes(path.read_bytes()[:-5000])
    model.save(path)
    assert bc.load(path).fingerprint_ == model.fingerprint_


@posix
def test_a_new_file_has_the_usual_permissions_and_an_old_one_keeps_its_own(model, tmp_path):
    (tmp_path / "plain").touch()
    model.save(path := tmp_path / "m.nc")
    assert path.stat().st_mode == (tmp_path / "plain").stat().st_mode
    path.chmod(0o600)
    model.save(path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


@posix
def test_a_full_disk_is_one_message_for_every_kind_of_output(model, tmp_path):
    X = bc.datasets.simulate(1200, 12).spectra
    X.to_pandas().assign(nitrogen=X.nitrogen).to_csv(tmp_path / "a.csv", index=False)
    cube = X.reset_coords(drop=True).drop_vars("sample_id").expand_dims(y=3)
    cube.rename(sample_id="x").to_netcdf(tmp_path / "cube.nc")
    model.save(tmp_path / "m.nc")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    commands = [
        "fit a.csv -t nitrogen --model plsr -o m.nc",
        "predict m.nc cube.nc -o maps.nc",
        "decide m.nc a.csv --lower 3 -o out.nc",
        *(f"predict m.nc a.csv -o out.{suffix}" for suffix in ("nc", "csv", "xlsx", "json")),
    ]
    script = f"""
import resource, signal
from bayescal.cli import main
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
assert [main(command.split()) for command in {commands!r}] == [1] * {len(commands)}
"""
    done = subprocess.run([sys.executable, "-Bc", script], cwd=tmp_path, capture_output=True)
    lines = done.stderr.decode().splitlines()
    assert done.returncode == 0, lines
    assert [line.count("no room to write") for line in lines] == [1] * len(commands), lines
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@posix
def test_pytensor_and_matplotlib_start_quietly_without_a_home(tmp_path):
    environment = {name: value for name, value in os.environ.items() if "XDG" not in name}
    environment |= {"HOME": "/dev/null/home", "TMPDIR": str(tmp_path), "PYTENSOR_FLAGS": ""}
    script = "import bayescal.core, matplotlib, pytensor; matplotlib.get_cachedir()"
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    assert not list(tmp_path.iterdir())


def test_threads_that_overlap_leave_the_process_as_it_was():
    def state():
        return [pool["num_threads"] for pool in threadpoolctl.threadpool_info()], warnings.filters[
            :
        ]

    # The first thread to enter leaves first, which is the order that plain contexts get wrong.
    steps = [threading.Event() for _ in range(3)]

    def work(turn):
        assert turn == 0 or steps[0].wait(10)
        with one_blas_thread, warning_filters_kept, warnings.catch_warnings(action="error"):
            steps[turn].set()
            assert steps[turn + 1].wait(10)
        steps[2].set()

    with one_blas_thread:  # loads SciPy's BLAS
        pass
    with threadpoolctl.threadpool_limits(2):
        before = state()
        threads = [threading.Thread(target=work, args=(turn,)) for turn in (0, 1)]
        for action, thread in itertools.product(("start", "join"), threads):
            getattr(thread, action)()
        assert state() == before
