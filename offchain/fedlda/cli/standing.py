"""Partners that stand by, and the initiator's one command to score with them."""

import logging
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event, Thread
from typing import TYPE_CHECKING, Any

import click

from fedlda.cli import flags
from fedlda.cli.output import printable, say
from fedlda.cli.tuning import limit_recursion

if TYPE_CHECKING:
    from fedlda.service.halting import Stopping

_GRACE_SECONDS = 10


class _Lines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        moment = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(record.created))
        return f"{moment} {printable(record.getMessage())}"


def _stop_on_signals(stopping: Stopping) -> None:
    def exit_soon_after() -> None:
        stopping.wait()
        # A job may hang on a dead node. All that we hold survives a kill, so we need not wait.
        time.sleep(_GRACE_SECONDS)
        os._exit(stopping.failure.exit_status if stopping.failure else 0)

    Thread(target=exit_soon_after, daemon=True).start()
    for number in (signal.SIGTERM, signal.SIGINT):
        # On a thread of its own, because a handler must not wait for the event's lock.
        signal.signal(number, lambda *_: Thread(target=stopping.set).start())


@click.command()
@click.argument("config_file", metavar="CONFIG", type=flags.FILE)
@flags.together(flags.on_contract, flags.from_environment(flags.ipfs), flags.scheduler)
def serve(config_file: Path, **given: Any) -> None:
    """Stand by under a policy; or as the initiator, score applicants over HTTP."""
    from fedlda.service import serving
    from fedlda.service.config import read_config
    from fedlda.service.halting import Stopping
    from fedlda.service.log import LOGGER, log

    config, account = read_config(config_file), flags.account_of(given)
    handler = logging.StreamHandler()
    handler.setFormatter(_Lines())
    LOGGER.addHandler(handler)
    LOGGER.setLevel(logging.INFO)
    _stop_on_signals(stopping := Stopping())
    if config.scoring:
        from fedlda.live.serving import serve_scores

        limit_recursion()
        renewing, finishing = Event(), Event()
        signal.signal(signal.SIGHUP, lambda *_: Thread(target=renewing.set).start())
        signal.signal(signal.SIGUSR1, lambda *_: Thread(target=finishing.set).start())
        services = flags.services_of(given)
        serve_scores(config_file, config, services, account, stopping, renewing, finishing)
    else:
        serving.serve(config, flags.services_of(given), account, stopping)
    if stopping.failure:
        raise stopping.failure
    log("Stopped.")


@click.command()
@click.argument("model", metavar="MODEL_DIR", type=flags.FOLDER)
@click.argument("file", type=flags.TABLE)
@flags.together(flags.out, flags.ids(required=False))
@click.option("--coordinator", metavar="ADDR", help="[default: the trained job's]")
@click.option("--auditor", metavar="ADDR", help="[default: the trained job's]")
@flags.flag("--no-auditor", "Create the job without an auditor.")
@click.option("--timeout", type=int, metavar="SECONDS", help="For each phase.  [default: 600]")
@flags.together(flags.reasons, flags.accept_drift, flags.file_format, flags.signer)
@flags.contract(envvar="FEDLDA_CONTRACT", show_envvar=True)
@flags.together(flags.from_environment(flags.ipfs), flags.scheduler)
def score(model: Path, file: Path, out: Path, **given: Any) -> None:
    """Score new rows with standing partners: create the job, and play the initiator's part.

    Run again with the same --out, it resumes the same job.
    """
    from fedlda.ledger.accounts import load_account

    # The key is slow to open, so that runs beside the other imports and the checks.
    pool = ThreadPoolExecutor(1)
    unlocking = pool.submit(load_account, given["key"], flags.password())
    pool.shutdown(wait=False)

    from fedlda.agents.workplace import Workplace
    from fedlda.cli.console import Console
    from fedlda.compute import open_executor
    from fedlda.tasks import score as scoring
    from fedlda.tasks.inputs import options_for_one

    named = ("coordinator", "auditor", "no_auditor", "timeout")
    choices = scoring.Choices(**{name: given[name] for name in named if given[name] is not None})
    options = options_for_one(file, given["ids"], None, flags.file_options_of(given))
    console = Console()
    with open_executor(given["scheduler"], console.track) as executor:
        applicants = scoring.read_applicants(
            model, file, options, executor, given["accept_drift"], given["reasons"]
        )
        services = scoring.on_contract_of(applicants.model, flags.services_of(given))
        ledger, store = services.ledger().verified(), services.kubo()
        ledger.history(applicants.model.job)  # read ahead while the key still opens
        workplace = Workplace(unlocking.result(), ledger, store, executor, console)
        summary = scoring.score_applicants(workplace, applicants, choices, out)
    say(summary.describe())
    if unscored := scoring.describe_unscored(summary, applicants.table):
        say(unscored)


COMMANDS = [serve, score]
