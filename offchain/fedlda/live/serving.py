"""Starting the initiator's service. Its port opens first, so a fallback needs no node."""

import time
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from threading import Event

from eth_account.signers.local import LocalAccount

from fedlda.errors import InputError
from fedlda.live import mlflow
from fedlda.live.answering import Answering
from fedlda.live.closing import SCORES
from fedlda.live.metrics import Metrics
from fedlda.live.record import Record
from fedlda.live.renewal import Renewal
from fedlda.live.settings import Settings, read_settings
from fedlda.service.config import Config, read_config
from fedlda.service.halting import Stopping
from fedlda.service.log import log
from fedlda.service.port import Port
from fedlda.service.quotas import DAY
from fedlda.service.serving import Rounds, go_round, open_station
from fedlda.tasks.score import on_contract_of
from fedlda.tasks.services import Services

_LOOK_SECONDS = 0.05
_FORGETTING_SECONDS = 60


def serve_scores(
    file: Path,
    config: Config,
    services: Services,
    account: LocalAccount,
    stopping: Stopping,
    renewing: Event,
    finishing: Event,
) -> None:
    """When `renewing` is set, `file` is read again, and the next job opens.

    When `finishing` is set, the open job is seen to its end, and then we stop.
    """
    assert config.listen
    settings, metrics = read_settings(config), Metrics()
    services = on_contract_of(settings.form.model, services)
    with ExitStack() as stack:
        record = stack.enter_context(closing(Record(config.out)))
        answering = Answering(settings, record, metrics, stopping)
        port = stack.enter_context(Port(partial(mlflow.answer, answering)).open(config.listen))
        port.start(answering.tend())
        if not (station := open_station(stack, config, services, account, stopping)):
            return
        renewal = answering.renewal = Renewal(station, record, settings, metrics)
        renewal.renew(settings)
        stack.callback(renewal.join)

        def look() -> None:
            if renewing.is_set():
                renewing.clear()
                try:
                    renewal.renew(fresh := read_settings(changed := read_config(file)))
                except (InputError, OSError) as error:
                    log(f"We keep our settings and our job. {error}")
                except Exception:
                    renewing.set()
                    raise
                else:
                    answering.settings = fresh
                    log(f"Renewing, with the model of job {fresh.form.model.job}.")
                    if (changed.listen, changed.out) != (config.listen, config.out):
                        log("A new `listen` or `out` takes effect only at the next start.")
            if finishing.is_set() and not renewal.closing:
                renewal.closing = True
                log("Closing our jobs. We stop when they have ended.")
            renewal.look()

        def forget() -> None:
            _forget(config.out, record, answering.settings)

        rounds: Rounds = {
            "Keeping a job open": (look, _LOOK_SECONDS),
            "Forgetting": (forget, _FORGETTING_SECONDS),
        }
        go_round(station, "initiator", rounds)


def _forget(out: Path, record: Record, settings: Settings) -> None:
    oldest = time.time() - settings.scoring.keep_days * DAY
    record.forget_before(oldest)
    for table in out.glob(f"*/{SCORES}"):
        if table.parent.name.isdecimal() and table.stat().st_mtime < oldest:
            table.unlink()
