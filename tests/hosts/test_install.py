"""An installed Kiln works away from its build folder, under a prefix with a space in it."""

from stock import ANSWER, ask, assert_computed, run
from tools.paths import KILN


def test_installed_command(tmp_path, trace):
    prefix = tmp_path / "my programs"
    run(["make", "-C", KILN.parent.parent, "install", f"PREFIX=~/{prefix.name}"], HOME=str(tmp_path))
    result = run([prefix / "bin" / "kiln", "run", "--trace", trace, "--", *ask("Q8_0")])
    assert_computed(trace, graphs=5)
    assert ANSWER in result.stdout
