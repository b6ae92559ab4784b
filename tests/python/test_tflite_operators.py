"""Every TFLite operator, on generated models, against LiteRT. ULNA_TFLITE_SEEDS sets how many."""

import pytest

import ulna
from tflite_cases import all_cases, drafts
from tflite_operators_page import BUILTINS, PAGE, page, table_rows
from tflite_writer import Model

pytestmark = pytest.mark.filterwarnings("ignore::ulna.FallbackWarning")

CASES = [(operator, kind) for operator, kinds in all_cases().items() for kind in kinds]


@pytest.mark.parametrize(("operator", "kind"), CASES)
def test_both_back_ends_agree_with_litert(operator, kind):
    for draft in drafts(operator, kind):
        content, answers = draft.model.pack(), draft.answers()
        plain = ulna.InferenceSession(
            content, backends=["reference"], disabled_rewrites="all", threads=1
        )
        draft.check(plain, answers, "reference")
        draft.check(ulna.InferenceSession(content, backends=["cpu"], threads=1), answers, "cpu")


def test_every_row_of_the_tables_has_cases():
    assert table_rows() == list(all_cases())


def is_refused_by_name(operator):
    model = Model()
    model.main.add(operator, [])
    try:
        ulna.InferenceSession(model.pack(), threads=1)
    except (ulna.UnsupportedError, ulna.InvalidModelError) as error:
        return "unsupported TFLite operators" in str(error)
    return False


def test_the_library_knows_exactly_the_built_ins_in_its_tables():
    known = [name for name in BUILTINS if not is_refused_by_name(name)]
    assert known == [name for name in table_rows() if name in BUILTINS]
    assert len(known) >= 140


@pytest.mark.slow
def test_the_page_of_operators_is_current():
    assert PAGE.read_text() == page(), "run `make operators-page`"
