import operator
import pickle
from types import SimpleNamespace

import pytest

from dicomnode.service.dispatcher import Dispatcher
from dicomnode.workers.child import guarded


def run_out_of_memory():
    raise MemoryError


@pytest.mark.parametrize(
    ("task", "words", "place"),
    [
        ((operator.getitem, {}, "Doe^Jane"), "a fault of its own", "KeyError at"),
        ((run_out_of_memory,), "memory", ".py:"),
    ],
)
@pytest.mark.parametrize("is_in_a_worker", [True, False])
def test_the_report_gets_plain_words_and_the_log_gets_the_place(caplog, task, words, place, is_in_a_worker):
    def run(*_):
        if not is_in_a_worker:
            task[0](*task[1:])
        raise pickle.loads(pickle.dumps(guarded(*task)))

    reasons = []
    job = SimpleNamespace(run=run, fail=lambda ledger, config, reason: reasons.append(reason))
    Dispatcher(None, None, SimpleNamespace(workers=[]), None, None)._run(job, SimpleNamespace(start=lambda: None))
    [reason] = reasons
    assert (words in reason, "Error" in reason, ".py" in reason) == (True, False, False)
    assert (place in caplog.text, "Doe" in caplog.text) == (True, False)
