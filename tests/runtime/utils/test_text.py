from tonewise.runtime.utils.text import make_identifier, replace_control_characters


def test_replaces_control_characters():
    text = "a\x1b\n\x9f\udcffé"
    assert replace_control_characters(text) == "a    é"
    assert replace_control_characters(text, "", keep="\n", keep_surrogates=True) == "a\n\udcffé"


def test_identifier_is_one_normalized_token():
    assert make_identifier("cafe\u0301 \t\x00\udcff") == "café___\udcff"
