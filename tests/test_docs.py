import re
import runpy
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

ROOT = Path(__file__).parents[1]


def test_the_table_of_closed_forms_is_current():
    script = runpy.run_path(ROOT / "docs/closed_forms.py")
    assert script["PAGE"].read_text() == script["page"](), "run python docs/closed_forms.py"


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_runs_and_is_stored_with_its_outputs(path):
    notebook = nbformat.read(path, as_version=4)
    assert all(cell.execution_count for cell in notebook.cells if cell.cell_type == "code")
    NotebookClient(notebook, timeout=120).execute()


def test_the_pages_have_no_dead_link_and_no_macro_that_github_rejects():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        text = page.read_text()
        assert r"\operatorname" not in re.sub("(?s)```(python|text|latex).*?```", "", text), page
        for target in re.findall(r'(?:\]\(|src=")([\w./-]+\.\w+)[#)"]', text):
            assert (page.parent / target).exists(), (page, target)
