import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from budmem.secrets.key_shapes import PLUGINS, find_keys, plugin_patterns
from tests.secrets.samples import GITHUB, HARMLESS, KEY_BODY, PRIVATE_KEY, armour


def found(text):
    return [text[leak.start : leak.end] for leak in find_keys(text)]


@pytest.mark.parametrize("plugin", PLUGINS, ids=lambda plugin: plugin.type)
@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(data=st.data())
def test_a_hint_is_found_in_whatever_its_plugin_matches(plugin, data):
    for pattern in plugin_patterns(plugin.module, plugin.detector)[plugin.chosen]:
        key = data.draw(
            st.from_regex(pattern, fullmatch=True, alphabet=st.characters(codec="ascii"))
        )
        assert plugin.hint.search(key)


@pytest.mark.parametrize(
    ("text", "loaded"), [(" ".join(HARMLESS[:20]), False), (GITHUB, True)], ids=["prose", "key"]
)
def test_detect_secrets_is_loaded_only_for_a_text_that_could_hold_a_key(text, loaded):
    code = (
        "import sys, budmem.secrets.key_shapes as k; list(k.find_keys(input())); "
        "print('detect_secrets' in sys.modules)"
    )
    result = subprocess.run(
        [sys.executable, "-c", code], input=text, text=True, capture_output=True, check=True
    )
    assert result.stdout.strip() == str(loaded)


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\n> ", "\n    ", "\\n", " "])
def test_a_private_key_is_found_whole_however_its_lines_are_broken(line_end):
    key = PRIVATE_KEY.replace("\n", line_end)
    assert found(f"before {key} after") == [key]


def test_a_private_key_that_was_cut_short_ends_with_its_body():
    key = f"{armour('BEGIN', 'OPENSSH PRIVATE')}\n{KEY_BODY}"
    assert found(f"{key}\n\nThe rest stays.") == [key]


def test_the_text_between_two_private_keys_is_kept():
    assert found(f"{PRIVATE_KEY}\nand\n{PRIVATE_KEY}") == [PRIVATE_KEY, PRIVATE_KEY]
