"""Properties of everything that reads what users write: SPECs, recipes, rules and annotations."""

import csv
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import robustlab
from kemlp import load_rules
from robustlab.attacks.core.spec import parse
from robustlab.attacks.table import ATTACKS
from robustlab.data.csv_rows import read_rows
from robustlab.evaluation.battery import load_battery
from robustlab.runs.plan import read_plan

SPACE = st.sampled_from(["", " ", "  "])
VALUES = st.text("0129.-/e,=l inf\0²", max_size=5)
CASE = st.sampled_from([str.lower, str.upper, str.title])
NAMES = st.sampled_from(["1.1", "1.10", "00014", "14", "050", "1e3", "no", "true", "1:30", "2027-01-04", "0x10", "a b"])


def read(reader, text, name="file.yaml"):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, name).write_text(text, "utf-8", "replace", newline="")
        return reader(Path(folder, name))


def trees(keys, leaves):
    scalars = (
        st.none() | st.booleans() | st.integers(-3, 300) | st.floats() | st.text(max_size=4) | st.sampled_from(leaves)
    )
    mappings = lambda inner: st.dictionaries(st.sampled_from(keys), inner, max_size=4)  # noqa: E731
    return mappings(st.recursive(scalars, lambda inner: st.lists(inner, max_size=3) | mappings(inner), max_leaves=8))


@given(
    st.integers(0, 255), st.integers(1, 10**6), st.sampled_from(["linf", "l2"]), SPACE, CASE, st.permutations(range(3))
)
def test_a_spec_means_the_same_in_any_order_case_and_spacing(eps, steps, norm, space, case, order):
    pairs = [("eps", f"{eps}/255"), ("steps", steps), ("norm", norm)]
    spec = parse(
        case(f"{space}pgd{space}:" + ",".join(f"{space}{pairs[n][0]}{space}={space}{pairs[n][1]}" for n in order))
    )
    assert spec.ball == (norm, eps / 255) and spec.options["steps"] == steps


@given(
    st.sampled_from([*ATTACKS, "torchattacks.PGD", ""]),
    st.lists(
        st.tuples(
            st.sampled_from(["eps", "steps", "norm", "name", "mask", "size", ""]),
            VALUES,
        )
    ),
)
def test_any_spec_is_refused_or_has_a_sound_budget(name, pairs):
    with suppress(robustlab.UserError):
        spec = parse(f"{name}:" + ",".join(f"{key}={value}" for key, value in pairs))
        assert not spec.ball or 0 <= spec.ball[1] <= (1 if spec.ball[0] == "linf" else 1e300)


@given(st.lists(NAMES, min_size=2, max_size=4, unique=True), st.text("0123456789", min_size=1, max_size=5), CASE)
def test_names_and_digits_in_rules_are_text(names, digits, case):
    text = f"{case('permissive')}:\n- view: border\n  sees: {names[0]}\n"
    text += f"  {case('class')}: {names[-1]}\n  number: {digits}\n"
    (sensor,) = read(lambda path: load_rules(str(path), names), text).sensors
    assert (sensor.classes, sensor.number, sensor.sees) == ((len(names) - 1,), digits, names[0])


@given(
    trees(
        ["permissive", "preventative", "view", "sees", "class", "classes", "bias", "number", "model"],
        ["a", "b", "border"],
    )
)
def test_any_rules_file_is_refused_or_survives_being_stored(tree):
    with suppress(robustlab.UserError):
        rules = read(
            lambda path: load_rules(str(path), "abc"),
            yaml.safe_dump({"permissive": [{"view": "border", "sees": "x", "class": "a"} | tree]}),
        )
        assert read(lambda path: load_rules(str(path), "abc"), yaml.safe_dump(rules.plain())).sensors == rules.sensors


@given(
    trees(
        ["main", "epochs", "objective", "adversary", "eps", "data", "name", "drops", "attack", "seed", "rules"],
        ["pgd", "8/255"],
    )
)
def test_any_recipe_is_refused_or_repeats_from_its_config(tree):
    with suppress(robustlab.UserError):
        config = read(read_plan, yaml.safe_dump({"extends": "kemlp/gtsrb-pgd"} | tree)).config()
        assert repr(read(read_plan, yaml.safe_dump(config, sort_keys=False)).config()) == repr(config)


@given(trees(["attack", "id", "threat", "limit", "images", "paper", "main"], ["clean", "fgsm:eps=0.1", "main"]))
def test_any_battery_is_refused_or_survives_being_stored(tree):
    with suppress(robustlab.UserError):
        entries = read(load_battery, yaml.safe_dump({"attacks": [{"attack": "fgsm:eps=0.1"} | tree]}))
        stored = read(load_battery, yaml.safe_dump({"attacks": [entry.plain() for entry in entries]}))
        assert [entry.plain() for entry in stored] == [entry.plain() for entry in entries]


BOMB = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))


@pytest.mark.parametrize("reader", [read_plan, load_battery, lambda path: load_rules(str(path), "ab")])
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (BOMB, "over 200,000 values"),
        ("a: " + "[" * 2000 + "]" * 2000, "nested"),
        ("a: &a {b: *a}", "refers to the section"),
    ],
    ids=["aliases", "brackets", "self-reference"],
)
def test_a_file_that_expands_without_end_is_refused(reader, text, cause):
    with pytest.raises(robustlab.UserError, match=cause):
        read(reader, text)


def test_a_recipes_label_is_text():
    for label in "1.10", "00014":
        assert read(read_plan, f"extends: kemlp/folder\ndata: {{label: {label}}}").data["label"] == label


@given(
    st.lists(
        st.tuples(st.text('ab,; "é/', min_size=1).map(str.strip).filter(bool), st.integers(-5, 10**6)), max_size=5
    ),
    st.sampled_from(",;\t|"),
    st.sampled_from(["", "\ufeff", "My signs\n\n"]),
    st.sampled_from(["\n", "\r\n", "\n\n"]),
    st.sampled_from(["{}", "{}.0", " {} "]),
    CASE,
)
def test_annotations_read_the_same_however_they_were_saved(rows, separator, start, ending, number, case):
    lines = []
    writer = csv.writer(
        type("Lines", (), {"write": staticmethod(lines.append)}), delimiter=separator, lineterminator=ending
    )
    writer.writerows(
        [[case("Class Id"), "other", case("path")], *([number.format(label), "x", path] for path, label in rows)]
    )
    found = read(lambda path: list(read_rows(path, ["Path", "ClassId"])), start + "".join(lines), "file.csv")
    assert [(row.text("Path"), *row.integers("ClassId")) for row in found] == rows


@given(st.text('PathClsId,;"\n\r\0 1.e', max_size=40))
def test_any_annotations_are_refused_or_whole_numbers(text):
    with suppress(robustlab.UserError):
        for row in read(lambda path: list(read_rows(path, ["Path", "ClassId"])), "Path,ClassId\n" + text, "file.csv"):
            assert isinstance(row.integers("ClassId")[0], int)
