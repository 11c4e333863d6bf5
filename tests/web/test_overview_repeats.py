"""The overview leads with repeats, even in a store that has only rule files."""

from budmem.operations import repeats
from tests.web.served import words


def test_the_overview_leads_with_the_repeats_of_a_rule(project, corpus, serve, no_model):
    project.write("MEMORY.md", "")
    project.write("CLAUDE.md", "- Never push to main.\n")
    corpus.refresh()
    (rule,) = corpus.index.rules()
    repeats.record(corpus, [f"{rule.id}@2026-03-04"] * 2)
    shown = words(serve().get("/overview"))
    assert "2 times so far" in shown and "2026-03" in shown and "Never push to main." in shown
