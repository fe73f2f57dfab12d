"""A compiled contract, and the translation between its types and ours."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from copy import copy
from dataclasses import replace
from importlib.resources import files
from typing import Any

from eth_abi.exceptions import DecodingError
from eth_utils.abi import (
    filter_abi_by_type,
    function_abi_to_4byte_selector,
    get_abi_input_names,
    get_abi_input_types,
    get_abi_output_types,
)
from web3 import Web3
from web3.providers import BaseProvider

from fedlda.errors import FedldaError, Reason
from fedlda.jobs.history import Complaint, History, Post, Verdict
from fedlda.jobs.job import Job
from fedlda.jobs.phases import Phase

NOBODY = "0x" + "00" * 20

_WEB3 = Web3(BaseProvider(), middleware=[])  # for its coder: it is never asked to connect
_MEANINGS = {
    "UnknownJob": "there is no job {job} on this contract",
    "BadPartyCount": "a job has 1 to 15 participants, not {participants}",
    "BadMember": "{member} is the zero address, or has two roles",
    "BadTerms": "the terms are out of range",
    "CannotScore": "job {trained} is not a Done training job with these data parties, or it "
    "failed its audit",
    "WrongPhase": "job {job} is in {actual}, not {expected}",
    "NotMember": "{account} is not a member of job {job}",
    "NotDue": "{sender} is not due in job {job}, or has posted already",
    "BadPost": "the post does not fit phase {phase}",
    "WrongResult": "that is not the result of job {job}",
    "WrongModel": "that is not the model that job {job} scores with",
    "StillRunning": "job {job} is still in {actual}",
    "Ended": "job {job} is {actual} already",
    "NotLate": "the deadline of job {job} has not passed",
}
_READABLE: dict[str, Any] = {
    "enum FedLDA.Phase": lambda value: Phase(value).title,
    "address": Web3.to_checksum_address,
}


JobReader = Callable[[int, str, Mapping[str, Any]], Job]  # from its chain, contract and `Created`


class Contract:
    """One release of the contract."""

    def __init__(self, package: str, job: JobReader) -> None:
        self.job = job
        self.artifact = json.loads(files(package).joinpath("FedLDA.json").read_bytes())
        self.runtime = bytes.fromhex(self.artifact["runtime"])
        self._coder: Any = _WEB3.eth.contract(abi=self.artifact["abi"])
        events: Any = self._coder.all_events()
        self._events = {bytes.fromhex(event.topic[2:]): event for event in events}

    def reading(self, job: JobReader) -> Contract:
        """The same, for a reader that knows more formats of job."""
        other = copy(self)
        other.job = job
        return other

    def encode(self, function: str, *arguments: object) -> bytes:
        return bytes.fromhex(self._coder.encode_abi(function, arguments)[2:])

    def decode(self, function: str, answer: bytes) -> Any:
        """A view's one value. A struct comes as a dictionary."""
        abi = self._coder.functions[function].abi
        value = _WEB3.codec.decode(get_abi_output_types(abi), answer)[0]
        names = [field["name"] for field in abi["outputs"][0].get("components", ())]
        return dict(zip(names, value, strict=True)) if names else value

    def topic(self, event: str) -> str:
        return str(self._coder.events[event].topic)

    def event(self, log: Any) -> tuple[str, Mapping[str, Any]]:
        decoded = self._events[log["topics"][0]].process_log(log)
        return decoded["event"], decoded["args"]

    def begin_history(self, chain_id: int, log: Any) -> History:
        """From a job's first event, `Created`."""
        job = self.job(chain_id, log["address"], self.event(log)[1])
        return History(job, log["blockHash"].to_0x_hex())

    def extend_history(self, history: History, log: Any) -> History:
        name, event = self.event(log)
        seat_of = history.job.members.index
        time, transaction = event.get("time", 0), log["transactionHash"].to_0x_hex()
        if name == "Entered":
            entered = {Phase(event["phase"]): event["deadline"]}
            return replace(history, deadlines={**history.deadlines, **entered})
        if name == "Posted":
            phase, sender = Phase(event["phase"]), seat_of(event["sender"])
            post = Post(phase, sender, event["cid"], tuple(event["words"]), time, transaction)
            return replace(history, posts={**history.posts, (phase, sender): post})
        if name == "Complained":
            accused = tuple(sorted(set(map(seat_of, event["accused"]))))
            sender, reason = seat_of(event["sender"]), Reason(event["reason"])
            complaint = Complaint(sender, accused, reason, time, transaction)
            return replace(history, complaint=complaint)
        if name == "Attested":
            verdict = Verdict(event["passed"], event["certificateHash"], time, transaction)
            return replace(history, verdict=verdict)
        return history  # `Expired` only confirms what its block's time shows


CURRENT = Contract("fedlda.ledger", Job.created)
BYTECODE = bytes.fromhex(CURRENT.artifact["bytecode"])
_ERRORS: dict[bytes, Any] = {
    function_abi_to_4byte_selector(error): error
    for error in filter_abi_by_type("error", CURRENT.artifact["abi"])
}


class Revert(FedldaError):
    def __init__(self, data: bytes) -> None:
        self.name, meaning = "", "it gave no reason that we know"
        if error := _ERRORS.get(data[:4]):
            with suppress(DecodingError, ValueError):
                values = _WEB3.codec.decode(get_abi_input_types(error), data[4:])
                shown = (
                    _READABLE.get(parameter["internalType"], str)(value)
                    for parameter, value in zip(error["inputs"], values, strict=True)
                )
                named: Any = dict(zip(get_abi_input_names(error), shown, strict=True))
                self.name = error["name"]
                meaning = f"{_MEANINGS[self.name].format(**named)} ({self.name})"
        super().__init__(f"The contract refused: {meaning}.")


def encode_post(job: int, phase: Phase, cid: bytes, words: tuple[bytes, ...]) -> bytes:
    function, *arguments = {
        Phase.JOIN: ("join", *words),
        Phase.MASKS: ("commitMasks", cid, words),
        Phase.TAGS: ("postTags", cid),
        Phase.MATCH: ("postMatch", cid, *words),
        Phase.LABELS: ("postLabels", cid, *(words or [bytes(32)])),
        Phase.SUBMIT: ("submit", cid),
        Phase.SOLVE: ("publish", cid, *words),
        Phase.REDUCE: ("confirm", cid, *words),
        Phase.CLOSE: ("close", *words),
    }[phase]
    return CURRENT.encode(str(function), job, *arguments)
