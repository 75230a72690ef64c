"""The two promises: released programs keep working, and released pickles keep loading."""

import importlib.metadata
import json
import pickle
import pickletools
from pathlib import Path

import pytest
import release_interface
import release_objects

import ntk_utils as ntk

RELEASES = sorted((Path(__file__).parent / "data").glob("release-*"))
PICKLES = [file for release in RELEASES for file in sorted(release.glob("*.pickle"))]


def recorded(release, name):
    return json.loads((release / f"{name}.json").read_text())


def assert_same(found, expected, tolerance, place):
    if isinstance(expected, dict | list):
        assert len(found) == len(expected), place
        for key in expected if isinstance(expected, dict) else range(len(expected)):
            assert_same(found[key], expected[key], tolerance, f"{place}[{key!r}]")
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=tolerance, abs=tolerance), place
    else:
        assert found == expected, place


@pytest.mark.parametrize("file", PICKLES, ids=lambda file: f"{file.parent.name}-{file.stem}")
def test_a_released_pickle_gives_its_recorded_answers(file):
    if file.stem.startswith("table"):
        pytest.importorskip("pandas", "3", reason="pandas reads no pickle of a later version")
    thing = pickle.loads(file.read_bytes())
    expected = recorded(file.parent, "answers")[file.stem]
    tolerance = 1e-5 if "float32" in file.stem else 1e-8
    saved_again = pickle.loads(pickle.dumps(thing))
    for copy in (thing, saved_again):
        assert_same(release_objects.ask(file.stem, copy), expected, tolerance, file.stem)


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
def test_every_released_class_is_in_a_pickle(release):
    words = {
        argument
        for file in release.glob("*.pickle")
        for _, argument, _ in pickletools.genops(file.read_bytes())
        if isinstance(argument, str)
    }
    names = recorded(release, "names")
    classes = {name.split()[0].rpartition(".")[2] for name in names if name.endswith("a object")}
    # One is abstract, and the other lives only during a call of kernel_map.
    assert classes - words == {"Layer", "Covariance"}


def breaks(old, new):
    """Why a call that fitted the parameters ``old`` might not mean the same with ``new``."""
    reasons = [f"{name} changed" for name in old if new.get(name) != old[name]]
    reasons += [
        f"{name} is required" for name in new.keys() - old if new[name].endswith("required")
    ]
    return reasons


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
def test_the_released_interface_still_stands(release):
    names, now = release_interface.describe()
    assert not set(recorded(release, "names")) - set(names)
    broken = {name: breaks(old, now[name]) for name, old in recorded(release, "signatures").items()}
    assert not {name: reasons for name, reasons in broken.items() if reasons}


@pytest.mark.parametrize(
    ("changed", "allowed"),
    [
        (lambda x, y=1, z=2, *, ridge=0, rank=None: None, True),
        (lambda x, z=2, y=1, *, ridge=0: None, False),
        (lambda x, y=2, *, ridge=0: None, False),
        (lambda x, *, y=1, ridge=0: None, False),
        (lambda x, y=1, *, ridge=0, rank: None, False),
        (lambda x, y=1, *, penalty=0: None, False),
    ],
)
def test_only_optional_additions_pass_as_compatible(changed, allowed):
    old = release_interface.parameters(lambda x, y=1, *, ridge=0: None)
    assert (not breaks(old, release_interface.parameters(changed))) == allowed


def test_the_version_is_the_installed_one():
    assert ntk.__version__ == importlib.metadata.version("ntk-utils")
