import re
import shlex
import shutil

import pandas as pd

import accuracy
import whole_book
from helpers import cli, people
from nodes import ROOT


def test_the_commands_of_the_walkthrough_give_what_it_says(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page, said = (ROOT / "docs/walkthrough.md").read_text(), ""
    for line in (
        "".join(re.findall(r"```sh\n(.*?)```", page, re.S)).replace("\\\n", "").splitlines()
    ):
        program, *arguments = shlex.split(line)
        if program == "cp":
            for file in arguments[:-1]:
                shutil.copy(file, arguments[-1])
        else:
            said += cli(*arguments).stdout
    assert re.search(r"```text\n(.*?)```", page, re.S)[1] in said
    scores = pd.read_csv("scores.csv")
    assert len(scores) == 500 and 0.5 < scores["known_to_1"].mean() < 0.7
    assert {"p_default", "predicted", "pushed_toward", "reason_3"} < set(scores)


def test_the_whole_book_benchmark_shows_what_the_shared_rows_miss():
    values, labels = people(600, classes=2)
    case = accuracy.halved("generated", pd.DataFrame(values).add_prefix("x"), labels)
    case, tables = whole_book.partly_known(case)
    shared, everyone = (
        accuracy.held_out_auc(
            case,
            lambda *given, keep=keep: whole_book.federated(tables, *given, keep_unmatched=keep),
            2,
        )
        for keep in (False, True)
    )
    assert everyone > shared + 0.05
