"""A fingerprint changes with the code that a definition uses, and with nothing else."""

import pytest

from bvmbench.core.fingerprints import compute_fingerprint, has_fingerprint_changed
from bvmbench.core.user_code import load_file_reference

SOURCE = """
import functools
LIMITS = {"high": 5}
@functools.cache
def get_scale():
    return 2.0
class Helper:
    def shift(self, x):
        return x + 1
first, second = lambda x: x + 1, lambda x: x + 2
def target(x, power=2):
    total = get_scale() * Helper().shift(x) + second(x)
    return [f"{total:>{power}}" for _ in range(LIMITS["high"])]
"""


def hash_source(directory, source):
    (directory / "source.py").write_text(source)
    return compute_fingerprint(load_file_reference("approx", f"{directory}/source.py:target"))


def test_fingerprint_is_independent_of_python_version(tmp_path):
    assert hash_source(tmp_path, SOURCE) == "07aa0e28e3068df1:c885cf2e9d1216f4"


@pytest.mark.parametrize(
    ("old", "new", "is_edit"),
    [
        ("    total =", '    """Docstring."""\n\n    # comment\n    total: float =', False),
        ("total", "renamed", False),
        ("+ second(x)", "+ (\n second( x ))", False),
        ("lambda x: x + 1", "lambda x: x + 30", False),
        ("lambda x: x + 2", "lambda x: x + 30", True),
        ("return 2.0", "return 2.25", True),
        ("return x + 1", "return x - 10", True),
        ('"high": 5', '"high": 50', True),
        ("power=2", "power=30", True),
    ],
)
def test_fingerprint_changes_only_with_referenced_source(tmp_path, old, new, is_edit):
    original = hash_source(tmp_path, SOURCE)
    assert (hash_source(tmp_path, SOURCE.replace(old, new)) != original) == is_edit


STATE_TEMPLATE = """
import collections, dataclasses, functools, types, numpy as np, pandas as pd
{setup}
def target(x):
    {body}
"""


def load_definition(directory, setup, body):
    (directory / "state.py").write_text(STATE_TEMPLATE.format(setup=setup, body=body))
    return load_file_reference("approx", f"{directory}/state.py:target")


@pytest.mark.parametrize(
    ("setup", "expression"),
    [
        ("cap = pd.Series([2.9])", "cap[0]"),
        ("table = pd.DataFrame({'name': ['a'], 'cap': [2.9]})", "table.loc[0, 'cap']"),
        ("caps = np.array([[1.0, np.inf], [np.nan, 2.9]])", "caps[1, 1]"),
        ("options = {'caps': [1.0, 2.9]}", "options['caps'][1]"),
        ("options = types.SimpleNamespace(cap=2.9)", "options.cap"),
        ("class Config: cap = 2.9", "Config.cap"),
        ("class C:\n  def __init__(self): self.cap = 2.9\nconfig = C()", "config.cap"),
    ],
)
def test_fingerprint_changes_with_read_only_state(tmp_path, setup, expression):
    target = load_definition(tmp_path, setup, f"return min(x, {expression})")
    original = compute_fingerprint(target)
    exec(f"{expression} = 1.5", target.__globals__)
    assert has_fingerprint_changed(original, compute_fingerprint(target))
    source_digest = original.partition(":")[0]  # all that an earlier run stores
    assert not has_fingerprint_changed(source_digest, compute_fingerprint(target))


@pytest.mark.parametrize(
    ("setup", "body"),
    [
        ("cache = {0: 0}", "cache[x] = x"),
        ("cache = {0: 0}", "alias = cache; alias.setdefault(x, x)"),
        ("cache = {0: 0}\ndef store(table, x): table[x] = x", "store(cache, x)"),
        ("cache = {0: 0}\ndef get_cache(): return cache", "get_cache()[x] = x"),
        ("cache = collections.defaultdict(int, {0: 0})", "return cache[x]"),
        ("log = [0]", "log.append(x)"),
        ("buffer = np.ones(2)", "np.multiply(x, [1, 2], out=buffer)"),
        ("buffer = np.ones(2)", "view = buffer[:1]; view += x"),
        ("counter = types.SimpleNamespace(calls=1)", "counter.calls += 1"),
        ("class C:\n  @functools.cached_property\n  def cap(self): return 2\nc = C()", "c.cap"),
        ("options = types.SimpleNamespace(cap=2)", "options.unread = x; return options.cap"),
    ],
)
def test_fingerprint_ignores_state_that_definition_writes(tmp_path, setup, body):
    target = load_definition(tmp_path, setup, body)
    original = compute_fingerprint(target)
    target(7)
    assert compute_fingerprint(target) == original
