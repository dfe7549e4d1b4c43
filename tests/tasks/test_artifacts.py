import html

from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from tasks.artifacts import escape_markdown


@settings(derandomize=True, max_examples=300)
@given(st.text("a1 -+#=.)(!*_`[]<>&|~\\−±", min_size=1).map(str.strip).filter(bool))
@example("<unk> in /data/a_b_/[c](d)")
@example("12. - # a")
def test_escaped_text_is_shown_as_it_is(text):
    shown = MarkdownIt().enable(["strikethrough", "table"]).render(escape_markdown(text))
    assert shown == f"<p>{html.escape(text)}</p>\n"


def test_numbers_get_no_backslash():
    for text in ("bical minus random: −0.012 (-0.03 to +0.01), ±2%.", "-0.5 is below 0."):
        assert escape_markdown(text) == text
