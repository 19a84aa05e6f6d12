from kp_runtime.terminal import print_table


def test_a_cell_is_never_markup_or_an_escape_sequence(capsys):
    print_table(("Name",), [("[bold]a\x1b[2J\nb\u202e환불",)])
    assert capsys.readouterr().out == "Name\n[bold]a\\x1b[2J\\nb\\u202e환불\n"
