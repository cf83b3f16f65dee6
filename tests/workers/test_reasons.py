import operator
import pickle
from types import SimpleNamespace

import pytest

from dicomnode.config import AnalysisSettings
from dicomnode.service.dispatcher import Dispatcher
from dicomnode.workers.process import TaskFailed, guarded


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
        with pytest.raises(TaskFailed) as raised:
            guarded(*task)
        raise pickle.loads(pickle.dumps(raised.value))

    reasons = []
    job = SimpleNamespace(run=run, fail=lambda ledger, config, reason: reasons.append(reason))
    config = SimpleNamespace(analysis=AnalysisSettings(workers=1))
    Dispatcher(None, lambda: config, None, None)._run(job, SimpleNamespace(start=lambda: None))
    [reason] = reasons
    assert (words in reason, "Error" in reason, ".py" in reason) == (True, False, False)
    assert (place in caplog.text, "Doe" in caplog.text) == (True, False)
