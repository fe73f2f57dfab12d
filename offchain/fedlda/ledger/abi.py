"""The compiled contract, and the translation between its types and ours."""

import json
from dataclasses import replace
from decimal import Decimal
from importlib.resources import files
from typing import Any

from eth_abi.abi import decode, encode
from eth_abi.exceptions import DecodingError
from eth_utils.abi import (
    abi_to_signature,
    collapse_if_tuple,
    event_abi_to_log_topic,
    function_signature_to_4byte_selector,
)
from eth_utils.address import to_checksum_address

from fedlda.errors import FedldaError, Reason
from fedlda.jobs.history import Complaint, History, Post
from fedlda.jobs.job import Job
from fedlda.jobs.phases import Phase
from fedlda.jobs.terms import Terms

_ARTIFACT = json.loads(files(__package__).joinpath("FedLDA.json").read_bytes())
BYTECODE = bytes.fromhex(_ARTIFACT["bytecode"])
RUNTIME = bytes.fromhex(_ARTIFACT["runtime"])
NOBODY = "0x" + "00" * 20

_ONE = 10**18
_IF_SINGULAR, _AUTO, _FIXED = range(3)


def _entries(kind: str) -> list[Any]:
    return [entry for entry in _ARTIFACT["abi"] if entry["type"] == kind]


def _selector(entry: Any) -> bytes:
    return function_signature_to_4byte_selector(abi_to_signature(entry))


def _types(parameters: list[Any]) -> list[str]:
    return [collapse_if_tuple(parameter) for parameter in parameters]


_FUNCTIONS = {entry["name"]: entry for entry in _entries("function")}
_ERRORS = {_selector(entry): entry for entry in _entries("error")}
_EVENTS = {event_abi_to_log_topic(entry): entry for entry in _entries("event")}
_MEANINGS = {
    "UnknownJob": "there is no job {job} on this contract",
    "BadPartyCount": "a job has 1 to 15 participants, not {participants}",
    "BadMember": "{member} is the zero address, or has two roles",
    "BadTerms": "the terms are out of range",
    "CannotScore": "job {trained} is not a Done training job with these data parties",
    "WrongPhase": "job {job} is in {actual}, not {expected}",
    "NotMember": "{account} is not a member of job {job}",
    "NotDue": "{sender} is not due in job {job}, or has posted already",
    "BadPost": "the post does not fit phase {phase}",
    "WrongResult": "that is not the result of job {job}",
    "Ended": "job {job} is {actual} already",
    "NotLate": "the deadline of job {job} has not passed",
}


class Revert(FedldaError):
    def __init__(self, data: bytes) -> None:
        self.name, meaning = "", "it gave no reason that we know"
        if entry := _ERRORS.get(data[:4]):
            try:
                values = _named(entry["inputs"], data[4:])
                self.name, meaning = entry["name"], _MEANINGS[entry["name"]].format(**values)
            except DecodingError:
                pass
        super().__init__(f"The contract refused: {meaning}" + f" ({self.name})." * bool(self.name))


def _named(parameters: list[Any], data: bytes) -> dict[str, Any]:
    def readable(parameter: Any, value: Any) -> Any:
        if parameter["internalType"] == "enum FedLDA.Phase":
            return Phase(value).title
        return to_checksum_address(value) if parameter["type"] == "address" else value

    values = decode(_types(parameters), data)
    return {p["name"]: readable(p, value) for p, value in zip(parameters, values, strict=True)}


def encode_call(name: str, *arguments: object) -> bytes:
    entry = _FUNCTIONS[name]
    return _selector(entry) + encode(_types(entry["inputs"]), arguments)


def decode_record(data: bytes) -> dict[str, Any]:
    """The answer of `jobOf`."""
    outputs = _FUNCTIONS["jobOf"]["outputs"]
    names = [field["name"] for field in outputs[0]["components"]]
    return dict(zip(names, decode(_types(outputs), data)[0], strict=True))


def encode_post(job: int, phase: Phase, cid: bytes, words: tuple[bytes, ...]) -> bytes:
    word = words[0] if words else bytes(32)
    name, *arguments = {
        Phase.JOIN: ("join", word),
        Phase.MASKS: ("commitMasks", cid, words),
        Phase.TAGS: ("postTags", cid),
        Phase.MATCH: ("postMatch", cid),
        Phase.LABELS: ("postLabels", cid, word),
        Phase.SUBMIT: ("submit", cid),
        Phase.SOLVE: ("publish", cid, word),
        Phase.REDUCE: ("confirm", cid, word),
        Phase.CLOSE: ("close", word),
    }[phase]
    return encode_call(str(name), job, *arguments)


def encode_terms(terms: Terms) -> tuple[int, ...]:
    def fixed(value: float | None) -> int:
        return int(Decimal(str(value or 0)) * _ONE)

    shrinkage = terms.shrinkage
    return (
        *map(int, (terms.timeout, terms.components or 0, terms.label_sets)),
        *map(bool, (terms.clear_labels, terms.joint, terms.accept_exposure, terms.exact_ids)),
        _IF_SINGULAR if shrinkage is None else _AUTO if shrinkage == "auto" else _FIXED,
        fixed(None if shrinkage == "auto" else shrinkage),
        terms.scores or 0,
        fixed(terms.min_eigenvalue),
    )


def _decode_terms(values: tuple[Any, ...]) -> Terms:
    timeout, components, sets, clear, joint, exposure, exact, mode, amount, scores, least = values
    return Terms(
        components=components or None,
        min_eigenvalue=least / _ONE or None,
        label_sets=sets,
        clear_labels=clear,
        shrinkage=None if mode == _IF_SINGULAR else "auto" if mode == _AUTO else amount / _ONE,
        joint=joint,
        accept_exposure=exposure,
        exact_ids=exact,
        timeout=timeout,
        scores=scores or None,
    )


def _decode_event(log: Any) -> tuple[str, dict[str, Any]]:
    entry = _EVENTS[log["topics"][0]]
    return entry["name"], _named([p for p in entry["inputs"] if not p["indexed"]], log["data"])


def job_number(log: Any) -> int:
    return int.from_bytes(log["topics"][1])


def begin_history(chain_id: int, log: Any) -> History:
    """From a job's first event, `Created`."""
    _, event = _decode_event(log)
    members = tuple(map(to_checksum_address, event["members"]))
    terms = _decode_terms(event["terms"])
    job = Job(chain_id, log["address"], job_number(log), members, event["parties"], terms)
    return History(job, log["blockHash"].to_0x_hex())


def extend_history(history: History, log: Any) -> History:
    name, event = _decode_event(log)
    transaction, seat_of = log["transactionHash"].to_0x_hex(), history.job.members.index
    if name == "Entered":
        entered = {Phase[event["phase"].upper()]: event["deadline"]}
        return replace(history, deadlines={**history.deadlines, **entered})
    if name == "Posted":
        phase, sender = Phase[event["phase"].upper()], seat_of(event["sender"])
        post = Post(phase, sender, event["cid"], event["words"], event["time"], transaction)
        return replace(history, posts={**history.posts, (phase, sender): post})
    if name == "Complained":
        accused = tuple(sorted({seat_of(to_checksum_address(one)) for one in event["accused"]}))
        sender, reason = seat_of(event["sender"]), Reason(event["reason"])
        complaint = Complaint(sender, accused, reason, event["time"], transaction)
        return replace(history, complaint=complaint)
    return history  # `Expired` only confirms what its block's time shows
