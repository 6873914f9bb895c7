import pytest

from uqlib._checks import choose


def test_an_option_is_matched_exactly_or_by_its_only_spelling():
    options = ["v1.0", "v10", "fp-quartimax", "Mine", "mine"]
    assert [choose(name, options, "name") for name in options] == options
    assert choose("FP_Quartimax", options, "name") == "fp-quartimax"
    assert (choose("V10", options, "name"), choose("V1.0", options, "name")) == ("v10", "v1.0")
    for name, among in (("MINE", options), ("v10", ["v1.0"])):
        with pytest.raises(ValueError, match="must be one of"):
            choose(name, among, "name")
