"""The quick count of a file's values, against the parser's."""

import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML

from duomind_core import CellError
from duomind_core.cell.loading import load_spec
from duomind_core.cell.value_count import has_more_values

TEXTS = st.text("ab ,:-#[]{}'\"|>&!\\\n", max_size=12)
DOCUMENTS = st.recursive(
    TEXTS | st.integers(), lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from("xyz"), inner)
)
HEAD = "version: 1\narms: {a: {xyz: [0, 0, 0]}}\n"


def entries(data):
    inner = data.values() if isinstance(data, dict) else data if isinstance(data, list) else ()
    return sum(1 + entries(item) for item in inner)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.dictionaries(st.sampled_from("xyz"), DOCUMENTS, min_size=1), st.sampled_from([None, True, False, "json"]))
def test_it_counts_every_entry_and_nothing_in_a_text(data, style):
    yaml = YAML(typ="safe", pure=True)
    yaml.default_flow_style = style
    yaml.dump(data, stream := io.StringIO())
    text = json.dumps(data, separators=(",", ":")) if style == "json" else stream.getvalue()
    assert has_more_values(text, entries(data) - 1)
    assert not has_more_values(text, entries(data))


@pytest.mark.parametrize(
    "text", ["x: a, [b, c], d", "x: |\n  - a\n\n  [b, c]\n", "x: >-\r\n  - a\r\n\r\n  - b\r\n", "x: 1 # [a, b]\n# - c"]
)
def test_texts_and_comments_hold_no_values(text):
    assert has_more_values(text, 0)
    assert not has_more_values(text, 1)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize(
    "values", ["[" + "1," * 110_000 + "]", "&a [" + "[[1]]," * 40_000 + "]"], ids=["flat", "nested"]
)
def test_a_file_with_too_many_is_refused_before_it_is_parsed(tmp_path, values, encoding):
    (path := tmp_path / "cell.yaml").write_text(f"{HEAD}x: {values}", encoding)
    with pytest.raises(CellError, match="yaml has more than the limit of 100,000 values"):
        load_spec(path)


def test_an_instruction_may_hold_more_commas_than_that(tmp_path):
    (path := tmp_path / "cell.yaml").write_text(f"{HEAD}instruction: a{',' * 110_000}")
    assert len(load_spec(path).instruction) == 110_001
