from tonewise.evaluation.markdown import format_markdown_table


def test_formats_cells_of_any_type():
    assert format_markdown_table(["a", "b"], [["x", 1]]) == "| a | b |\n| --- | --- |\n| x | 1 |\n"


def test_align_right_excludes_first_column():
    assert format_markdown_table(["a", "b"], [], align_right=True) == "| a | b |\n| --- | ---: |\n"
