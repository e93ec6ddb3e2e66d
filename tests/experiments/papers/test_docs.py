from scripts.paper_tables import render_pages


def test_docs_match_committed_results():
    for path, expected_text in render_pages().items():
        assert path.read_text(encoding="utf-8") == expected_text, "run scripts/paper_tables.py"
