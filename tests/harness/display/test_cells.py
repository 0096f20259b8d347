import copy
import json
import pickle

from rooftop.cli.terminal import print_table
from rooftop.display.cells import (
    build_count_cell,
    build_difference_cell,
    build_label_cell,
    build_p_value_cell,
    build_rate_cell,
    expand_to_data_columns,
)
from rooftop.display.notebook import render_notebook_html
from rooftop.display.tables import Table
from rooftop.stats.rates import Rate

RATE = Rate(24, 32, 0.75, (0.58, 0.87), (0.5, 0.9))


def test_a_cell_equals_its_text_and_survives_copying():
    cell = build_rate_cell(RATE).with_count(3, "censored").with_count(0, "pending")
    text = "75% (24/32)\n58\N{EN DASH}87%\nby variant 50\N{EN DASH}90%\n3 censored"
    assert cell == text == json.loads(json.dumps(cell))
    for clone in (copy.deepcopy(cell), pickle.loads(pickle.dumps(cell))):
        assert (clone, clone.values) == (text, cell.values)


def test_a_column_becomes_unrounded_numbers_with_a_column_for_each():
    cells = [
        build_rate_cell(RATE).with_count(0, "censored"),
        build_label_cell("untested", "no trial came"),
        build_rate_cell(None),
    ]
    assert dict(expand_to_data_columns("luna", cells)) == {
        "luna: rate": [0.75, None, None],
        "luna: count": [24, None, None],
        "luna: n": [32, None, None],
        "luna: ci_low": [0.58, None, None],
        "luna: ci_high": [0.87, None, None],
        "luna: variant_ci_low": [0.5, None, None],
        "luna: variant_ci_high": [0.9, None, None],
        "luna: censored": [0, None, None],
        "luna: text": [None, "untested", None],
        "luna: note": [None, "no trial came", None],
    }
    assert expand_to_data_columns("p", [build_p_value_cell(1e-9)]) == [("p", [1e-9])]
    assert expand_to_data_columns("Calls", [build_count_cell(1200)]) == [("Calls", [1200])]
    assert dict(expand_to_data_columns("Gap", [build_difference_cell(-0.224, (-0.4, 0.1))]))["Gap: difference"] == [
        -0.224
    ]
    assert expand_to_data_columns("Scene", [build_label_cell("edge", model="luna")]) == [
        ("Scene", ["edge"]),
        ("Scene: model", ["luna"]),
    ]


def test_a_column_without_any_value_is_left_out():
    assert expand_to_data_columns("Cohen's h", [build_p_value_cell(None), build_label_cell("n/a")]) == []


def test_a_newline_in_a_name_makes_no_detail():
    [[cell]] = Table("T", ("Name",), ((build_label_cell("two\nlines", "detail"),),)).get_row_cells()
    assert (cell.main_text, cell.details) == ("two\nlines", ["detail"])


def test_plain_strings_print_as_cells_do(capsys):
    plain = Table("T", ("Side", "Gap"), (("heads\nfair", "+22 points\n-8 to +47"),))
    typed = Table(
        "T", ("Side", "Gap"), ((build_label_cell("heads", "fair"), build_difference_cell(0.22, (-0.08, 0.47))),)
    )
    assert render_notebook_html("", (), [plain], ()) == render_notebook_html("", (), [typed], ())
    print_table(plain)
    plain_output = capsys.readouterr().out
    print_table(typed)
    assert capsys.readouterr().out == plain_output and "-8 to +47" in plain_output


def test_a_prose_cell_is_not_split_into_details():
    [[name, text]] = Table("T", ("Used in", "Text"), (("system\nall", "One.\n\nTwo."),), prose=True).get_row_cells()
    assert (name.details, text.main_text, text.details) == (["all"], "One.\n\nTwo.", [])
