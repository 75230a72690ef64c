"""``run.py`` installs once, and again only when it must."""

import subprocess
import sys
from types import SimpleNamespace

import pytest

import run


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Calls ``ensure_environment`` with a pip that ends as told; returns whether pip ran."""
    environment, pins = tmp_path / ".venv", tmp_path / "pins"
    pins.write_text("one")
    create = run.venv.create
    monkeypatch.setattr(
        run.venv, "create", lambda path, **options: create(path, **options | {"with_pip": False})
    )

    def call(ending=None):
        calls = []

        def pip(command, **options):
            calls.append(command)
            if ending:
                (environment / "half-installed").touch()
                raise ending

        monkeypatch.setattr(run.subprocess, "run", pip)
        run.ensure_environment(environment, [], [pins])
        return bool(calls)

    return call


def test_it_installs_again_only_when_the_pins_change(install, tmp_path):
    assert [install(), install()] == [True, False]
    (tmp_path / "pins").write_text("two")
    assert [install(), install()] == [True, False]


@pytest.mark.parametrize("ending", [KeyboardInterrupt(), subprocess.CalledProcessError(1, "pip")])
def test_a_broken_install_starts_afresh(install, tmp_path, ending):
    with pytest.raises((KeyboardInterrupt, SystemExit)):
        install(ending)
    assert install()
    assert not (tmp_path / ".venv/half-installed").exists()


@pytest.mark.parametrize("minor", [10, 15])
def test_a_python_without_wheels_is_refused_before_any_install(monkeypatch, minor):
    monkeypatch.delattr(run, "ensure_environment")
    monkeypatch.setattr(run, "sys", SimpleNamespace(version_info=(3, minor, 0), exit=sys.exit))
    with pytest.raises(SystemExit, match=rf"3.11 to 3.14; this is 3.{minor}.\n.*3.14 run.py book"):
        run.main(["book"])


@pytest.mark.parametrize("page", ["README.md", "book/welcome.md"])
def test_the_pages_state_the_pythons_that_are_accepted(page):
    assert f"Python {run.PYTHONS[0]} to {run.PYTHONS[-1]}" in (run.ROOT / page).read_text("utf-8")


def test_an_unknown_command_shows_the_usage(capsys):
    assert run.main(["biuld"]) == 2
    assert "usage: python run.py" in capsys.readouterr().err
